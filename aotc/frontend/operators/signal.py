"""Fourier transforms and filter banks. A complex tensor has a last axis of size 2."""

import math

from aotc.frontend.arguments import dim, dtype_of, ints, one_of, scalar, shape_of, size
from aotc.frontend.precision import widened
from aotc.frontend.registry import inline, operator
from aotc.ir import Builder, Tensor, ops, shapes
from aotc.ir import symbolic as sym
from aotc.ir.dtypes import FLOAT64, DType
from aotc.ir.symbolic import Dim

inline("BlackmanWindow", "HammingWindow", "HannWindow")

_LONGEST_DIRECT = 512  # a longer transform is split into two shorter ones, if its length allows


def _rotations(builder: Builder, rows: Dim, columns: Dim, length: Dim, sign: int, dtype: DType) -> Tensor:
    """`exp(sign * 2j * pi * row * column / length)` as real matrices: `[row, part in, column, part out]`."""
    # A sine of quarter turns that are folded into one quadrant is exactly 0 or 1 where it should be.
    quarters = ops.arange(builder, 4 * length)
    folded = abs(ops.apply("rem", quarters + 3 * length, 4 * length) - 2 * length) - length
    precise = FLOAT64 if isinstance(length, int) else dtype
    sines = ops.sin(folded.astype(precise) * (math.pi / 2) / length).astype(dtype)

    def turn(row: Dim, taken: Dim, column: Dim, given: Dim) -> list[Dim]:
        return [sym.mod(4 * sign * row * column + (1 + taken - given) * length, 4 * length)]

    return ops.view(sines, (rows, 2, columns, 2), turn)


def _transform(x: Tensor, bins: Dim, sign: int) -> Tensor:
    """The first bins of the transform of `x[..., sample, part]`, which may have no imaginary part."""
    *lead, length, parts = x.shape
    if isinstance(length, int) and length > _LONGEST_DIRECT:
        short = next(n for n in range(math.isqrt(length), 0, -1) if length % n == 0)
        if short > 1:  # one step of Cooley and Tukey's
            long = length // short
            inner = _transform(ops.moveaxis(x.reshape(*lead, long, short, parts), -2, -3), long, sign)
            twiddles = _rotations(x.builder, short, long, length, sign, x.dtype)
            inner = inner[..., :1] * twiddles[:, 0] + inner[..., 1:] * twiddles[:, 1]
            outer = _transform(ops.moveaxis(inner, -2, -3), short, sign)
            return ops.moveaxis(outer, -2, -3).reshape(*lead, length, 2)[..., :bins, :]
    matrix = _rotations(x.builder, length, bins, length, sign, x.dtype)[:, :parts]
    return (x.reshape(*lead, length * parts) @ matrix.reshape(length * parts, bins * 2)).reshape(
        *lead, bins, 2
    )


def _resized(x: Tensor, length: Dim) -> Tensor:
    return ops.padded_view(x, ops.replaced(x.shape, -2, length), lambda *i: i)


@operator("DFT", since=20)
@widened
def dft(
    x: Tensor, length: Tensor | None = None, axis: Tensor | int = -2, *, inverse: int = 0, onesided: int = 0
) -> Tensor:
    one_of("the last axis's size", x.shape[-1], (1, 2))
    [along] = ints(axis, "the axis")
    x = ops.moveaxis(x, along, -2)
    count = size(length) if length else 2 * (x.shape[-2] - 1) if inverse and onesided else x.shape[-2]
    if not inverse:
        y = _transform(_resized(x, count), count // 2 + 1 if onesided else count, -1)
    elif onesided:  # each bin but the first and the middle one also stands for its conjugate
        shares = ops.formula(
            x.builder, (count // 2 + 1, 1), lambda k, _: 2 - sym.equal(k, 0) - sym.equal(2 * k, count)
        )
        y = (
            _transform(_resized(_resized(x, count // 2 + 1) * shares.astype(x.dtype), count), count, 1)[
                ..., :1
            ]
            / count
        )
    else:
        y = _transform(_resized(x, count), count, 1) / count
    return ops.moveaxis(y, -2, along)


@operator("DFT")
def dft_along_attribute(
    x: Tensor, length: Tensor | None = None, *, axis: int = 1, **attributes: int
) -> Tensor:
    return dft(x, length, axis=axis, **attributes)


@operator("STFT")
@widened
def stft(
    x: Tensor, step: Tensor, window: Tensor | None = None, length: Tensor | None = None, *, onesided: int = 1
) -> Tensor:
    x = x[..., None] if x.rank == 2 else x
    batch, samples, parts = shape_of(x, 3)
    hop, span = dim(step), window.size if window else size(length) if length else samples
    shapes.require(x.builder, sym.at_least(hop, 1), "the step must be positive")
    count = shapes.checked_size(x.builder, (samples - span) // hop + 1)
    frames = ops.view(x, (batch, count, span, parts), lambda b, frame, i, part: (b, frame * hop + i, part))
    return dft(frames * window[:, None] if window else frames, onesided=onesided)


@operator("MelWeightMatrix")
def mel_weight_matrix(
    bands: Tensor,
    dft_length: Tensor,
    sample_rate: Tensor,
    low: Tensor,
    high: Tensor,
    *,
    output_datatype: int = 1,
) -> Tensor:
    builder, count, length = bands.builder, size(bands), size(dft_length)
    first, last = (ops.log1p(scalar(hertz).astype(FLOAT64) / 700) for hertz in (low, high))
    mels = first + ops.arange(builder, count + 2).astype(FLOAT64) * ((last - first) / (count + 2))
    edges = ops.floor(700 * ops.expm1(mels) * (length + 1) / scalar(sample_rate).astype(FLOAT64))
    left, center, right = (ops.narrow(edges, 0, start, count) for start in range(3))
    bins = ops.arange(builder, length // 2 + 1).astype(FLOAT64)[:, None]
    slope = ops.where(bins < center, (bins - left) / (center - left), (right - bins) / (right - center))
    weights = ops.where(bins.equals(center), 1, ops.where((bins > left) & (bins < right), slope, 0))
    return weights.astype(dtype_of(output_datatype))
