"""Operators that sort or pick elements by their values."""

from aotc.frontend.arguments import dim
from aotc.frontend.registry import operator
from aotc.ir import Tensor, control, ops, shapes
from aotc.ir import symbolic as sym
from aotc.ir.dtypes import BOOL, INT64
from aotc.ir.symbolic import Dim


@operator("TopK")
def top_k(x: Tensor, k: Tensor | int, *, axis: int = -1, largest: int = 1, sorted: int = 1) -> list[Tensor]:
    count, size = dim(k), x.shape[ops.normalize_axis(axis, x.rank)]
    shapes.require(x.builder, sym.within(count, size + 1), "cannot take {} of {} elements", count, size)
    positions = ops.argsort(x, axis, bool(largest), count)
    return [ops.take_along(x, positions, axis), positions]


@operator("NonZero")
def nonzero(x: Tensor) -> Tensor:
    offsets = ops.nonzero(x.astype(BOOL))
    if x.rank == 0:
        return ops.full(x.builder, (0, offsets.size), 0, INT64)
    return ops.stack(unraveled(offsets, x.shape), 0)


def unraveled(offsets: Tensor, shape: tuple[Dim, ...]) -> list[Tensor]:
    """Row-major offsets as positions along each axis."""
    strides = [offsets / sym.product(shape[axis + 1 :]) for axis in range(len(shape))]
    return [
        strides[0],
        *(ops.apply("rem", whole, size) for whole, size in zip(strides[1:], shape[1:], strict=True)),
    ]


@operator("Compress")
def compress(x: Tensor, condition: Tensor, *, axis: int | None = None) -> Tensor:
    x, axis = (x.reshape(x.size), 0) if axis is None else (x, ops.normalize_axis(axis, x.rank))
    return ops.take(x, ops.nonzero(condition[: x.shape[axis]]), axis)


@operator("Unique")
def unique(x: Tensor, *, axis: int | None = None, sorted: int = 1) -> list[Tensor]:
    x, axis = (x.reshape(x.size), 0) if axis is None else (x, axis)
    rows = ops.moveaxis(x, axis, 0)
    count, rows = rows.shape[0], rows.reshape(rows.shape[0], sym.product(rows.shape[1:]))
    order = _lexical_order(rows)
    ranked = ops.take(rows, order)
    previous = ops.pad(ranked, [1, 0], [-1, 0])
    is_same = ranked.equals(previous) | (~ranked.equals(ranked) & ~previous.equals(previous))
    is_new = ((~is_same).astype(INT64).sum(1) > 0) | ops.arange(x.builder, count).equals(0)
    starts = ops.nonzero(is_new)
    firsts = ops.take(order, starts)
    counts = ops.concat([starts, ops.from_dims(x.builder, [count])], 0)[1:] - starts
    groups = _placed(ops.scan("add", is_new.astype(INT64), 0) - 1, order)
    if not sorted:
        by_appearance = ops.argsort(firsts, 0)
        firsts, counts = ops.take(firsts, by_appearance), ops.take(counts, by_appearance)
        groups = ops.take(_placed(ops.arange(x.builder, starts.size), by_appearance), groups)
    return [ops.take(x, firsts, axis), firsts, groups, counts]


def _lexical_order(rows: Tensor) -> Tensor:
    """Sorts stably by each column, the last first."""
    count, width = rows.shape

    def step(iteration: Dim, carried: list[Tensor]) -> tuple[Dim, list[Tensor], list[Tensor]]:
        keys = ops.take(ops.item(rows, width - 1 - iteration, 1), carried[0])
        return 1, [ops.take(carried[0], ops.argsort(keys, 0))], []

    return control.loop(rows.builder, width, [ops.arange(rows.builder, count)], step)[0]


def _placed(values: Tensor, permutation: Tensor) -> Tensor:
    return ops.scatter(
        ops.full(values.builder, values.shape, 0, values.dtype), values, lambda _: [permutation]
    )
