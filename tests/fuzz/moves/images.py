"""Convolutions, pooling and resizing, and the blocks that networks make of them."""

import numpy as np

from tests.fuzz.case import is_fixed
from tests.fuzz.draft import require
from tests.fuzz.moves import move, some_move
from tests.fuzz.moves.arithmetic import activation, quantize
from tests.fuzz.moves.products import coded_weights
from tests.fuzz.moves.views import each, pad


def channels_of(x):
    require(3 <= x.rank <= 5 and x.dtype.kind == "f" and is_fixed(x.shape[1]) and x.shape[1])
    require(all(min(each(n)) for n in x.shape[2:]))
    return x.shape[1]


def per_axis(d, x, *options):
    """Usually the same on each."""
    same = d.pick(*options)
    return [same if d.chance(0.85) else d.pick(*options) for _ in x.shape[2:]]


def window(d, x, taps):
    dilations = per_axis(d, x, 1, 1, 1, 1, 2, 3)
    spans = [(count - 1) * dilation for count, dilation in zip(taps, dilations, strict=True)]
    pads = [span // 2 for span in spans] + [span - span // 2 for span in spans]
    pads = pads if d.chance(0.7) else [d.between(0, span + 1) for span in spans * 2]
    for size, span, before, after in zip(x.shape[2:], spans, pads, pads[len(spans) :], strict=False):
        require(min(each(size)) + before + after > span)
    return {
        "kernel_shape": taps,
        "strides": per_axis(d, x, 1, 1, 1, 1, 2, 3),
        "dilations": dilations,
        "pads": pads,
    }


@move("image", 8)
def conv(d, x, how=None):
    channels, how = channels_of(x), how or d.pick("full", "full", "pointwise", "depthwise", "grouped")
    groups = {"depthwise": channels, "grouped": d.pick(*(n for n in (1, 2, 3, 4, 8) if channels % n == 0))}
    group = groups.get(how, 1)
    each_group = (
        d.pick(1, 1, 1, 1, 2) if how == "depthwise" else d.pick(1, 3, 8, 16, 24, 32, 40, channels, channels)
    )
    taps = (
        per_axis(d, x, 1)
        if how == "pointwise"
        else per_axis(d, x, 3, 3, 3, 3, 2, 5, 1, 7 if x.rank == 3 else 3)
    )
    outputs, depth = group * each_group, channels // group * np.prod(taps)
    shape, options = [outputs, channels // group, *taps], window(d, x, taps)
    if x.dtype == np.float32 and d.chance(0.08):
        x, w = quantize(d, x), d.op("DequantizeLinear", *coded_weights(d, shape, 0), axis=0)
    else:
        w = d.weights(shape, x.dtype, depth) if d.chance(0.95) else d.input(shape, x.dtype)
    y = d.op("Conv", x, w, d.weights([outputs], x.dtype) if d.chance(0.6) else None, group=group, **options)
    d.pool.append(y)
    return y


@move("image", 3)
def padded_first(d, x):
    """Zeros join the convolution's own padding. Other fills do not, nor zeros before a maximum."""
    channels_of(x)
    axes = list(range(d.pick(2, 2, 2, 1), x.rank))
    if d.chance(0.6):
        margins = d.integers(*(d.between(0, 2) for _ in axes * 2))
        y = d.op("Pad", x, margins, d.constant(d.pick(0, 1, -2), x.dtype), d.integers(*axes))
    else:
        y = pad(d, x, axes)
    return d.pick(conv, conv, pool)(d, y)


@move("image")
def transposed_conv(d, x):
    channels = channels_of(x)
    group, taps, strides = d.pick(1, 1, channels), per_axis(d, x, 2, 3, 4), per_axis(d, x, 1, 2, 2, 3)
    w = d.weights([channels, d.pick(1, 8, 17) if group == 1 else 1, *taps], x.dtype, channels // group)
    options = {
        "pads": [d.between(0, (count - 1) // 2) for count in taps * 2],
        "output_padding": [d.between(0, stride - 1) for stride in strides],
        "dilations": per_axis(d, x, 1, 1, 1, 2),
    }
    return d.op("ConvTranspose", x, w, group=group, strides=strides, **options)


@move("image", 3)
def pool(d, x):
    channels_of(x)
    options = window(d, x, per_axis(d, x, 2, 3, 3, 5)) | {"ceil_mode": d.pick(0, 0, 1)}
    # A window that lies wholly in the padding has no result.
    require(set(options["dilations"]) == {1} or all(min(each(n)) > 3 for n in x.shape[2:]))
    if d.chance(0.5):
        return d.op("MaxPool", x, **options)
    return d.op("AveragePool", x, count_include_pad=d.pick(0, 1), **options)


@move("image")
def resize(d, x):
    channels_of(x)
    scales = d.constant([1, 1, *per_axis(d, x, 2, 2, 2, 3, 0.5, 1.5)], np.float32)
    require(min(scales.arrays[0]) >= 1 or all(min(each(n)) > 3 for n in x.shape[2:]))
    if d.chance(0.5):
        return d.op(
            "Resize", x, None, scales, coordinate_transformation_mode="asymmetric", nearest_mode="floor"
        )
    return d.op("Resize", x, None, scales, mode="linear")


@move("image", 2)
def batch_norm(d, x):
    shape = [channels_of(x)]
    variance = d.constant(d.rng.uniform(0.2, 2, shape), x.dtype)
    return d.op("BatchNormalization", x, *(d.weights(shape, x.dtype) for _ in range(3)), variance)


@move("image")
def squeeze_and_excite(d, x):
    channels = channels_of(x)
    w = d.weights([channels, channels, *[1] * (x.rank - 2)], x.dtype, channels)
    return d.op("Mul", x, d.op("Sigmoid", d.op("Conv", d.op("GlobalAveragePool", x), w)))


@move("image", 2)
def inverted_residual(d, x):
    y = conv(d, activation(d, conv(d, activation(d, conv(d, x, "pointwise")), "depthwise")), "pointwise")
    return d.op("Add", x, y) if x.shape == y.shape else y


@move("image", 2)
def branches(d, x):
    channels_of(x)
    y = some_move(d, x, ["image"])
    other = d.pick(
        *(z for z in d.pool if (z.shape[:1], z.shape[2:], z.dtype) == (y.shape[:1], y.shape[2:], y.dtype))
    )
    return d.op("Concat", other, y, axis=1)


@move("image")
def channels_last(d, x):
    """A stretch as ConvNeXt has them."""
    channels_of(x)
    y = d.op("Transpose", x, perm=[0, *range(2, x.rank), 1])
    for _ in range(d.between(1, 3)):
        y = some_move(d, y, ["norm", "product", "epilogue"])
    require(y.rank == x.rank)
    return d.op("Transpose", y, perm=[0, x.rank - 1, *range(1, x.rank - 1)])


@move("image", 3)
def two_wide_convs(d, x):
    """A model's first product takes no fast algorithm. The second has the channels for Winograd's."""
    ones = [1] * (x.rank - 2)
    channels, outputs, taps = (
        d.pick(32, 40, 64),
        d.pick(32, 50, 64),
        per_axis(d, x, 3, 3, 3, 5 if x.rank == 3 else 3),
    )
    y = d.op("Conv", x, d.weights([channels, channels_of(x), *ones], x.dtype, x.shape[1]))
    w = d.weights([outputs, channels, *taps], x.dtype, channels * np.prod(taps))
    return d.op("Conv", activation(d, y), w, **window(d, y, taps) | {"strides": ones})
