"""Reads ONNX files and the tensors in them."""

from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from onnx import numpy_helper

from aotc.errors import Error
from aotc.frontend.arguments import dtype_of
from aotc.ir.dtypes import Array


@dataclass(frozen=True)
class Source:
    model: onnx.ModelProto
    folder: Path  # where its external data is

    # The main graph's initializers, which are read once however often the graph is imported.
    _weights: dict[str, Array] = field(default_factory=dict)

    def initializers(self, graph: onnx.GraphProto) -> dict[str, Array]:
        arrays = self._weights if graph is self.model.graph else {}
        if not arrays:
            arrays.update((tensor.name, self.array(tensor)) for tensor in graph.initializer)
            arrays.update((tensor.values.name, self.array(tensor)) for tensor in graph.sparse_initializer)
        return arrays

    def array(self, tensor: onnx.TensorProto | onnx.SparseTensorProto) -> Array:
        if isinstance(tensor, onnx.SparseTensorProto):
            return self._dense(tensor)
        try:
            dtype_of(tensor.data_type)
            return numpy_helper.to_array(tensor, str(self.folder))
        except (Error, ValueError, TypeError, KeyError, OSError, onnx.checker.ValidationError) as problem:
            raise Error(f'the data of tensor "{tensor.name}" cannot be read: {problem}') from None

    def _dense(self, tensor: onnx.SparseTensorProto) -> Array:
        values, indices = self.array(tensor.values), self.array(tensor.indices)
        try:
            dense = np.zeros(tuple(tensor.dims), values.dtype)
            dense.flat[indices if indices.ndim == 1 else np.ravel_multi_index(indices.T, dense.shape)] = (
                values
            )
        except (ValueError, TypeError, IndexError, MemoryError) as problem:
            raise Error(f'the sparse tensor "{tensor.values.name}" cannot be read: {problem}') from None
        return dense


def read(model: str | PathLike[str] | onnx.ModelProto) -> Source:
    if isinstance(model, onnx.ModelProto):
        return Source(model, Path.cwd())
    path = Path(model)
    try:
        data = path.read_bytes()
    except OSError as problem:
        raise Error(f"cannot read {path}: {problem.strerror}") from None
    try:
        proto = onnx.load_model_from_string(data)
    except DecodeError:
        proto = onnx.ModelProto()
    if not proto.HasField("graph"):
        raise Error(f"{path} is not an ONNX model\n  {_diagnosis(data)}")
    return Source(proto, path.parent)


def _diagnosis(data: bytes) -> str:
    start = data[:64].lstrip()
    if not start:
        return "It is empty: download or export it again."
    if start.startswith(b"version https://git-lfs"):
        return "It is a Git LFS pointer: run `git lfs pull` to get the model itself."
    if start.startswith(b"<"):
        return "It is a web page: download the raw file instead."
    if start.startswith(b"PK"):
        return "It is a zip archive, as PyTorch checkpoints are: export the model with torch.onnx.export."
    return "It is in another format, or was cut short: download or export it again."
