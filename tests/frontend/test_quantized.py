"""Models that onnxruntime's own tools have quantized, in each of their forms."""

import numpy as np
import onnx
import pytest
from onnxruntime import quantization

from aotc.frontend import import_model
from aotc.ir import primitives as prim
from models import conversions
from tests.graphs import assert_close, noise
from tests.onnx_text import TARGETS, by_onnxruntime, parse, prepared

NETWORK = """(float[n, 8, 9, 9] x) => (float[n, 10] y) {
    c1 = Conv <pads = [1, 1, 1, 1]> (x, w1, b1)
    r1 = LeakyRelu(c1)
    c2 = Conv <pads = [1, 1, 1, 1], group = 16> (r1, w2)
    gate = Sigmoid(c2)
    gated = Mul(c2, gate)
    sum = Add(gated, r1)
    pooled = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (sum)
    c3 = Conv <group = 2, strides = [2, 1], dilations = [1, 2], pads = [1, 0, 0, 1]> (pooled, w3, b3)
    r3 = Relu(c3)
    both = Concat <axis = 1> (r3, c3)
    mean = GlobalAveragePool(both)
    flat = Flatten(mean)
    hidden = MatMul(flat, w4)
    y = Gemm <transB = 1> (hidden, w5, b5)
}"""
SHAPES = {"w1": (16, 8, 3, 3), "w2": (16, 1, 3, 3), "w3": (24, 8, 2, 2), "w4": (48, 512), "w5": (10, 512)}
BIASES = {"b1": 16, "b3": 24, "b5": 10}


@pytest.fixture(scope="module", params=["QDQ", "QOperator", "dynamic"])
def quantized(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("quantized")
    weights = {name: noise(*shape) / 6 for name, shape in SHAPES.items()}
    onnx.save(
        parse(NETWORK, **weights, **{name: noise(n) for name, n in BIASES.items()}), folder / "float.onnx"
    )
    if request.param == "dynamic":
        quantization.quantize_dynamic(folder / "float.onnx", folder / "int8.onnx", reduce_range=True)
    else:
        conversions.to_int8(
            folder / "float.onnx", folder / "int8.onnx", [{"x": noise(8, 8, 9, 9)}], request.param
        )
    return onnx.load(folder / "int8.onnx")


def test_products_are_on_integers_with_narrow_weights(quantized):
    graph, _ = import_model(quantized)
    products = [node for node in graph.nodes if isinstance(node.op, prim.MatMul)]
    assert [[x.dtype.itemsize for x in node.inputs] for node in products] == [[1, 1]] * 4
    constants = [node for node in graph.nodes if isinstance(node.op, prim.Constant)]
    assert {node.dtype.name for node in constants if node.size > 512} == {"int8"}


@pytest.mark.parametrize("target", TARGETS)
def test_results_are_onnxruntimes(quantized, target):
    model = prepared(quantized, target)
    for batch in (1, 5):
        feeds = {"x": noise(batch, 8, 9, 9)}
        [actual], [expected] = model.run(feeds), by_onnxruntime(quantized, feeds, optimized=True)
        assert_close([actual], [expected], 0.02)  # a tie that rounds the other way moves a value by a step
        assert np.isclose(actual, expected, rtol=1e-4).mean() > 0.9


@pytest.mark.parametrize(
    ("product", "weight_axis", "is_integer"),
    [
        ("MatMul(a, b)", 1, True),
        ("MatMul(a, b)", 0, False),  # the scale varies along the sum
        ("Gemm <transA = 1, transB = 1, alpha = 0.5, beta = 2.0> (a, b, bias)", 0, True),
        ("Gemm(a, b, a)", 1, True),
    ],
)
def test_a_product_of_dequantized_tensors(product, weight_axis, is_integer):
    text = f"""(int8[6, 6] x) => (float[6, 6] y) {{
        a = DequantizeLinear(x, scale, zero)  b = DequantizeLinear <axis = {weight_axis}> (w, scales, zeros)
        y = {product}
    }}"""
    weights = {"w": noise(6, 6, dtype=np.uint8), "zeros": noise(6, dtype=np.uint8), "scales": abs(noise(6))}
    model = parse(text, scale=np.float32(0.1), zero=np.int8(-3), bias=noise(6), **weights)
    feeds = {"x": noise(6, 6, dtype=np.int8)}
    assert_close(prepared(model).run(feeds), by_onnxruntime(model, feeds))
    [node] = [node for node in import_model(model)[0].nodes if isinstance(node.op, prim.MatMul)]
    assert (node.dtype == np.int32) == is_integer


@pytest.mark.parametrize("target", TARGETS)
def test_an_integer_convolution_of_few_channels(target):
    text = """(uint8[n, 3, 9, 9] x) => (int32[n, 8, 5, 5] y) {
        y = ConvInteger <pads = [1, 1, 1, 1], strides = [2, 2]> (x, w, x_zero, w_zero)
    }"""
    model = parse(text, w=noise(8, 3, 3, 3, dtype=np.uint8), x_zero=np.uint8(130), w_zero=np.uint8(120))
    feeds = {"x": noise(2, 3, 9, 9, dtype=np.uint8)}
    assert_close(prepared(model, target).run(feeds), by_onnxruntime(model, feeds))
