"""Faults that users have reported against ONNX compilers and runtimes, each with its right answer.

Those that concern libraries (two in one program, the wrong processor, a stale one) are in tests/runtime and
tests/bundle.
"""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import aotc
from tests.cards import is_emulated
from tests.graphs import assert_close, noise
from tests.onnx_text import TARGETS, by_onnxruntime, parse, prepared

pytestmark = pytest.mark.parametrize("target", TARGETS)
F = np.float32


def run(target, text, *inputs, opset=18, **weights):
    return prepared(parse(text, opset, **weights), target).run(inputs)


def load(target, model, tmp_path):
    return aotc.load(aotc.build(model, tmp_path / "out.aotc", target=target), emulate=is_emulated(target))


def softmax(x, axis=-1):
    weights = np.exp(x - x.max(axis, keepdims=True))
    return weights / weights.sum(axis, keepdims=True)


def test_an_identity_transpose_before_a_product(target):
    text = """(float[4, 4] x) => (float[4, 4] y) {
        t = Transpose <perm = [0, 1]> (x)  p = MatMul(t, w)  y = Add(p, b)
    }"""
    x, w, b = noise(4, 4), noise(4, 4, seed=1), noise(4)
    assert_close(run(target, text, x, w=w, b=b), [x @ w + b])


def test_casts_are_not_merged(target):
    text = """(float[3] x) => (bool[3] y, float[3] z) {
        i = Cast <to = 6> (x)  y = Cast <to = 9> (i)
        h = Cast <to = 10> (x)  z = Cast <to = 1> (h)
    }"""
    x = F([-0.2, 0.1, 1.5])
    assert_close(run(target, text, x), [np.array([False, False, True]), F(np.float16(x))], 0)


def test_zero_padding_before_a_max_pool(target):
    text = """(float[1, 1, 2, 2] x) => (float[1, 1, 3, 3] y) {
        p = Pad(x, pads)  y = MaxPool <kernel_shape = [2, 2]> (p)
    }"""
    [y] = run(target, text, -np.ones((1, 1, 2, 2), F), pads=[0, 0, 1, 1] * 2)
    assert y[0, 0].tolist() == [[0, 0, 0], [0, -1, 0], [0, 0, 0]]


def test_fusion_keeps_a_shared_value(target):
    text = """(float[1, 2, 4, 4] x) => (float[1, 2, 2, 2] y) {
        p = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (x)  r = Relu(p)  y = Add(p, r)
    }"""
    x = noise(1, 2, 4, 4) - 1
    pooled = x.reshape(1, 2, 2, 2, 2, 2).max((3, 5))
    assert_close(run(target, text, x), [pooled + np.maximum(pooled, 0)])


def test_folding_does_not_inflate_the_weights(target, tmp_path):
    text = """(float[1] x, int64[n] rows) => (float[n, 32768] y) {
        t = Tile(small, repeats)  s = Add(t, x)  y = Gather(s, rows)
    }"""
    small = noise(4, 4)
    model = load(target, parse(text, small=small, repeats=[4096, 8192]), tmp_path)  # 2 GB
    assert sum(file.stat().st_size for file in (tmp_path / "out.aotc").rglob("*")) < 1 << 20
    assert model.get_outputs()[0].shape == ["n", 32768]


def test_a_reverse_slice(target):
    text = "(float[n] x) => (float[m] y) { y = Slice(x, start, end, axis, step) }"
    [y] = run(target, text, np.arange(10, dtype=F), start=[9], end=[0], axis=[0], step=[-3])
    assert y.tolist() == [9, 6, 3]


def test_a_slice_whose_step_is_the_least_integer(target):
    text = "(float[n, 2] x, int64[1] start) => (float[m, 2] y) { y = Slice(x, start, least, axis, least) }"
    [y] = run(target, text, noise(4, 2), np.array([2]), least=[-(2**63)], axis=[0])
    assert_close([y], [noise(4, 2)[2:3]], 0)


def test_the_overhang_of_ceil_mode_is_not_counted(target):
    text = """(float[1, 1, n] x) => (float[1, 1, m] y) {
        y = AveragePool <kernel_shape = [2], strides = [2], ceil_mode = 1, count_include_pad = 1> (x)
    }"""
    assert run(target, text, F([[[1, 2, 3, 4, 5]]]))[0].tolist() == [[[1.5, 3.5, 5]]]


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_integer_division_truncates_and_never_crashes(target, dtype):
    text = f"({dtype}[n] a, {dtype}[n] b) => ({dtype}[n] q, {dtype}[n] r) {{ q = Div(a, b)  r = Mod(a, b) }}"
    least = np.iinfo(dtype).min
    q, r = run(target, text, np.array([8, -7, 5, least], dtype), np.array([-3, 2, 0, -1], dtype))
    assert (q.tolist(), r.tolist()) == ([-2, -3, 0, least], [-1, 1, 0, 0])


