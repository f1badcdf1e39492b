"""Graphs, staging, device pointers and streams, through HIP's interface and through CUDA's."""

import ctypes
import gc
from ctypes import byref, c_size_t, c_void_p

import numpy as np
import onnxruntime
import pytest

import aotc
from aotc.bundle import abi
from aotc.targets.gpu.emulator import stand_in_library
from tests.emulator.hip import call, create, download, library, upload
from tests.graphs import noise
from tests.runtime.onnx_models import parse

INVALID_ARGUMENT, INVALID_INPUT, SHORT_OUTPUT, DEVICE_OUT_OF_MEMORY, DEVICE_LOST = 1, 2, 3, 9, 10
LAYERS = parse(
    """layers (float[n, 8] x) => (float[n, 8] y) {
        a = Softmax<axis = 1>(x)  b = MatMul(a, w)  c = Softmax<axis = 1>(b)  y = MatMul(c, w)
    }""",
    w=(8, 8),
)


class Tensor(ctypes.Structure):
    _fields_ = (
        *[("data", c_void_p), ("nbytes", c_size_t), ("dtype", ctypes.c_int32), ("rank", ctypes.c_int32)],
        *[("shape", ctypes.c_int64 * 8), ("memory", ctypes.c_int32)],
    )


def on_device(pointer, like, dtype=1):
    return Tensor(pointer, like.nbytes, dtype, like.ndim, like.shape, memory=1)


def run(model, x, y, stream=None):
    context = model._context
    return context.run_with(context.handle, byref(x), byref(y), byref(abi.RunOptions(stream=stream)))


def expected(x):
    return onnxruntime.InferenceSession(LAYERS.SerializeToString()).run(None, {"x": x})[0]


@pytest.fixture(scope="module", params=["gfx1031", "sm_80"])
def bundle(request, tmp_path_factory):
    return aotc.build(LAYERS, tmp_path_factory.mktemp("streams") / "model", target=request.param)


@pytest.fixture
def model(bundle):
    return aotc.load(bundle, emulate=True)


def test_launches_that_recur_are_replayed(model):
    before = library().aotc_emulator_replays()
    for seed, n in enumerate([9, 2, 9, 2, 9, 2, 9, 2, 5]):
        x = noise(n, 8, seed=seed)
        np.testing.assert_allclose(model.run(None, {"x": x})[0], expected(x), atol=1e-6)
    assert library().aotc_emulator_replays() - before == 4


def test_graphs_can_be_turned_off(bundle, monkeypatch):
    monkeypatch.setenv("AOTC_GPU_GRAPHS", "0")
    model, before = aotc.load(bundle, emulate=True), library().aotc_emulator_replays()
    for _ in range(5):
        model.run(None, {"x": noise(2, 8)})
    assert library().aotc_emulator_replays() == before


def test_more_sizes_than_recordings(model):
    for n in [size for size in range(40, 0, -1) for _ in range(3)] + [40]:
        x = noise(n, 8)
        y = model.run(None, {"x": x})[0]
    np.testing.assert_allclose(y, expected(x), atol=1e-6)


def test_a_tensor_larger_than_the_staging_memory(tmp_path):
    graph = parse("negate (float[n] x) => (float[n] y) { y = Neg(x) }")
    model = aotc.load(aotc.build(graph, tmp_path / "model", target="gfx1031"), emulate=True)
    for n in (5, 17_000_001, 700_001):
        x = np.arange(n, dtype=np.float32)
        assert np.array_equal(model.run(None, {"x": x})[0], -x)


