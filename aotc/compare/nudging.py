"""Moves a model's float weights by a few ulp, to learn how much rounding alone can change its outputs."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

_FLOATS = (TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16, TensorProto.BFLOAT16)
_ULPS = 2
_LARGEST_SETTING = 8  # a tensor up to this size is an exponent, a threshold or Resize's scales: no weight


def write_nudged(model_path: str | os.PathLike[str], folder: Path) -> Path:
    model = onnx.load(model_path)
    random = np.random.default_rng(0)
    nodes = [*model.graph.node, *(node for function in model.functions for node in function.node)]
    for tensor in (*model.graph.initializer, *_tensors_in(nodes)):
        if tensor.data_type in _FLOATS and np.prod(tensor.dims) > _LARGEST_SETTING:
            values = numpy_helper.to_array(tensor)
            steps = random.integers(-_ULPS, _ULPS, values.shape, np.int8, endpoint=True)
            # Whole numbers may be indices or masks, which a nudge would change in kind.
            steps[(values == np.rint(values)) | np.isnan(values)] = 0
            nudged = (values.view(f"i{values.itemsize}") + steps).view(values.dtype)
            # A step past zero wraps round to NaN, and one past the largest value is infinite.
            finite = np.where(np.isfinite(nudged), nudged, values)
            tensor.CopyFrom(numpy_helper.from_array(finite, tensor.name))
    path = folder / "nudged.onnx"
    onnx.save(model, path, save_as_external_data=True, size_threshold=1 << 20)  # protobuf stops at 2 GB
    return path


def _tensors_in(nodes: Iterable[onnx.NodeProto]) -> Iterator[TensorProto]:
    for node in nodes:
        for attribute in node.attribute:
            if attribute.HasField("t"):
                yield attribute.t
            if attribute.HasField("g"):
                yield from attribute.g.initializer
                yield from _tensors_in(attribute.g.node)
