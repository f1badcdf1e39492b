"""Padding."""

from collections.abc import Callable, Sequence

from aotc.frontend.arguments import Integers, choose, dims, ints, scalar
from aotc.frontend.registry import operator
from aotc.ir import Tensor, ops, shapes, simplify
from aotc.ir import symbolic as sym
from aotc.ir.dtypes import BOOL
from aotc.ir.symbolic import Dim


def _reflected(position: Dim, size: Dim) -> Dim:
    period = 2 * size - 2
    distance = sym.maximum(position, -position)
    if not sym.proves(period - distance):  # the padding may be longer than the axis
        distance = sym.mod(distance, sym.maximum(period, 1))
    return sym.minimum(distance, period - distance)


_SOURCES: dict[str, Callable[[Dim, Dim], Dim] | None] = {
    "constant": None,
    "edge": lambda position, size: sym.minimum(sym.maximum(position, 0), size - 1),
    "reflect": _reflected,
    "wrap": sym.mod,
}


@operator("Pad")
def pad(
    x: Tensor,
    pads: Integers,
    value: Tensor | float | None = None,
    axes: Tensor | None = None,
    *,
    mode: str = "constant",
) -> Tensor:
    amounts = dims(pads)
    along = range(x.rank) if axes is None else [ops.normalize_axis(a, x.rank) for a in ints(axes, "axes")]
    before, after = list[Dim]([0] * x.rank), list[Dim]([0] * x.rank)
    for axis, first, last in zip(along, amounts[: len(along)], amounts[len(along) :], strict=True):
        before[axis], after[axis] = first, last
    if source := choose("mode", mode, _SOURCES):
        for axis in along:
            x = _extended(x, axis, before[axis], after[axis], source)
        return x
    fill = ops.lift(x.builder, value or 0, x.dtype)
    return filled(x, before, after, scalar(fill)) if fill.size != 0 else ops.pad(x, before, after)


def filled(x: Tensor, before: Sequence[Dim], after: Sequence[Dim], fill: Tensor) -> Tensor:
    """As `ops.pad`, with a scalar tensor as the fill."""
    if (value := simplify.scalar(fill)) is not None:
        return ops.pad(x, before, after, value)
    padded = ops.pad(x, before, after)

    def inside(*index: Dim) -> Dim:
        return sym.product(sym.within(i - b, size) for i, b, size in zip(index, before, x.shape, strict=True))

    return ops.where(ops.formula(x.builder, padded.shape, inside, BOOL), padded, fill)


def _extended(x: Tensor, axis: int, before: Dim, after: Dim, source: Callable[[Dim, Dim], Dim]) -> Tensor:
    """Negative amounts crop first, and what is left is repeated."""
    if before == after == 0:
        return x
    length = shapes.checked_size(x.builder, before + x.shape[axis] + after)
    start = sym.maximum(-before, 0)
    kept = x.shape[axis] - start + sym.minimum(after, 0)
    shapes.require(
        x.builder, sym.either(sym.at_least(kept, 1), sym.equal(length, 0)), "an empty axis cannot be extended"
    )
    return ops.view(
        x,
        ops.replaced(x.shape, axis, length),
        lambda *i: ops.replaced(i, axis, start + source(i[axis] - sym.maximum(before, 0), kept)),
    )