@pytest.mark.parametrize("offset", [0, 4])
def test_device_pointers_of_any_alignment(model, offset):
    x, padded = noise(6, 8), np.zeros(49, np.float32)
    padded[offset // 4 :][:48] = x.ravel()
    source, result = upload(padded), upload(padded)
    y = on_device(result.value + offset, x)
    assert run(model, on_device(source.value + offset, x), y) == 0
    assert (y.data, y.memory, y.shape[:2]) == (result.value + offset, 1, [6, 8])
    np.testing.assert_allclose(download(c_void_p(y.data), np.empty_like(x)), expected(x), atol=1e-6)


def test_runs_on_the_callers_streams_return_at_once_and_keep_their_order(model):
    x = noise(6, 8)
    tensors = [on_device(upload(x).value, x) for _ in range(3)]
    assert run(model, tensors[0], tensors[1]) == 0  # which reserves the context's memory
    call("hipMemsetD8", c_void_p(tensors[1].data), 0, c_size_t(x.nbytes))
    first, second = create("hipStreamCreate"), create("hipStreamCreate")
    assert run(model, tensors[0], tensors[1], first) == run(model, tensors[1], tensors[2], second) == 0
    assert not download(c_void_p(tensors[1].data), np.empty_like(x)).any()
    call("hipStreamSynchronize", second)
    result = download(c_void_p(tensors[2].data), np.empty_like(x))
    np.testing.assert_allclose(result, expected(expected(x)), atol=1e-6)


def test_a_host_output_waits_for_the_callers_stream(model):
    x, y = noise(6, 8), np.zeros((6, 8), np.float32)
    output = Tensor(y.ctypes.data, y.nbytes)
    assert run(model, on_device(upload(x).value, x), output, create("hipStreamCreate")) == 0
    np.testing.assert_allclose(y, expected(x), atol=1e-6)


def test_bad_device_tensors(model):
    x = noise(6, 8)
    source, short = on_device(upload(x).value, x), on_device(upload(x).value, x[:2])
    for given, result, status, message in [
        (on_device(x.ctypes.data, x), Tensor(), INVALID_ARGUMENT, "no address on the card"),
        (source, on_device(x.ctypes.data, x), INVALID_ARGUMENT, "no address on the card"),
        (source, Tensor(memory=1), INVALID_ARGUMENT, "needs a buffer there"),
        (source, short, SHORT_OUTPUT, "needs 192 bytes"),
    ]:
        assert run(model, given, result) == status and message in str(model._context.error())
    assert (short.memory, short.nbytes) == (1, 192)


def test_an_input_that_the_host_reads_must_be_on_the_host(tmp_path):
    graph = parse("fill (int64[1] size) => (float[n] y) { y = ConstantOfShape(size) }")
    model = aotc.load(aotc.build(graph, tmp_path / "model", target="gfx1031"), emulate=True)
    size = np.array([3])
    assert run(model, on_device(upload(size).value, size, dtype=7), Tensor()) == INVALID_INPUT
    assert '"size" decides a size or a branch' in str(model._context.error())


def test_no_memory_and_a_lost_card_have_their_own_statuses(model, monkeypatch):
    x = noise(1000, 8)
    monkeypatch.setenv("AOTC_EMULATOR_MEMORY", "1000")
    assert run(model, Tensor(x.ctypes.data, x.nbytes, 1, 2, x.shape), Tensor()) == DEVICE_OUT_OF_MEMORY
    monkeypatch.delenv("AOTC_EMULATOR_MEMORY")
    assert run(model, on_device(upload(x[:1]).value, x), Tensor()) == DEVICE_LOST


@pytest.fixture(scope="module")
def nvidia_bundle(tmp_path_factory):
    return aotc.build(LAYERS, tmp_path_factory.mktemp("cuda") / "model", target="sm_80")


def cards_in_use(count):
    cuda, flags, is_active = ctypes.CDLL(stand_in_library()), ctypes.c_uint(), ctypes.c_int()
    states = (
        cuda.cuDevicePrimaryCtxGetState(n, byref(flags), byref(is_active)) or is_active.value
        for n in range(count)
    )
    return [n for n, state in enumerate(states) if state]


@pytest.mark.parametrize(("asked", "chosen"), [(None, 2), (1, 1)])
def test_only_the_chosen_nvidia_card_gets_a_context(nvidia_bundle, monkeypatch, asked, chosen):
    gc.collect()
    monkeypatch.setenv("AOTC_EMULATOR_DEVICES", "sm_75:200,sm_80:108,sm_90:132")
    model = aotc.load(nvidia_bundle, emulate=True, device=asked)
    x = noise(3, 8)
    np.testing.assert_allclose(model.run(None, {"x": x})[0], expected(x), atol=1e-6)
    assert model.device == chosen and [n for n in cards_in_use(3) if n] == [chosen]
    del model
    gc.collect()
    assert not [n for n in cards_in_use(3) if n]


@pytest.mark.parametrize(
    ("cards", "message"),
    [("", "no NVIDIA GPU was found"), ("sm_75", r"another card, sm_80: card 0 .*\(sm_75\)")],
)
def test_machines_that_cannot_run_ptx(nvidia_bundle, monkeypatch, cards, message):
    monkeypatch.setenv("AOTC_EMULATOR_DEVICES", cards)
    with pytest.raises(aotc.Error, match=message):
        aotc.load(nvidia_bundle, emulate=True)
