"""Reads ONNX files and the tensors in them."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError
from onnx import numpy_helper

from aotc.errors import Error
from aotc.ir.dtypes import Array


@dataclass(frozen=True)
class Source:
    model: onnx.ModelProto
    folder: Path  # where its external data is

    def array(self, tensor: onnx.TensorProto) -> Array:
        try:
            return numpy_helper.to_array(tensor, str(self.folder))
        except (ValueError, TypeError, KeyError, OSError, onnx.checker.ValidationError) as problem:
            raise Error(f'the data of tensor "{tensor.name}" cannot be read: {problem}') from None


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
