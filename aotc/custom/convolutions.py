"""Recognizes the sums of products that slide a window over an image, and makes them `Conv` primitives."""

from dataclasses import dataclass

from aotc.custom.domain import Domain, Read, whole
from aotc.custom.formulas import counter, counters
from aotc.ir import dtypes, ops
from aotc.ir import primitives as prim
from aotc.ir import symbolic as sym
from aotc.ir.dtypes import DType
from aotc.ir.symbolic import Atom, Dim


@dataclass(frozen=True)
class _Slide:
    """The subscript `place * stride + tap * dilation - pad`."""

    place: Atom
    tap: Atom
    stride: int
    dilation: int
    pad: Dim


def is_padding(domain: Domain, x: Read, valid: Dim) -> bool:
    """Whether `valid` says just that the read is inside its tensor."""
    inside = sym.product(map(sym.within, x.index, x.tensor.shape))
    return domain.bounded(valid) == domain.bounded(inside)


def convolve(domain: Domain, image: Read, filters: Read, summed: set[Atom], dtype: DType) -> Read | None:
    found = {axis: _slide(position, filters, summed) for axis, position in enumerate(image.index)}
    slides = {axis: slide for axis, slide in found.items() if slide}
    places, taps = [s.place for s in slides.values()], [s.tap for s in slides.values()]
    others = [position for axis, position in enumerate(image.index) if axis not in slides]
    rest = frozenset[Atom]().union(*map(counters, others))
    if not slides or not dtypes.is_float(dtype) or len(rest | {*places, *taps}) < len(rest) + 2 * len(slides):
        return None
    inside = sym.product(sym.within(image.index[axis], image.tensor.shape[axis]) for axis in slides)
    is_plain = domain.bounded(image.valid) in (1, domain.bounded(inside))
    batch, groups = domain.ordered(rest - filters.counters), domain.ordered(rest & filters.counters - summed)
    channels = domain.ordered(rest & filters.counters & summed)
    outputs = domain.ordered(filters.counters - image.counters)
    count = sym.product(domain.shape(groups))
    if not is_plain or not summed.isdisjoint(batch + outputs) or not isinstance(count, int):
        return None
    if 0 in domain.extents.values():
        return None

    # The image, over axes of its own in place of the sliding ones. A negative padding crops it.
    space = {axis: counter(f"space {axis}") for axis in slides}
    crops = {axis: sym.maximum(-slide.pad, 0) for axis, slide in slides.items()}
    sizes = {space[axis]: sym.maximum(image.tensor.shape[axis] - crops[axis], 0) for axis in slides}
    index = [
        space[axis].expr + crops[axis] if axis in slides else item for axis, item in enumerate(image.index)
    ]
    wider = Domain(domain.builder, {**domain.extents, **sizes})
    x = wider.spread(Read(image.tensor, tuple(index), image.dtype), [*batch, *sizes, *groups, *channels])
    w = domain.spread(filters, [*taps, *channels, *groups, *outputs])

    def merged(*parts: list[Atom]) -> list[Dim]:
        return [sym.product(domain.shape(part)) for part in parts]

    op = prim.Conv(
        tuple(slide.stride for slide in slides.values()),
        tuple(slide.dilation for slide in slides.values()),
        tuple(sym.maximum(slide.pad, 0) for slide in slides.values()),
        count,
    )
    x = x.reshape(*merged(batch), *sizes.values(), *merged(groups + channels))
    w = w.reshape(*domain.shape(taps), *merged(channels, groups + outputs))
    y = ops.emit(
        op, [x.astype(dtype), w.astype(dtype)], dtype, (x.shape[0], *domain.shape(places), w.shape[-1])
    )
    axes = [*batch, *places, *groups, *outputs]
    return whole(y.reshape(*domain.shape(axes)), axes)


def _slide(position: Dim, filters: Read, summed: set[Atom]) -> _Slide | None:
    places = counters(position) - filters.counters - summed
    taps = counters(position) & filters.counters & summed
    if not len(places) == len(taps) == 1:
        return None
    [place], [tap] = places, taps
    stride, rest = sym.coefficient_of(position, place) or (0, 0)
    dilation, offset = sym.coefficient_of(rest, tap) or (0, 0)
    if isinstance(stride, int) and isinstance(dilation, int) and min(stride, dilation) > 0:
        return None if counters(offset) else _Slide(place, tap, stride, dilation, -offset)
    return None
