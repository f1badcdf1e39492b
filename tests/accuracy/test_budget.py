import math

import numpy as np
import pytest

import aotc
from aotc.accuracy.budget import output_error
from aotc.accuracy.search import choose
from aotc.bundle.manifest import Manifest
from tests.onnx_text import by_onnxruntime, parse

RANDOM = np.random.default_rng(0)
WEIGHTS = dict(zip("abc", RANDOM.standard_normal((3, 64, 64), np.float32) / 8, strict=True))
# The second product's operand is past fp16's range wherever the gain is large.
MODEL = parse(
    """(float[n, 64] x, float gain) => (float[n, 64] y) {
        first = MatMul(x, a)
        loud = Mul(first, gain)
        bent = Relu(loud)
        second = MatMul(bent, b)
        quiet = Div(second, gain)
        y = MatMul(quiet, c)
    }""",
    **WEIGHTS,
)


def samples(*gains):
    return [
        {"x": RANDOM.standard_normal((64, 64), np.float32), "gain": np.array(g, np.float32)} for g in gains
    ]


def fit(folder, target, max_error, inputs):
    aotc.build(MODEL, folder, target=target, max_error=max_error, inputs=inputs)
    return Manifest.read(folder).accuracy["targets"][target]


def error_on_new_inputs(folder, gain, **options):
    [feeds] = samples(gain)
    return output_error(aotc.load(folder, **options).run(None, feeds), by_onnxruntime(MODEL, feeds))


def test_a_product_that_overflows_fp16_stays_full(tmp_path):
    chosen = fit(tmp_path / "out", "gfx1031", 2e-3, samples(*[1e6] * 4))
    assert (chosen["half"], chosen["full"]) == (['MatMul "first"', 'MatMul "y"'], ['MatMul "second"'])
    assert (chosen["guiding_samples"], chosen["held_out_samples"]) == (3, 1)
    assert chosen["share"] == pytest.approx(2 / 3) and 1e-5 < chosen["held_out_error"] <= 2e-3
    assert 1e-5 < error_on_new_inputs(tmp_path / "out", 1e6, emulate=True) <= 2e-3


def test_a_held_out_sample_that_fails_changes_the_choice_and_is_held_out_no_more(tmp_path):
    chosen = fit(tmp_path / "out", "gfx1031", 2e-3, samples(*[1] * 7, 1e6))
    assert chosen["full"] == ['MatMul "second"']
    assert (chosen["guiding_samples"], chosen["held_out_samples"]) == (7, 1)


@pytest.mark.parametrize(("budget", "count"), [(1e-2, 3), (3e-6, 0)])
def test_the_budget_decides_how_much_is_half(tmp_path, budget, count):
    assert len(fit(tmp_path / "out", "cpu", budget, samples(1, 1))["half"]) == count
    assert error_on_new_inputs(tmp_path / "out", 1) <= budget


@pytest.mark.parametrize(
    ("budget", "count", "message"), [(1e-3, 1, "two or more"), (0, 2, "positive"), (math.nan, 2, "positive")]
)
def test_a_budget_that_cannot_be_checked_is_refused(tmp_path, budget, count, message):
    with pytest.raises(aotc.Error, match=message):
        fit(tmp_path / "out", "cpu", budget, samples(*[1] * count))


def test_the_search_prefers_much_work_for_little_error_and_trusts_only_measurements():
    work = {"big": 100, "small": 1, "noisy": 50, "sly": 90, "broken": 1000}
    alone = {"big": 3.0, "small": 1.0, "noisy": 4.5, "sly": 0.1, "broken": math.inf}

    def measure(nodes, limit):
        return math.inf if "sly" in nodes else math.hypot(*(alone[node] for node in nodes))

    assert choose(work, alone, measure, aim=5) == ["big", "small"]


def test_a_changed_integer_is_never_within_a_budget():
    assert output_error([np.array([50000])], [np.array([50001])]) == math.inf
