"""Models written in ONNX's textual syntax, and the two runtimes that tests put them through."""

import numpy as np
import onnx
import onnxruntime

from aotc import backend
from tests.cards import GPU, is_emulated

TARGETS = ["cpu", GPU]


def parse(text, opset=18, **weights):
    """`text` is a graph from its inputs on, and then any functions."""
    opsets = f'["": {opset}, "com.microsoft": 1, "local": 1]'
    model = onnx.parser.parse_model(f"<ir_version: 10, opset_import: {opsets}> graph {text}")
    model.graph.initializer.extend(onnx.numpy_helper.from_array(np.asarray(x), n) for n, x in weights.items())
    return model


def prepared(model, target="cpu"):
    return backend.prepare(model, target=target, emulate=is_emulated(target), threads=2)


def by_onnxruntime(model, feeds, optimized=False):
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    if not optimized:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    data = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    return onnxruntime.InferenceSession(data, options).run(None, feeds)
