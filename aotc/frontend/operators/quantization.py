"""Quantization, and products of quantized tensors."""

from typing import Any

from aotc.frontend.arguments import dtype_of, is_zero, scalar
from aotc.frontend.operators.casts import converted
from aotc.frontend.operators.convolution import conv, sliding
from aotc.frontend.operators.indexing import along
from aotc.frontend.operators.padding import filled
from aotc.frontend.precision import real, saturated, wide
from aotc.frontend.registry import inline, operator
from aotc.ir import Tensor, dtypes, ops, simplify
from aotc.ir import symbolic as sym
from aotc.ir.dtypes import FLOAT32, INT32, UINT8
from aotc.ir.symbolic import Dim

inline("Pack", "Unpack")

_FEW_CHANNELS = 8


def spread(parameter: Tensor, x: Tensor, axis: int, block_size: int = 0) -> Tensor:
    """A scale or a zero point, for each element of `x`. There is one in all, one a slice or one a block."""
    if parameter.size == 1:
        return scalar(parameter)
    axis = ops.normalize_axis(axis, x.rank)
    if not block_size:
        return ops.broadcast_to(along(parameter, axis, x.rank), x.shape)
    blocks = ops.replaced(x.shape, axis, sym.ceildiv(x.shape[axis], block_size))
    parameter = ops.conform(parameter, blocks, "a blocked scale or zero point")
    return ops.view(parameter, x.shape, lambda *i: ops.replaced(i, axis, i[axis] // block_size))


def _in_use(zero_point: Tensor | None) -> Tensor | None:
    return None if zero_point is None or is_zero(zero_point) else zero_point


@operator("QuantizeLinear")
def quantize(
    x: Tensor,
    scale: Tensor,
    zero_point: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> Tensor:
    dtype = zero_point.dtype if zero_point else dtype_of(output_dtype) if output_dtype else UINT8
    usual = scale.dtype if dtypes.is_float(scale.dtype) and scale.dtype.itemsize > 1 else FLOAT32
    division = dtype_of(precision) if precision else usual
    y = wide(x.astype(division) / spread(scale.astype(division), x, axis, block_size))
    y = y if dtypes.is_float(dtype) else ops.rint(y)
    if zero_point := _in_use(zero_point):
        y += spread(zero_point, x, axis, block_size).astype(y.dtype)
    return (
        converted(y, dtype, saturate)
        if dtypes.is_float(dtype)
        else ops.clip(y, *dtypes.limits(dtype)).astype(dtype)
    )


@operator("DequantizeLinear")
def dequantize(
    x: Tensor,
    scale: Tensor,
    zero_point: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Tensor:
    y = x.astype(FLOAT32)
    if zero_point := _in_use(zero_point):
        y -= spread(zero_point, x, axis, block_size).astype(FLOAT32)
    y *= spread(scale, x, axis, block_size).astype(FLOAT32)
    return y.astype(dtype_of(output_dtype) if output_dtype else scale.dtype)


@operator("DynamicQuantizeLinear")
def quantize_dynamically(x: Tensor) -> list[Tensor]:
    low, high = ops.minimum(x.min(), 0), ops.maximum(x.max(), 0)
    scale = ops.where(low.equals(high), 1, (high - low) / 255)
    zero_point = saturated(-low / scale, UINT8)
    return [quantize(x, scale, zero_point), scale, zero_point]


def _centered(
    product: Tensor,
    depth: Dim,
    row_sums: Tensor,
    column_sums: Tensor,
    a_zero: Tensor | None,
    b_zero: Tensor | None,
) -> Tensor:
    """The sum of `(a - a_zero) * (b - b_zero)`, from that of `a * b`, whose operands stay 8 bits wide."""
    if b_zero := _in_use(b_zero):
        product -= row_sums * b_zero.astype(INT32)
        column_sums -= b_zero.astype(INT32) * depth
    if a_zero := _in_use(a_zero):
        product -= a_zero.astype(INT32) * column_sums
    return product


def _by_row(parameter: Tensor) -> Tensor:
    return (
        scalar(parameter) if parameter.size == 1 else parameter[:, None] if parameter.rank == 1 else parameter
    )


@operator("MatMulInteger")
def matmul_integer(
    a: Tensor, b: Tensor, a_zero: Tensor | None = None, b_zero: Tensor | None = None
) -> Tensor:
    if b.rank == 1:
        return ops.squeeze(matmul_integer(a, b[:, None], a_zero, b_zero), -1)
    if a.rank == 1:
        return ops.squeeze(matmul_integer(a[None], b, a_zero, b_zero), -2)
    sums = a.astype(INT32).sum(-1, keepdims=True), b.astype(INT32).sum(-2, keepdims=True)
    return _centered(a @ b, b.shape[-2], *sums, a_zero and _by_row(a_zero), b_zero)


def requantized(sums: Tensor, scale: Tensor, zero_point: Tensor) -> Tensor:
    y = ops.rint(sums.astype(FLOAT32) * scale) + scalar(zero_point).astype(FLOAT32)
    return ops.clip(y, *dtypes.limits(zero_point.dtype)).astype(zero_point.dtype)


@operator("QLinearMatMul")
def quantized_matmul(
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor,
    scale: Tensor,
    zero: Tensor,
) -> Tensor:
    a_scale, b_scale, scale = wide(_by_row(a_scale)), wide(b_scale), wide(scalar(scale))
    if dtypes.is_float(a.dtype):
        left, right = (real(a) - real(_by_row(a_zero))) * a_scale, (real(b) - real(b_zero)) * b_scale
        return quantize(left @ right, scale, zero)
    return requantized(matmul_integer(a, b, a_zero, b_zero), a_scale * b_scale / scale, zero)


def _conv_sums(
    x: Tensor, w: Tensor, x_zero: Tensor | None, w_zero: Tensor | None, *, group: int = 1, **placement: Any
) -> Tensor:
    """`x` has its channels first, and the result has them last."""
    window, rank = sliding(w, placement).window(x), x.rank - 2
    outputs, depth = w.shape[0] // group, w.shape[1]
    x = ops.conform(x, ops.replaced(x.shape, 1, group * depth), "the input")
    taps = sym.product(window.taps)
    if depth == 1 and group > 1 and isinstance(taps, int) and taps * 255 * 255 < 1 << 24:
        # Too thin for an integer product, and fp32 holds these sums exactly.
        x, w = (
            dequantize(v, ops.constant(x.builder, 1, FLOAT32), z, axis=0)
            for v, z in ((x, x_zero), (w, w_zero))
        )
        return ops.moveaxis(conv(x, w, group=group, **placement), 1, -1).astype(INT32)
    before, after = (
        [slide.before for slide in window.slides],
        [sym.maximum(s.reach, 0) for s in window.slides],
    )
    fill = scalar(x_zero) if x_zero else ops.constant(x.builder, 0, x.dtype)
    padded = filled(ops.moveaxis(x, 1, -1), [0, *before, 0], [0, *after, 0], fill)

    def source(batch: Dim, *i: Dim) -> list[Dim]:
        places = zip(window.positions(i[:rank], i[rank + 1 : -1]), before, strict=True)
        return [batch, *(place + pad for place, pad in places), i[rank] * depth + i[-1]]

    def operands(padded: Tensor, w: Tensor) -> tuple[Tensor, Tensor]:
        patches = ops.view(padded, [x.shape[0], *window.counts, group, *window.taps, w.shape[1]], source)
        filters = w.reshape(group, outputs, *w.shape[1:]).transpose(0, *range(3, rank + 3), 2, 1)
        return (ops.squeeze(patches, rank + 1), filters[0]) if group == 1 else (patches, filters)

    patches, filters = operands(padded, w)
    if group == 1 and isinstance(depth, int) and depth < _FEW_CHANNELS and window.taps[-1] != 1:
        # With the padding in memory and the channels in fours, each row of a window is one aligned run.
        none, spare = [0] * x.rank, -depth % 4
        whole = ops.apply(
            "copy", ops.pad(padded, none, ops.replaced(none, -1, spare), simplify.scalar(fill) or 0)
        )
        product = ops.contract(*operands(whole, ops.pad(w, none, ops.replaced(none, 1, spare))))
    else:
        product = ops.contract(patches, filters, [rank + 1] if group > 1 else [])
    sums = (
        patches.astype(INT32).sum(range(-rank - 1, 0))[..., None],
        filters.astype(INT32).sum(range(-rank - 2, -1)),
    )
    w_zero = w_zero and (scalar(w_zero) if w_zero.size == 1 else w_zero.reshape(*sums[1].shape))
    y = _centered(product, sym.product(w.shape[1:]), *sums, fill, w_zero)
    return y.reshape(x.shape[0], *window.counts, w.shape[0])


@operator("ConvInteger")
def conv_integer(
    x: Tensor, w: Tensor, x_zero: Tensor | None = None, w_zero: Tensor | None = None, **placement: Any
) -> Tensor:
    return ops.moveaxis(_conv_sums(x, w, x_zero, w_zero, **placement), -1, 1)


@operator("QLinearConv")
def quantized_conv(
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor,
    w: Tensor,
    w_scale: Tensor,
    w_zero: Tensor,
    scale: Tensor,
    zero: Tensor,
    bias: Tensor | None = None,
    **placement: Any,
) -> Tensor:
    sums = _conv_sums(x, w, x_zero, w_zero, **placement)
    y = requantized(sums + bias if bias else sums, scalar(x_scale) * w_scale / scalar(scale), zero)
    return ops.moveaxis(y, -1, 1)
