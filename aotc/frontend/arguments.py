"""Reads and checks operators' arguments, many of which are attributes in some opsets and inputs in others."""

from collections.abc import Collection, Mapping, Sequence
from typing import TypeVar

import numpy as np
import onnx

from aotc.errors import Error
from aotc.ir import Tensor, evaluate, ops, shapes
from aotc.ir import primitives as prim
from aotc.ir import symbolic as sym
from aotc.ir.dtypes import Array, DType
from aotc.ir.indexing import Shape
from aotc.ir.shapes import InvalidGraph
from aotc.ir.symbolic import Dim

Integers = Tensor | Sequence[int] | int
Choice = TypeVar("Choice")


class Unsupported(Error):
    """Valid ONNX that cannot be compiled. Unlike an `InvalidGraph`, it fails the build even in a branch."""


class NeedsConstant(Error):
    """A value that decides ranks or axes depends on the model's inputs."""

    def __init__(self, what: str, inputs: Sequence[str]) -> None:
        options = " ".join(f"--const {name}=VALUE" for name in inputs)
        remedy = f"Fix its value with {options}." if inputs else "Fix the open sizes with --dim or --shape."
        names = " and ".join(f'input "{name}"' for name in inputs) or "an open size"
        super().__init__(f"{what} must be known at build time, but depends on {names}\n  {remedy}")
        self.inputs = tuple(inputs)


def dims(value: Integers) -> list[Dim]:
    """Positions or amounts, which may be known only at run time."""
    if isinstance(value, Tensor):
        fixed(value, value.size, "the number of sizes")
        return ops.to_dims(value)
    return [value] if isinstance(value, int) else list(value)


def dim(value: Tensor | int) -> Dim:
    return dims(scalar(value) if isinstance(value, Tensor) else value)[0]


def sizes(value: Tensor) -> list[Dim]:
    """As `dims`, checked not to be negative."""
    return [shapes.checked_size(value.builder, size) for size in dims(value)]


def size(value: Tensor) -> Dim:
    return sizes(scalar(value))[0]


def scalar(value: Tensor) -> Tensor:
    """Exporters write scalars with rank 0 or 1."""
    return value.reshape()


def known(value: Tensor, what: str) -> Array:
    """A tensor's value, which must be known now."""
    if not value.is_constant:
        raise NeedsConstant(f"{value.builder.origin}: {what}", _inputs_behind([value]))
    if sym.estimate(value.size) > ops.MOST_SIZES:
        raise InvalidGraph(f"{what} has {value.size} elements, over {ops.MOST_SIZES}")
    return evaluate.constant_value(value)


def fixed(x: Tensor, extent: Dim, what: str) -> int:
    """A size of `x`, which must be known now."""
    if not isinstance(extent, int):
        raise NeedsConstant(
            f"{x.builder.origin}: {what}", _inputs_behind([ops.from_dims(x.builder, [extent])])
        )
    return extent


def ints(value: Integers, what: str) -> list[int]:
    """Integers that must be known now."""
    return [int(item) for item in np.ravel(known(value, what) if isinstance(value, Tensor) else value)]


def is_zero(value: Tensor) -> bool:
    return value.is_constant and not evaluate.constant_value(value).any()


def shape_of(x: Tensor, *ranks: int) -> Shape:
    """The shape, checked to have one of the ranks."""
    if x.rank not in ranks:
        raise InvalidGraph(
            f"an input has shape {list(x.shape)}, but needs rank {' or '.join(map(str, ranks))}"
        )
    return x.shape


def one_of(what: str, given: object, options: Collection[object]) -> None:
    if given not in options:
        raise Unsupported(f"{what} is {given!r}, but must be one of {', '.join(map(repr, options))}")


def choose(what: str, given: str, options: Mapping[str, Choice]) -> Choice:
    one_of(what, given, options)
    return options[given]


def refuse(**features: object) -> None:
    """Refuses the inputs and attributes, among those named, that are in use."""
    if used := [name for name, value in features.items() if value]:
        raise Unsupported(f"{' and '.join(used)} {'are' if used[1:] else 'is'} not supported")


def dtype_of(number: int) -> DType:
    if number in (onnx.TensorProto.STRING, onnx.TensorProto.COMPLEX64, onnx.TensorProto.COMPLEX128):
        raise Unsupported(f"{onnx.TensorProto.DataType.Name(number).lower()} tensors are not supported")
    try:
        return np.dtype(onnx.helper.tensor_dtype_to_np_dtype(number))
    except KeyError:
        raise InvalidGraph(f"{number} is not an ONNX element type") from None


def _inputs_behind(pending: list[Tensor]) -> list[str]:
    """The inputs whose values, and not just whose shapes, the tensors depend on."""
    builder, seen = pending[0].builder, set(pending)
    for tensor in pending:
        binders = [builder.binder(symbol) for symbol in tensor.symbols]
        sources = {*tensor.inputs, *(x for x in binders if x and not isinstance(x.op, prim.Input))} - seen
        pending.extend(sources)
        seen |= sources
    return [x.op.name for x in builder.outermost.inputs if x in seen and isinstance(x.op, prim.Input)]
