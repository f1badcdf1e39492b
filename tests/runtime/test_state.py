import re

import numpy as np
import onnxruntime
import pytest

import aotc
from aotc.bundle.examples import made_up_inputs
from aotc.signature import State
from tests.runtime.c_programs import HERE, compile_c, succeed
from tests.runtime.onnx_models import DECODER_STATE, decoder, decoder_feeds, empty_cache, parse


def stream(folder, model, state, target="cpu"):
    return aotc.load(aotc.build(model, folder / "out", state=state, target=target), emulate=target != "cpu")


def assert_streams(ours, model, first, steps):
    """As onnxruntime does when it is fed its own outputs, and again after a reset."""
    session = onnxruntime.InferenceSession(model.SerializeToString())
    for _ in range(2):
        state = first
        for feeds in steps:
            results = dict(
                zip((y.name for y in model.graph.output), session.run(None, feeds | state), strict=True)
            )
            state = {link.input: results.pop(link.output) for link in ours.manifest.signature.states}
            for result, expected in zip(ours.run(None, feeds), results.values(), strict=True):
                np.testing.assert_allclose(result, expected, rtol=1e-4, atol=1e-5, strict=True)
        ours.reset()


@pytest.fixture(scope="module")
def decoder_bundle(tmp_path_factory):
    return aotc.build(
        decoder(), tmp_path_factory.mktemp("state") / "out", name="decoder", state=DECODER_STATE
    )


def decoding(lengths, batch=1):
    tokens = np.random.default_rng(0).integers(0, 50, (batch, sum(lengths)))
    ends = np.cumsum(lengths)
    return [decoder_feeds(tokens[:, end - n : end], end - n) for n, end in zip(lengths, ends, strict=True)]


def test_a_cache_of_keys_takes_a_prompt_and_then_tokens(decoder_bundle):
    ours = aotc.load(decoder_bundle)
    assert [x.name for x in ours.get_inputs()] == ["input_ids", "attention_mask", "position_ids"]
    assert ours.manifest.signature.states[0] == State("present_key", "past_key", 2)
    for batch in (1, 3):
        assert_streams(ours, decoder(), empty_cache(batch), decoding([5, 1, 1, 70, *[1] * 40], batch))
    ours.run(None, made_up_inputs(ours.manifest.signature))


def test_a_cache_stays_on_the_gpu(tmp_path):
    ours = stream(tmp_path, decoder(), DECODER_STATE, "gfx1031")
    assert_streams(ours, decoder(), empty_cache(), decoding([3, 1, 1]))


def test_appending_runs_no_kernel_over_the_cache(decoder_bundle):
    calls = re.findall(r"args\[0\].*", (decoder_bundle / "src/cpu/host.c").read_text())
    assert not any(call.count("= state0") > 1 for call in calls)
    assert sum("= (char *)state0 + " in call for call in calls) == 1


def test_a_failed_run_leaves_the_state(decoder_bundle):
    ours, undisturbed = aotc.load(decoder_bundle), aotc.load(decoder_bundle)
    for feeds in decoding([2, 30, 1]):
        with pytest.raises(aotc.Error, match="out of range"):
            ours.run(None, feeds | {"input_ids": feeds["input_ids"] + 50})
        np.testing.assert_array_equal(ours.run(None, feeds)[0], undisturbed.run(None, feeds)[0])
    with pytest.raises(aotc.Error, match="past_key"):
        ours.run(None, decoder_feeds([[1], [2]], 33))


CHUNKS = [{"x": np.arange(n * 2, dtype=np.float32).reshape(2, n) + n} for n in (3, 1, 4, 4)]
STREAMS = {
    "a running sum": (
        """(float[batch, n] x, float[batch, 1] before) => (float[batch, n] y, float[batch, 1] after)
        <int64[1] last = {1}> { y = Add(x, before)  after = ReduceSum(y, last) }""",
        np.zeros((2, 1), np.float32),
    ),
    "a window that fills up": (
        """(float[2, n] x, float[2, m] before) => (float[2, a] y, float[2, b] after)
        <int64[1] start = {-5}, int64[1] end = {99}, int64[1] last = {1}>
        { y = Concat<axis = 1>(before, x)  after = Slice(y, start, end, last) }""",
        np.zeros((2, 0), np.float32),
    ),
    "inputs appended as they are": (
        """(float[2, n] x, float[2, m] before) => (float[2, a] after, float[2, b] y)
        { after = Concat<axis = 1>(before, x, x)  y = Neg(after) }""",
        np.zeros((2, 0), np.float32),
    ),
    "a history that is also an output": (
        """(float[2, n] x, float[m] before) => (float[a] y, float[b] after) <int64[1] flat = {-1}>
        { row = Reshape(x, flat)  after = Concat<axis = 0>(before, row)  y = Identity(after) }""",
        np.zeros(0, np.float32),
    ),
    "a counter that decides a shape": (
        """(float[2, n] x, int64 before) => (int64[a] y, int64 after) <int64 zero = {0}, int64 one = {1}>
        { after = Add(before, one)  y = Range(zero, after, one) }""",
        np.array(0),
    ),
}


@pytest.mark.parametrize("kind", STREAMS)
def test_other_kinds_of_state(tmp_path, kind):
    graph, first = STREAMS[kind]
    model = parse(f"stream {graph}")
    assert_streams(stream(tmp_path, model, {"after": "before"}), model, {"before": first}, CHUNKS)


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({"z": "a"}, 'no output "z"'),
        ({"same": "z"}, 'no input "z"'),
        ({"same": "a", "wide": "a"}, "in two states"),
        ({"wide": "a"}, r'"wide" is float32\[4\], so it cannot become input "a"'),
        ({"open": "b"}, 'nothing tells the first size of axis 0 of state "b"'),
    ],
)
def test_impossible_states_are_refused(tmp_path, state, message):
    graph = """g (float[2] a, float[n] b) => (float[2] same, float[4] wide, float[n] open)
        { same = Neg(a)  wide = Concat<axis = 0>(same, same)  open = Neg(b) }"""
    with pytest.raises(aotc.Error, match=message):
        stream(tmp_path, parse(graph), state)


def test_after_prepare_a_run_makes_no_allocation_or_system_call(decoder_bundle):
    succeed(compile_c(HERE / "realtime.c", decoder_bundle, "-rdynamic"))
