"""Rarer operators and attributes. ONNX's own cases try them at fixed sizes only."""

import numpy as np
from onnx import numpy_helper

from tests.fuzz.draft import require
from tests.fuzz.moves import move
from tests.fuzz.moves.arithmetic import cast, number, partner
from tests.fuzz.moves.images import channels_of, per_axis
from tests.fuzz.moves.views import each, indices


def is_never_empty(x):
    return all(array.size for array in x.arrays)


@move("rare", 3)
def any_resize(d, x):
    require(x.rank == 4 and x.dtype == np.float32 and is_never_empty(x))
    options = {
        "mode": d.pick("nearest", "nearest", "linear", "cubic"),
        "coordinate_transformation_mode": d.pick(
            "half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"
        ),
        "nearest_mode": d.pick("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
    }
    if d.chance(0.5):
        return d.op(
            "Resize", x, None, d.constant([1, 1, *per_axis(d, x, 2, 1.5, 4, 1)], np.float32), **options
        )
    return d.op("Resize", x, None, None, d.sizes(*x.shape[:2], *per_axis(d, x, 1, 7, *x.shape)), **options)


@move("rare", 3)
def padded_by_name(d, x):
    channels, taps = channels_of(x), per_axis(d, x, 2, 3, 4)
    options = {"auto_pad": d.pick("SAME_UPPER", "SAME_LOWER"), "strides": per_axis(d, x, 1, 2, 2)}
    kind = d.pick("Conv", "Conv", "ConvTranspose", "MaxPool", "AveragePool", "LpPool")
    weights = [d.weights([channels, channels, *taps], x.dtype, channels)] if "Conv" in kind else []
    return d.op(kind, x, *weights, kernel_shape=taps, **options)


@move("rare")
def pool_with_indices(d, x):
    channels_of(x)
    options = {
        "kernel_shape": per_axis(d, x, 3),
        "strides": per_axis(d, x, 1, 2),
        "pads": [1, 1] * (x.rank - 2),
    }
    return d.ops(2, "MaxPool", x, storage_order=d.pick(0, 1), **options)[1]


@move("rare", 2)
def by_coordinates(d, x):
    require(x.rank and is_never_empty(x))
    depth, count = d.between(1, min(x.rank, 2)), d.pick(1, 4, d.open_size(1, 2, 5))
    places = d.op("Concat", *(cast(d, indices(d, [count, 1], n), "i8") for n in x.shape[:depth]), axis=1)
    if d.chance(0.5):
        return d.op("GatherND", x, places)
    return d.op("ScatterND", x, places, d.operand([count, *x.shape[depth:]], x.dtype), reduction="add")


@move("rare")
def one_hot(d, x):
    require(x.rank)
    hot = d.op("OneHot", indices(d, x.shape[:-1], x.shape[-1]), d.size(x.shape[-1]), d.constant([0, 2], "f4"))
    return d.op("Add", x, cast(d, hot, x.dtype))


@move("rare", 2)
def made_from_the_shape(d, x):
    if x.rank == 2 and d.chance(0.5):
        return d.op("Add", x, d.op("EyeLike", x, k=d.between(-2, 2)))
    if x.rank and d.chance(0.5):
        step = d.constant(d.pick(-1, -2, 3), np.int64)
        ends = [d.size(d.pick(*x.shape)), d.constant(d.pick(-1, 0, 4), np.int64)][:: d.pick(1, -1)]
        return d.op("Mul", d.op("Unsqueeze", x, d.integers(-1)), cast(d, d.op("Range", *ends, step), x.dtype))
    fill = numpy_helper.from_array(number(d, x).arrays[0].reshape(1))
    return d.op("Concat", d.op("ConstantOfShape", d.op("Shape", x), value=fill), x, axis=d.axis(x))


@move("rare", 2)
def other_norms(d, x):
    require(x.dtype == np.float32 and is_never_empty(x))
    kind, options = d.pick(
        ("LpNormalization", {"axis": d.axis(x), "p": d.pick(1, 2)}),
        ("Hardmax", {"axis": d.axis(x)}),
        ("LRN", {"size": d.pick(3, 5), "alpha": 0.1}),
        ("GlobalMaxPool", {}),
        ("GlobalLpPool", {}),
    )
    return d.op(kind, x, **options)


@move("rare", 2)
def other_arithmetic(d, x):
    if x.dtype.kind == "u":
        return d.op("BitShift", x, d.constant(d.between(0, 7), x.dtype), direction=d.pick("LEFT", "RIGHT"))
    if d.chance(0.5):
        return d.op(d.pick("Sum", "Mean", "Max", "Min"), x, partner(d, x), partner(d, x))
    if d.chance(0.5):
        return d.op("PRelu", x, d.operand(x.shape[-1:], x.dtype))
    return d.op(
        d.pick("Celu", "Shrink", "ThresholdedRelu", "Sinh", "Cosh", "Asinh", "Atanh", "Asin", "Tan"), x
    )


@move("rare")
def reverse_sequences(d, x):
    require(x.rank > 1 and is_never_empty(x))
    lengths = d.input(
        x.shape[:1], np.int64, lambda sizes, k: d.rng.integers(each(x.shape[1])[k], size=sizes) + 1
    )
    return d.op("ReverseSequence", x, lengths, batch_axis=0, time_axis=1)


@move("rare")
def sample_a_grid(d, x):
    require(x.rank == 4 and is_never_empty(x))
    grid = d.input(
        [x.shape[0], 3, d.open_size(1, 4), 2], x.dtype, lambda sizes, _: d.rng.uniform(-1.5, 1.5, sizes)
    )
    options = {"mode": d.pick("linear", "nearest"), "padding_mode": d.pick("zeros", "border", "reflection")}
    return d.op("GridSample", x, grid, align_corners=d.pick(0, 1), **options)


@move("rare")
def crop_or_pad(d, x):
    axes = d.axes(x)[:2]
    return d.op("CenterCropPad", x, d.sizes(*(d.pick(1, 4, 9, *x.shape) for _ in axes)), axes=axes)
