"""Whole ONNX models, against onnxruntime."""

import numpy as np
import onnx
import onnxruntime

import aotc
from aotc.compare.matching import relative_error
from aotc.targets.gpu.profile import profile
from tests.graphs import noise

TRANSFORMER = """
layer (float[batch, length, 48] x, float[batch, 1, 1, length] mask) => (float[batch, length, 48] y)
<int64[4] heads = {0, 0, 3, 16}, int64[3] flat = {0, 0, 48}, float scale = {0.25}> {
    q0 = MatMul(x, wq)  q1 = Add(q0, bq)  q2 = Reshape(q1, heads)  q3 = Mul(q2, scale)
    k0 = MatMul(x, wk)  k1 = Reshape(k0, heads)
    v0 = MatMul(x, wv)  v1 = Add(bv, v0)  v2 = Reshape(v1, heads)
    q = Transpose<perm = [0, 2, 1, 3]>(q3)
    k = Transpose<perm = [0, 2, 3, 1]>(k1)
    v = Transpose<perm = [0, 2, 1, 3]>(v2)
    s0 = MatMul(q, k)  s1 = Add(s0, mask)  s = Softmax(s1)  a0 = MatMul(s, v)
    a1 = Transpose<perm = [0, 2, 1, 3]>(a0)  a2 = Reshape(a1, flat)  a3 = MatMul(a2, wo)  a4 = Add(a3, x)
    a = LayerNormalization(a4, gain, shift)
    h0 = MatMul(a, up)  h1 = Gelu(h0)  h2 = MatMul(h1, down)  h3 = Add(h2, a)
    y = LayerNormalization(h3, gain, shift)
}"""
TRANSFORMER_WEIGHTS = {
    **dict.fromkeys(["wq", "wk", "wv", "wo"], (48, 48)),
    **dict.fromkeys(["bq", "bv", "gain", "shift"], (48,)),
    "up": (48, 100),
    "down": (100, 48),
}
IMAGES = """
images (float[batch, 3, height, width] x) => (float[batch, 10] y) {
    a0 = Conv<strides = [2, 2], pads = [2, 2, 2, 2]>(x, stem)  a = Relu(a0)
    b = MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(a)
    c0 = Conv<group = 24, pads = [1, 1, 1, 1]>(b, depthwise)  c = Add(c0, b)
    d = Conv<pads = [1, 1, 1, 1]>(c, dense)
    e0 = GlobalAveragePool(d)  e = Flatten(e0)
    y = MatMul(e, classes)
}"""
IMAGES_WEIGHTS = {
    "stem": (24, 3, 5, 5),
    "depthwise": (24, 1, 3, 3),
    "dense": (38, 24, 3, 3),
    "classes": (38, 10),
}


def load(text, weights, folder):
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : 20]>{text}')
    for seed, (name, shape) in enumerate(weights.items()):
        model.graph.initializer.append(onnx.numpy_helper.from_array(noise(*shape, seed=seed) / 6, name))
    bundle = aotc.build(model, folder / "model.aotc", target="gfx1031")
    return aotc.load(bundle, emulate=True), onnxruntime.InferenceSession(model.SerializeToString())


def check(model, session, feeds):
    assert relative_error(model.run(None, feeds)[0], session.run(None, feeds)[0]) < 1e-5


def test_a_transformer_layer_takes_seven_launches(tmp_path):
    model, session = load(TRANSFORMER, TRANSFORMER_WEIGHTS, tmp_path)
    for batch, length in [(1, 1), (3, 37), (1, 130)]:
        feeds = {"x": noise(batch, length, 48), "mask": np.minimum(noise(batch, 1, 1, length), 0)}
        check(model, session, feeds)
        assert sum(launch.kind != "split_sum" for launch in profile(model, feeds)) == 7


def test_convolutions_and_pools(tmp_path):
    model, session = load(IMAGES, IMAGES_WEIGHTS, tmp_path)
    for shape in [(1, 3, 1, 1), (2, 3, 37, 21), (1, 3, 64, 90)]:
        check(model, session, {"x": noise(*shape)})
    assert "depthwise" in {step["kind"] for step in model.manifest.kernels["gfx1031"]}
