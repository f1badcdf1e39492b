"""Faults that were found in the compiler, shrunk."""

import numpy as np
import pytest

import aotc
from tests.graphs import assert_close, noise
from tests.onnx_text import TARGETS, by_onnxruntime, parse, prepared


def test_a_vector_whose_first_lane_is_padding_has_the_right_address(tmp_path):
    window = "kernel_shape=[3, 3, 3], pads=[1, 1, 1, 1, 1, 1], strides=[2, 2, 2], storage_order=1"
    model = parse(f"(float[n, 32, d, h, 6] x) => (int64[] places) {{ y, places = MaxPool<{window}>(x) }}")
    feeds = {"x": noise(2, 32, 1, 13, 6)}
    bundle = aotc.build(model, tmp_path / "pool.aotc", inputs=feeds)
    assert_close(aotc.load(bundle).run(None, feeds), by_onnxruntime(model, feeds))


@pytest.mark.parametrize("target", TARGETS)
def test_a_decision_sees_a_half_float_as_it_would_be_stored(target):
    text = """(float16[n] x, float16[n] y, float16[n] z) => (bool[] overflows, bool[] same, float16[] floor) {
        product = Mul(x, y)
        overflows = IsInf(product)
        same = Equal(product, z)
        floor = Floor(product)
    }"""
    x, y = np.float16([300, 0.1, 0.1, 2]), np.float16([300, 3, 10, 2])
    z = np.float16([np.inf, 0.2998, 1, 5])
    results = prepared(parse(text, 20), target).run([x, y, z])
    assert_close(
        results, [np.isinf(z), np.array([True, True, True, False]), np.float16([np.inf, 0, 1, 4])], 0
    )


def test_merged_products_keep_their_scales_apart():
    text = """(float[n, 8] x) => (float[] y) {
        a = MatMul(x, wa)
        b = MatMul(x, wb)
        large = Mul(a, huge)
        larger = Mul(large, huge)
        ta = Transpose(larger)
        tb = Transpose(b)
        y = Concat<axis=0>(ta, tb)
    }"""
    model = parse(text, wa=noise(8, 4) * 1e-30, wb=noise(8, 4), huge=np.float32(1e20))
    assert_close(prepared(model).run([noise(3, 8)]), by_onnxruntime(model, {"x": noise(3, 8)}))


def test_a_test_that_the_amd_back_end_finds_always_true_is_kept(tmp_path):
    text = """(float[1, 16, h, 3] x) => (float[] y) {
        padded = Pad(x, margins, fill, axes)
        y = AveragePool<kernel_shape=[3, 2], pads=[1, 1, 1, 1]>(padded)
    }"""
    model = parse(text, margins=[2, 0, 0, 0], fill=np.float32(0.3), axes=[2, 3])
    feeds = {"x": noise(1, 16, 5, 3)}
    bundle = aotc.build(model, tmp_path / "pool.aotc", target="gfx1031", inputs=feeds)
    assert_close(aotc.load(bundle, emulate=True).run(None, feeds), by_onnxruntime(model, feeds))


@pytest.mark.parametrize("target", TARGETS)
def test_attention_multiplies_a_zeroed_row_by_the_values(target):
    text = """(float[18, 9, 8] q, float[18, 8, n] k, float[18, n, 8] v) => (float[] y) {
        scores = MatMul(q, k)
        weights = Softmax(scores)
        is_nan = IsNaN(weights)
        guarded = Where(is_nan, zero, weights)
        y = MatMul(guarded, v)
    }"""
    model = parse(text, zero=np.float32(0))
    feeds = {"q": noise(18, 9, 8), "k": noise(18, 8, 70), "v": noise(18, 70, 8)}
    feeds["q"][0, 2, 0], feeds["k"][1, 0, 3], feeds["v"][:2, 5, 1] = np.nan, np.inf, np.nan
    assert_close(prepared(model, target).run(list(feeds.values())), by_onnxruntime(model, feeds))


def test_a_half_float_whose_sign_came_from_a_double_links():
    text = """(float16[n] x, double[n] wide) => (float16[] inverse, float16[] rounded) {
        inverse = Pow(x, minus_one)
        single = Cast<to=1>(wide)
        whole = Round(single)
        rounded = Cast<to=10>(whole)
    }"""
    model = parse(text, minus_one=np.float16(-1))
    feeds = {"x": noise(70, dtype=np.float16), "wide": noise(70, dtype=np.float64)}
    assert_close(prepared(model).run(list(feeds.values())), by_onnxruntime(model, feeds), 1e-3)


