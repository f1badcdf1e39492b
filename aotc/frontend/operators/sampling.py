"""Operators that sample images at places given as data."""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from itertools import product
from typing import Any

from aotc.frontend.arguments import choose, one_of, shape_of
from aotc.frontend.operators.convolution import sliding
from aotc.frontend.operators.indexing import along
from aotc.frontend.operators.resize import cubic_kernel, linear_kernel
from aotc.frontend.precision import real, widened
from aotc.frontend.registry import Node, inline, operator
from aotc.ir import Tensor, indexing, ops
from aotc.ir import symbolic as sym
from aotc.ir.dtypes import INT64
from aotc.ir.symbolic import Dim

inline("AffineGrid")

# The pixels along one axis that a sample reads, each with its weight.
Taps = list[tuple[Tensor, Tensor]]


def _taps(place: Tensor, kernel: Callable[[Tensor], Tensor] = linear_kernel, radius: int = 1) -> Taps:
    pixels = [ops.floor(place) + offset for offset in range(1 - radius, 1 + radius)]
    return [(pixel, kernel(pixel - place)) for pixel in pixels]


def _weighted(x: Tensor, leading: Sequence[Tensor], taps: Sequence[Taps]) -> list[Tensor]:
    """`x[*leading, *pixels]` times its weight, for each choice of one tap an axis. Outside of `x` is 0."""
    terms = []
    for chosen in product(*taps):
        pixels, weights = zip(*chosen, strict=True)
        bounded = list(zip(pixels, x.shape[len(leading) :], strict=True))
        inside = reduce(Tensor.__and__, [(pixel >= 0) & (pixel < extent) for pixel, extent in bounded])
        index = ops.broadcast(
            *leading, *(ops.clip(pixel.astype(INT64), 0, extent - 1) for pixel, extent in bounded)
        )
        values = ops.gather(x, index[0].shape, lambda *_, index=index: index)
        terms.append(ops.where(inside, values, 0) * reduce(Tensor.__mul__, weights))
    return terms


def _counting(x: Tensor, extent: Dim, axis: int, rank: int) -> Tensor:
    return along(ops.arange(x.builder, extent), axis, rank)


@operator("GridSample")
def grid_sample(
    x: Tensor, grid: Tensor, *, align_corners: int = 0, mode: str = "linear", padding_mode: str = "zeros"
) -> Tensor:
    one_of("padding_mode", padding_mode, ("zeros", "border", "reflection"))
    one_of("mode", mode := mode.removeprefix("bi"), ("nearest", "linear", "cubic"))
    image, margin = real(x), 0 if align_corners else 0.5
    grid = ops.conform(grid, (x.shape[0], *grid.shape[1 : x.rank - 1], x.rank - 2), "the grid").astype(
        image.dtype
    )

    def taps(coordinate: Tensor, extent: Dim) -> Taps:
        span = ops.lift(x.builder, extent - 1, image.dtype) + 2 * margin

        def inside(place: Tensor) -> Tensor:
            if padding_mode == "reflection":
                rest = ops.apply("rem", abs(place + margin), 2 * span)
                place = ops.where(span > 0, ops.minimum(rest, 2 * span - rest) - margin, 0)
            return place if padding_mode == "zeros" else ops.clip(place, 0, extent - 1)

        place = (coordinate + 1) / 2 * span - margin
        if mode == "cubic":
            return [(inside(pixel), weight) for pixel, weight in _taps(place, cubic_kernel, 2)]
        return (
            _taps(inside(place))
            if mode == "linear"
            else [(ops.rint(inside(place)), ops.constant(x.builder, 1, image.dtype))]
        )

    along_each = [taps(grid[:, None, ..., -1 - axis], extent) for axis, extent in enumerate(x.shape[2:])]
    leading = [_counting(x, x.shape[axis], axis, x.rank) for axis in (0, 1)]
    return reduce(Tensor.__add__, _weighted(image, leading, along_each)).astype(x.dtype)


