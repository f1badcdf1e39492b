"""Operators that make tensors from constants, shapes and positions."""

from collections.abc import Sequence

import numpy as np

from aotc.frontend.arguments import dim, dtype_of, refuse, scalar, shape_of, size, sizes
from aotc.frontend.precision import wide
from aotc.frontend.registry import Node, operator
from aotc.ir import Tensor, dtypes, ops, shapes, simplify
from aotc.ir import primitives as prim
from aotc.ir import symbolic as sym
from aotc.ir.dtypes import BOOL, FLOAT32, FLOAT64, INT64, Array


@operator("Constant")
def constant(*, node: Node, **given: Array | Sequence[float] | float) -> Tensor:
    [(kind, value)] = given.items()
    refuse(**{kind: kind.startswith("value_string")})
    dtype = FLOAT32 if kind.startswith("value_float") else INT64 if kind.startswith("value_int") else None
    return ops.constant(node.builder, value, dtype)


@operator("ConstantOfShape")
def constant_of_shape(shape: Tensor, *, value: Array | None = None) -> Tensor:
    fill = np.zeros((), FLOAT32) if value is None else value.reshape(())
    return ops.full(shape.builder, sizes(shape), fill, fill.dtype)


@operator("Shape")
def shape(x: Tensor, *, start: int = 0, end: int | None = None) -> Tensor:
    return ops.from_dims(x.builder, x.shape[start:end])


@operator("Size")
def element_count(x: Tensor) -> Tensor:
    return ops.from_dims(x.builder, [x.size], ())


@operator("Range")
def range_(start: Tensor, limit: Tensor, delta: Tensor, *, stash_type: int = 1) -> Tensor:
    builder, dtype = start.builder, start.dtype
    whole = list(filter(None, map(_as_integer, (start, limit, delta))))
    if len(whole) < 3:
        start, limit, delta = (wide(scalar(x)) for x in (start, limit, delta))
        steps = ops.ceil((limit.astype(FLOAT64) - start.astype(FLOAT64)) / delta.astype(FLOAT64))
        count = sym.maximum(dim(steps), 0)
        return (start + ops.arange(builder, count).astype(start.dtype) * delta).astype(dtype)
    first, last, step = map(dim, whole)
    shapes.require(builder, sym.negate(sym.equal(step, 0)), "the step is 0")
    count = sym.maximum(-sym.floordiv(first - last, step), 0)
    return ops.formula(builder, [count], lambda i: first + i * step).astype(dtype)


def _as_integer(x: Tensor) -> Tensor | None:
    """Exporters count in floats too, and the count should stay a symbolic size."""
    if x.op == prim.Elementwise("cast") and dtypes.is_integer(x.inputs[0].dtype) and dtypes.is_float(x.dtype):
        return x.inputs[0]
    value = simplify.scalar(x)
    is_whole = isinstance(value, float) and value.is_integer() and abs(value) < 2**24
    return x if is_whole or dtypes.is_integer(x.dtype) else None


@operator("EyeLike")
def eye_like(x: Tensor, *, dtype: int | None = None, k: int = 0) -> Tensor:
    diagonal = ops.formula(x.builder, shape_of(x, 2), lambda row, column: sym.equal(row + k, column), BOOL)
    return diagonal.astype(x.dtype if dtype is None else dtype_of(dtype))


@operator("Trilu")
def triangle(x: Tensor, k: Tensor | None = None, *, upper: int = 1) -> Tensor:
    offset, sign = dim(k or 0), 1 if upper else -1
    kept = ops.formula(x.builder, x.shape[-2:], lambda i, j: sym.at_least((j - i - offset) * sign, 0), BOOL)
    return ops.where(kept, x, 0)


@operator("OneHot")
def one_hot(indices: Tensor, depth: Tensor, values: Tensor, *, axis: int = -1) -> Tensor:
    classes, indices = size(depth), indices.astype(INT64)
    is_hot = ops.where(indices < 0, indices + classes, indices)[..., None].equals(
        ops.arange(depth.builder, classes)
    )
    return ops.moveaxis(ops.where(is_hot, values[1], values[0]), -1, axis)
