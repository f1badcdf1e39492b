"""Reads operators' arguments that are attributes in some opsets and inputs in others."""

from collections.abc import Sequence

import numpy as np
import onnx

from aotc.errors import Error
from aotc.ir import Tensor, evaluate, ops
from aotc.ir import primitives as prim
from aotc.ir.dtypes import Array, DType
from aotc.ir.shapes import InvalidGraph
from aotc.ir.symbolic import Dim

Integers = Tensor | Sequence[int] | int


class NeedsConstant(Error):
    """A value that decides ranks or axes depends on the model's inputs."""

    def __init__(self, what: str, inputs: Sequence[str]) -> None:
        options = " ".join(f"--const {name}=VALUE" for name in inputs)
        remedy = f"Fix its value with {options}." if inputs else "Fix the open sizes with --dim or --shape."
        names = " and ".join(f'input "{name}"' for name in inputs) or "an open size"
        super().__init__(f"{what} must be known at build time, but depends on {names}\n  {remedy}")
        self.inputs = tuple(inputs)


def dims(value: Integers, signed: bool = True) -> list[Dim]:
    """Sizes or positions, which may be known only at run time."""
    if isinstance(value, Tensor):
        return ops.to_dims(value, signed)
    return [value] if isinstance(value, int) else list(value)


def known(value: Tensor, what: str) -> Array:
    """A tensor's value, which must be known now."""
    if not value.is_constant:
        raise NeedsConstant(what, _inputs_behind(value))
    return evaluate.constant_value(value)


def ints(value: Integers, what: str) -> list[int]:
    """Integers that must be known now."""
    return [int(item) for item in np.ravel(known(value, what) if isinstance(value, Tensor) else value)]


def dtype_of(number: int) -> DType:
    if number in (onnx.TensorProto.STRING, onnx.TensorProto.COMPLEX64, onnx.TensorProto.COMPLEX128):
        raise Error(f"{onnx.TensorProto.DataType.Name(number).lower()} tensors are not supported")
    try:
        return np.dtype(onnx.helper.tensor_dtype_to_np_dtype(number))
    except KeyError:
        raise InvalidGraph(f"{number} is not an ONNX element type") from None


def _inputs_behind(value: Tensor) -> list[str]:
    pending = [value]
    for tensor in pending:
        pending.extend(x for x in tensor.inputs if x not in pending and not x.is_constant)
    return [tensor.op.name for tensor in pending if isinstance(tensor.op, prim.Input)]