@operator("DeformConv")
@widened
def deformable_conv(
    x: Tensor,
    w: Tensor,
    offsets: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    *,
    group: int = 1,
    offset_group: int = 1,
    **placement: Any,
) -> Tensor:
    window, rank, (batch, channels) = sliding(w, placement).window(x), x.rank - 2, x.shape[:2]
    area, stops = sym.product(window.taps), sym.product(window.counts)
    # The samples are laid out as [batch, offset group, channel in it, tap, stop].
    offsets = offsets.reshape(batch, offset_group, 1, area, rank, stops)

    def regular(axis: int) -> Tensor:
        def place(tap: Dim, stop: Dim) -> Dim:
            return window.positions(
                indexing.unflatten(stop, window.counts), indexing.unflatten(tap, window.taps)
            )[axis]

        return ops.formula(x.builder, (area, stops), place).astype(x.dtype)

    channel = ops.arange(x.builder, channels).reshape(offset_group, channels // offset_group, 1, 1)
    taps = [_taps(regular(axis) + offsets[..., axis, :]) for axis in range(rank)]
    samples = reduce(Tensor.__add__, _weighted(x, [_counting(x, batch, 0, 5), channel], taps))
    if mask:
        samples *= mask.reshape(batch, offset_group, 1, area, stops)
    depth = channels // group * area
    patches = samples.reshape(batch, group, depth, stops).transpose(0, 1, 3, 2)
    y = patches @ w.reshape(group, w.shape[0] // group, depth).transpose(0, 2, 1)
    y = y.transpose(0, 1, 3, 2).reshape(batch, w.shape[0], *window.counts)
    return y + along(bias, 1, x.rank) if bias else y


def _most(counts: Tensor) -> Dim:
    return ops.to_dims(ops.maximum(counts.astype(INT64).max(), 1), signed=False, hint=2)[0]


@operator("RoiAlign")
@widened
def roi_align(
    x: Tensor,
    rois: Tensor,
    images: Tensor,
    *,
    node: Node,
    coordinate_transformation_mode: str | None = None,
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1,
) -> Tensor:
    one_of("mode", mode, ("avg", "max"))
    mapping = coordinate_transformation_mode or ("half_pixel" if node.opset >= 16 else "output_half_pixel")
    shift = choose("coordinate_transformation_mode", mapping, {"half_pixel": 0.5, "output_half_pixel": 0.0})
    corners = ops.conform(rois, (images.size, 4), "the regions") * spatial_scale - shift
    # The samples are laid out as [region, channel, bin row, bin column, row in the bin, column in the bin].
    taps, used, counts = [], [], []
    for axis, (bins, extent) in enumerate(
        zip((output_height, output_width), shape_of(x, 4)[2:], strict=True)
    ):
        start, end = (along(corners[:, column - axis], 0, 6) for column in (1, 3))
        step = (end - start if shift else ops.maximum(end - start, 1)) / bins
        count = ops.constant(x.builder, sampling_ratio, x.dtype) if sampling_ratio > 0 else ops.ceil(step)
        own_bin, sample = (
            _counting(x, n, at + axis, 6).astype(x.dtype) for n, at in ((bins, 2), (_most(count), 4))
        )
        place = start + own_bin * step + (sample + 0.5) * step / count
        is_near = (place >= -1) & (place <= extent)
        taps.append(
            [
                (pixel, ops.where(is_near, weight, 0))
                for pixel, weight in _taps(ops.clip(place, 0, extent - 1))
            ]
        )
        used.append(sample < count)
        counts.append(ops.maximum(count, 0))
    terms = _weighted(x, [along(images, 0, 6), _counting(x, x.shape[1], 1, 6)], taps)
    is_used, count = used[0] & used[1], counts[0] * counts[1]
    if mode == "max":
        peak = ops.where(is_used, reduce(ops.maximum, terms), -math.inf).max((4, 5), keepdims=True)
        return ops.squeeze(ops.where(count > 0, peak, 0), (4, 5))
    total = ops.where(is_used, reduce(Tensor.__add__, terms), 0).sum((4, 5), keepdims=True)
    return ops.squeeze(total / ops.maximum(count, 1), (4, 5))


@operator("MaxRoiPool")
@widened
def max_roi_pool(x: Tensor, rois: Tensor, *, pooled_shape: Sequence[int], spatial_scale: float = 1) -> Tensor:
    scaled = rois[:, 1:] * spatial_scale
    corners = ops.trunc(scaled + ops.where(scaled < 0, -0.5, ops.constant(x.builder, 0.5, x.dtype)))
    taps, used = [], []  # laid out as in RoiAlign
    for axis, (bins, extent) in enumerate(zip(pooled_shape, shape_of(x, 4)[2:], strict=True)):
        start, end = (along(corners[:, column - axis], 0, 6) for column in (1, 3))
        step, own_bin = (
            ops.maximum(end - start + 1, 1) / bins,
            _counting(x, bins, 2 + axis, 6).astype(x.dtype),
        )
        first, last = (
            ops.clip(start + edge, 0, extent)
            for edge in (ops.floor(own_bin * step), ops.ceil((own_bin + 1) * step))
        )
        pixel = first + _counting(x, _most(last - first), 4 + axis, 6).astype(x.dtype)
        taps.append([(pixel, ops.constant(x.builder, 1, x.dtype))])
        used.append(pixel < last)
    [values] = _weighted(x, [along(rois[:, 0].astype(INT64), 0, 6), _counting(x, x.shape[1], 1, 6)], taps)
    peak = ops.where(used[0] & used[1], values, -math.inf).max((4, 5))
    return ops.where(peak > -math.inf, peak, 0)