def test_padding_on_many_open_axes_has_the_right_address(tmp_path):
    model = parse(
        "(float[n, 1, d, 16, w] x) => (float[] y) { y = Pad(x, pads) }", pads=[0, 2, 0, 2, 2, 0, 1, 1, 0, 0]
    )
    feeds = {"x": noise(2, 1, 11, 16, 47)}
    bundle = aotc.build(model, tmp_path / "pad.aotc", inputs=feeds)
    assert_close(aotc.load(bundle).run(None, feeds), by_onnxruntime(model, feeds), 0)


@pytest.mark.parametrize("target", TARGETS)
def test_bytes_wrap_to_four_bits(target):
    text = """(int8[n, 1, n] x) => (int8[] y) {
        square = Mul(x, x)
        narrow = Cast<to=22>(square)
        wide = Cast<to=3>(narrow)
        y = Add(wide, square)
    }"""
    x = noise(17, 1, 17, dtype=np.int8)
    assert_close(prepared(parse(text, 21), target).run([x]), [(x * x << 4 >> 4) + x * x])


@pytest.mark.parametrize("target", TARGETS)
def test_a_negative_number_made_unsigned_becomes_a_large_float(target):
    routes = [(a, b, c) for a in ("i1", "i2", "i4") for b in ("u2", "u4", "u8") for c in ("f4", "f8")]
    body = " ".join(
        f"{a}{b}{c}_ = CastLike({a}, {b}) {a}{b}{c} = CastLike({a}{b}{c}_, {c})" for a, b, c in routes
    )
    outputs = ", ".join(f"float[] {a}{b}{c}" for a, b, c in routes)
    types = {name: np.zeros(1, name) for name in ("u2", "u4", "u8", "f4", "f8")}
    model = parse(f"(int8[4] i1, int16[4] i2, int32[4] i4) => ({outputs}) {{ {body} }}", **types)
    feeds = {name: np.array([-1, 0, 127, -128], name) for name in ("i1", "i2", "i4")}
    expected = [feeds[a].astype(b).astype(c) for a, b, c in routes]
    assert_close(prepared(model, target).run(list(feeds.values())), expected, 0)


CENTRED = "mean = ReduceMean(x, last)  c = Sub(x, mean)"
SCALED = "v = ReduceMean(squares, last)  shifted = Add(v, zero)  root = Sqrt(shifted)  y = Div(c, root)"
NORMS = {
    "layer": f"{CENTRED}  squares = Pow(c, two)  {SCALED}",
    "whole exponent": f"{CENTRED}  squares = Pow(c, whole_two)  {SCALED}",
    "rms": f"c = Identity(x)  squares = Mul(x, x)  {SCALED}",
    "clipped": "s = ReduceSumSquare(x, last)  m = Max(s, zero)  r = Sqrt(m)  y = Div(x, r)",
}


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("norm", NORMS)
def test_a_spelled_out_norm_of_half_floats_has_the_range_of_onnxruntimes(target, norm):
    text = (
        f"(float16[n, 24] x) => (float16[] y, float16[] sums) {{ {NORMS[norm]}  sums = ReduceSum(y, first) }}"
    )
    model = parse(text, two=np.float16(2), whole_two=2, zero=np.float16(0), first=[0], last=[1])
    feeds = {"x": np.float16(np.sin(3 * noise(4, 24)) * [[1e-3], [1], [1e3], [6e4]])}
    assert_close(prepared(model, target).run(feeds), by_onnxruntime(model, feeds), 2e-3)


@pytest.mark.parametrize("kind", ["ReduceMean", "ReduceSumSquare"])
def test_a_sum_of_half_floats_has_one_value_for_all_its_readers(kind):
    text = f"""(float16[2, 3] x) => (float16[] y) {{
        s = {kind}(x, last)  least = ReduceMin(s, first)  excess = Sub(s, least)  y = Sqrt(excess)
    }}"""
    model = prepared(parse(text, first=[0], last=[1]))
    for x in noise(8, 2, 3):
        assert model.run([np.float16(x)])[0].min() == 0
