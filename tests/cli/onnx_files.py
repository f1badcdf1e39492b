"""Small ONNX files for the command line's tests."""

import numpy as np
import onnx
from onnx import numpy_helper, parser

WEIGHTS = np.random.default_rng(0).standard_normal((8, 4), np.float32)


def write_model(path, graph, **weights):
    model = parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> {graph}')
    model.graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in weights.items())
    onnx.save(model, path)
    return path


def write_layer(path, weights=WEIGHTS):
    """y = relu(x @ weights) * gain"""
    graph = """layer (float[batch, 8] x, float gain) => (float[batch, 4] y) {
        product = MatMul(x, w)
        positive = Relu(product)
        y = Mul(positive, gain)
    }"""
    return write_model(path, graph, w=weights)
