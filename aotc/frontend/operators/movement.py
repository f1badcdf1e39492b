"""Operators that make, reshape and rearrange tensors."""

from collections.abc import Sequence

from aotc.frontend.arguments import Integers, dims, ints
from aotc.frontend.registry import Node, operator
from aotc.ir import Tensor, ops, shapes
from aotc.ir import symbolic as sym
from aotc.ir.dtypes import Array
from aotc.ir.symbolic import Dim


@operator("Identity")
def identity(x: Tensor) -> Tensor:
    return x


@operator("Constant")
def constant(*, node: Node, value: Array) -> Tensor:
    return ops.constant(node.builder, value)


@operator("Shape")
def shape_of(x: Tensor, *, start: int = 0, end: int | None = None) -> Tensor:
    return ops.from_dims(x.builder, x.shape[start:end])


@operator("Reshape")
def reshape(x: Tensor, shape: Tensor, *, allowzero: int = 0) -> Tensor:
    sizes = dims(shape)
    if not allowzero:
        sizes = [x.shape[axis] if size == 0 else size for axis, size in enumerate(sizes)]
    return ops.reshape(x, sizes)


@operator("Flatten")
def flatten(x: Tensor, *, axis: int = 1) -> Tensor:
    return x.reshape(sym.product(x.shape[:axis]), sym.product(x.shape[axis:]))


@operator("Unsqueeze")
def unsqueeze(x: Tensor, axes: Integers) -> Tensor:
    return ops.unsqueeze(x, ints(axes, "axes"))


@operator("Transpose")
def transpose(x: Tensor, *, perm: Sequence[int] | None = None) -> Tensor:
    return ops.transpose(x, range(x.rank)[::-1] if perm is None else perm)


@operator("Concat")
def concat(*parts: Tensor, axis: int) -> Tensor:
    return ops.concat(parts, axis)


@operator("Gather")
def gather(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    return ops.take(x, indices, axis)


@operator("Slice")
def slice_(
    x: Tensor, starts: Integers, ends: Integers, axes: Integers | None = None, steps: Integers | None = None
) -> Tensor:
    def bound(position: Dim) -> Dim | None:
        return None if isinstance(position, int) and abs(position) >= 2**31 - 1 else position

    first, last = dims(starts), dims(ends)
    along = range(len(first)) if axes is None else ints(axes, "axes")
    strides = [1] * len(first) if steps is None else ints(steps, "steps")
    for axis, start, end, step in zip(along, first, last, strides, strict=True):
        x = ops.narrow(x, axis, *shapes.sliced(x.shape[axis], bound(start), bound(end), step), step)
    return x