def test_log_sum_exp_of_infinities(target):
    text = "(float[3, 5] x) => (float[3] y) { y = ReduceLogSumExp <keepdims = 0> (x, axes) }"
    [y] = run(target, text, F([[-np.inf] * 5, [np.inf, 0, 0, 0, 0], [1000] * 5]), axes=[1])
    assert_close([y], [F([-np.inf, np.inf, 1000 + np.log(5)])])


def test_stable_formulas(target):
    text = """(float[4, 512] x, float[3] s) => (float[4, 512] y, float[3] z) {
        y = LayerNormalization(x, gain)  z = Softplus(s)
    }"""
    x = noise(4, 512) + 1000
    y, z = run(target, text, x, F([100, -30, 0]), gain=np.ones(512, F))
    centered = x - x.mean(1, np.float64, keepdims=True)
    assert_close([y], [F(centered / np.sqrt(centered.var(1, keepdims=True) + 1e-5))], 1e-4)
    np.testing.assert_allclose(z, [100, np.exp(-30), np.log(2)], 1e-6)


@pytest.mark.parametrize(("hidden", "cleaned"), [(np.finfo(F).min, False), (-np.inf, False), (-np.inf, True)])
def test_fully_masked_attention_rows(target, hidden, cleaned):
    cleaning = "nan = IsNaN(p)  weights = Where(nan, zero, p)" if cleaned else "weights = Identity(p)"
    text = f"""(float[1, 2, n, 32] q, float[1, 2, n, 32] k, float[1, 2, n, 32] v, float[n, n] mask)
        => (float[1, 2, n, 32] y) {{
        t = Transpose <perm = [0, 1, 3, 2]> (k)  s = MatMul(q, t)  masked = Add(s, mask)  p = Softmax(masked)
        {cleaning}  y = MatMul(weights, v)
    }}"""
    q, k, v = (noise(1, 2, 70, 32, seed=seed) for seed in range(3))
    visible = np.tri(70, dtype=bool) & (np.arange(70) >= 3)  # causal, and padded on the left
    mask = np.where(visible, F(0), F(hidden))
    expected = softmax(np.where(visible, q @ k.mT, F(-1e30))) @ v
    if hidden == -np.inf:
        expected[:, :, :3] = 0 if cleaned else np.nan
    assert_close(run(target, text, q, k, v, mask, zero=F(0)), [expected])


def test_indices_at_run_time(target):
    table = noise(5, 3)
    model = prepared(parse("(int64[n] i) => (float[n, 3] y) { y = Gather(table, i) }", table=table), target)
    for bad in (5, -6, 2**32, -(2**63)):
        with pytest.raises(aotc.Error, match='Gather "y": an index is out of range'):
            model.run([np.array([0, bad])])
    assert_close(model.run([np.array([-1, 0])]), [table[[4, 0]]])


def test_an_old_opset_keeps_its_meaning(target):
    x = noise(2, 3, 4)
    text = "(float[2, 3, 4] x) => (float[2, 3, 4] y) { y = Softmax <axis = 1> (x) }"
    assert_close(run(target, text, x, opset=11), [softmax(x.reshape(2, 12)).reshape(x.shape)])


def test_names_survive(target, tmp_path):
    names = ["layer1.weight", "1234", 'a*/b"\\\n%s??/']
    values = [helper.make_tensor_value_info(name, TensorProto.FLOAT, ["*/ int"]) for name in names]
    graph = helper.make_graph(
        [helper.make_node("Add", names[:2], names[2:], "*/\\")], "*/", values[:2], values[2:]
    )
    path = tmp_path / "2024 model.v1.onnx"
    onnx.save(helper.make_model(graph), path)
    model = load(target, path, tmp_path)
    assert [x.name for x in (*model.get_inputs(), *model.get_outputs())] == names
    assert model.run(names[2:], {"layer1.weight": F([1]), "1234": F([2])})[0].tolist() == [3]


def test_open_dimensions_are_independent(target):
    model = parse("(float[1, 1, 1, 1, 1] x) => (float[] y) { y = Transpose(x) }")
    dims = model.graph.input[0].type.tensor_type.shape.dim
    dims[0].dim_value, dims[1].dim_value, dims[2].dim_param, dims[3].dim_param = -1, -1, "?", "?"
    dims[4].Clear()
    x = noise(2, 3, 4, 5, 6)
    assert_close(prepared(model, target).run(x), [x.T])


