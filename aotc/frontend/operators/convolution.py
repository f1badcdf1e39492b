"""Convolutions, and the operators that undo their windows."""

from collections.abc import Sequence
from typing import Any

from aotc.frontend.arguments import shape_of, sizes
from aotc.frontend.registry import inline, operator
from aotc.frontend.windows import Slide, Sliding
from aotc.ir import Tensor, indexing, ops, shapes
from aotc.ir import primitives as prim
from aotc.ir import symbolic as sym
from aotc.ir.symbolic import Dim

inline("CausalConvWithState")


def sliding(w: Tensor, placement: dict[str, Any]) -> Sliding:
    """The weights say what `kernel_shape` would."""
    return Sliding(
        w.shape[2:], **{name: value for name, value in placement.items() if name != "kernel_shape"}
    )


def _convolved(x: Tensor, w: Tensor, slides: Sequence[Slide], groups: int) -> Tensor:
    """`x` has its channels first; `w` and the result have them last."""
    strides, dilations, pads = zip(*((s.stride, s.dilation, s.before) for s in slides), strict=True)
    op = prim.Conv(strides, dilations, pads, groups)
    return ops.conv(ops.moveaxis(x, 1, -1), w, op, [slide.reach for slide in slides])


@operator("Conv")
def conv(x: Tensor, w: Tensor, bias: Tensor | None = None, *, group: int = 1, **placement: Any) -> Tensor:
    window = sliding(w, placement).window(x)
    for count in window.counts:  # as in onnxruntime; knowing this rules out many broadcasts
        if not isinstance(count, int):
            shapes.require(x.builder, sym.at_least(count, 1), "the input is smaller than the window")
    y = _convolved(x, w.transpose(*range(2, w.rank), 1, 0), window.slides, group)
    return ops.moveaxis(y if bias is None else y + ops.conform(bias, y.shape[-1:], "the bias"), -1, 1)


@operator("ConvTranspose")
def conv_transpose(
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    *,
    group: int = 1,
    output_padding: Sequence[int] = (),
    output_shape: Sequence[int] = (),
    **placement: Any,
) -> Tensor:
    """Outputs that lie a stride apart use the same taps: each such phase is a plain convolution."""
    rank = x.rank - 2
    forward = _forward_slides(x, sliding(w, placement), output_padding or [0] * rank, output_shape[-rank:])
    strides, slides, crops = [slide.stride for slide in forward], [], []
    for slide in forward:
        taps = sym.ceildiv(slide.span, slide.stride)
        skipped = sym.minimum(slide.before // slide.stride, taps - 1)
        crops.append(slide.before - skipped * slide.stride)
        count = sym.ceildiv(crops[-1] + slide.size, slide.stride)
        slides.append(Slide(slide.count, taps, 1, 1, taps - 1 - skipped, 0, count))
    w = w.reshape(group, w.shape[0] // group, *w.shape[1:])
    inputs, outputs = w.shape[1:3]

    def distances(*i: Dim) -> list[Dim]:
        phases = zip(slides, strides, i[:rank], i[rank + 2 : -1], strict=True)
        return [(slide.taps - 1 - tap) * stride + phase for slide, stride, tap, phase in phases]

    by_phase = ops.view(
        w,
        [*(slide.taps for slide in slides), inputs, group, *strides, outputs],
        lambda *i: (
            i[rank + 1],
            i[rank],
            i[-1],
            *(d // s.dilation for d, s in zip(distances(*i), forward, strict=True)),
        ),
        lambda *i: sym.product(
            sym.less(d, s.span) * sym.equal(d % s.dilation, 0)
            for d, s in zip(distances(*i), forward, strict=True)
        ),
    )
    channels = by_phase.shape[rank + 1 :]
    y = _convolved(x, by_phase.reshape(*by_phase.shape[: rank + 1], sym.product(channels)), slides, group)
    if bias is not None:
        y += ops.broadcast_to(bias.reshape(group, *[1] * rank, outputs), channels).reshape(y.shape[-1])

    def depth_to_space(batch: Dim, channel: Dim, *place: Dim) -> list[Dim]:
        places = [
            (position + crop, stride) for position, crop, stride in zip(place, crops, strides, strict=True)
        ]
        own_group, output = indexing.unflatten(channel, (group, outputs))
        depth = indexing.flatten([own_group, *(p % stride for p, stride in places), output], channels)
        return [batch, *(p // stride for p, stride in places), depth]

    return ops.view(y, [x.shape[0], group * outputs, *(slide.size for slide in forward)], depth_to_space)


def _forward_slides(
    x: Tensor, placement: Sliding, extras: Sequence[int], wanted: Sequence[int]
) -> list[Slide]:
    """The window of the convolution that would take a ConvTranspose's result back to the shape of `x`."""
    slides = []
    for axis, (taps, stride, dilation, first, last) in enumerate(placement.axes(x.rank - 2)):
        count = x.shape[axis + 2]
        whole = (count - 1) * stride + (taps - 1) * dilation + 1 + extras[axis]
        before: Dim = first
        size = whole - first - last
        if wanted or placement.auto_pad.startswith("SAME"):
            size = wanted[axis] if wanted else count * stride
            before = (sym.maximum(whole - size, 0) + int(placement.auto_pad != "SAME_UPPER")) // 2
        slides.append(
            Slide(shapes.checked_size(x.builder, size), taps, stride, dilation, before, last, count)
        )
    return slides


@operator("Col2Im")
def columns_to_image(x: Tensor, image_shape: Tensor, block_shape: Tensor, **placement: Any) -> Tensor:
    batch, rows, _ = shape_of(x, 3)
    space = tuple(sizes(image_shape))
    window, rank = Sliding(sizes(block_shape), **placement).window(x, space), len(space)
    patches = x.reshape(batch, rows // sym.product(window.taps), *window.taps, *window.counts)
    before = [slide.before for slide in window.slides]
    padded = [slide.before + slide.size + slide.after for slide in window.slides]

    def place(*i: Dim) -> list[Dim]:
        positions = window.positions(i[2 + rank :], i[2 : 2 + rank])
        return [*i[:2], *(position + pad for position, pad in zip(positions, before, strict=True))]

    image = ops.scatter(ops.full(x.builder, [*patches.shape[:2], *padded], 0, x.dtype), patches, place, "add")
    return ops.pad(
        image, [0, 0, *(-pad for pad in before)], [0, 0, *(-slide.after for slide in window.slides)]
    )