def test_nodes_out_of_order(target):
    x, w = noise(2, 3), noise(3, 3)
    text = "(float[2, 3] x) => (float[2, 3] y) { y = Add(p, x)  p = MatMul(x, w) }"
    assert_close(run(target, text, x, w=w), [x @ w + x])


def test_a_weight_listed_as_an_input_is_a_constant(target, tmp_path):
    x, w = noise(2, 3), noise(3, 3)
    text = (
        "(float[2, 3] x, float[3, 3] w) => (float[2, 3] y) { t = Transpose(w)  e = Exp(t)  y = MatMul(x, e) }"
    )
    model = load(target, parse(text, w=w), tmp_path)
    assert [x.name for x in model.get_inputs()] == ["x"]
    assert not any("Exp" in node for step in model.step_times({"x": x}, 1) for node in step.nodes)
    assert_close(model.run(None, {"x": x}), [x @ np.exp(w.T)])


def test_external_data(target, tmp_path):
    x, w, folder = noise(2, 3), noise(3, 3), tmp_path / "model"
    folder.mkdir()
    path, model = folder / "model.onnx", parse("(float[2, 3] x) => (float[2, 3] y) { y = MatMul(x, w) }", w=w)
    onnx.save(model, path, save_as_external_data=True, location="weights.bin", size_threshold=0)
    assert_close(load(target, path, tmp_path).run(None, {"x": x}), [x @ w])

    (folder / "weights.bin").rename(tmp_path / "weights.bin")
    with pytest.raises(aotc.Error, match=r"weights\.bin, which is missing"):
        load(target, path, tmp_path)
    for location in ("../weights.bin", str(tmp_path / "weights.bin"), "link"):
        (folder / "link").unlink(missing_ok=True)
        (folder / "link").symlink_to(tmp_path / "weights.bin")
        model.graph.initializer[0].external_data[0].value = location
        path.write_bytes(model.SerializeToString())
        with pytest.raises(aotc.Error, match="outside its folder"):
            load(target, path, tmp_path)


@pytest.mark.slow
def test_external_data_over_2_gb(target, tmp_path):
    rows, width = 2**19 + 1, 1024
    model = parse(f"(int64[n] i) => (float[n, {width}] y) {{ y = Gather(table, i) }}")
    table = model.graph.initializer.add(name="table", dims=[rows, width], data_type=TensorProto.FLOAT)
    table.data_location = TensorProto.EXTERNAL
    table.external_data.add(key="location", value="table")
    data = np.memmap(tmp_path / "table", F, "w+", shape=(rows, width))
    data[-1] = noise(width)
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    [y] = load(target, tmp_path / "model.onnx", tmp_path).run(None, {"i": np.array([rows - 1, 0])})
    np.testing.assert_array_equal(y, data[[-1, 0]])


def test_outputs_that_are_not_computed(target):
    text = """(float[n] x) => (float[n] x, float[2] w, float[n] y, float[n] y, float[n] z) {
        y = Neg(x)  z = Identity(y)
    }"""
    x, w = noise(3), noise(2)
    assert_close(run(target, text, x, w=w), [x, w, -x, -x, -x], 0)


def test_empty_and_scalar_tensors(target):
    text = """(float[n, 4] x, float s) => (float[4] total, float[n, 4] y, int64[2, k] found, float t) {
        total = ReduceSum <keepdims = 0> (x, axes)  p = MatMul(x, w)  y = Softmax(p)
        found = NonZero(x)  t = Exp(s)
    }"""
    model = parse(text, axes=[0], w=noise(4, 4))
    compiled = prepared(model, target)
    for x in (noise(0, 4), noise(2, 4), np.zeros((2, 4), F)):
        feeds = {"x": x, "s": np.array(1, F)}
        assert_close(compiled.run(feeds), by_onnxruntime(model, feeds))


@pytest.mark.parametrize(
    ("kind", "x", "y"), [("int32", [-4, -2, -1, 2], [-2, 0, 0, 0]), ("uint8", [0, 1, 2, 4], [0, 0, 0, 2])]
)
def test_shrink_keeps_the_fractions_of_its_attributes(target, kind, x, y):
    text = f"({kind}[4] x) => ({kind}[4] y) {{ y = Shrink <bias = 1.5, lambd = 1.5> (x) }}"
    assert run(target, text, np.array(x, kind))[0].tolist() == y
