"""Models on which fast algorithms go wrong unless they are guarded. Each gives its input and its weights."""

from dataclasses import dataclass

import numpy as np

ROWS, DEPTH, COLUMNS = 96, 256, 288
PRODUCTS, CONVOLUTIONS = {}, {}


@dataclass(frozen=True)
class Layer:
    x: np.ndarray
    w: np.ndarray
    then: str = "y = Identity(p)"  # ONNX text from the product, p, to the output
    later_weights: np.ndarray | None = None  # v in that text


def product(make):
    """`make` changes an ordinary input and ordinary weights in place, or returns a layer of its own."""

    def case():
        rng = np.random.default_rng(1)
        x, w = rng.standard_normal((ROWS, DEPTH)), rng.standard_normal((DEPTH, COLUMNS)) / 16
        return make(rng, x, w) or Layer(x, w)

    PRODUCTS[make.__name__] = case
    return make


def convolution(make):
    """As `product`, for a 3x3 filter and for a long 1-D one. Channels are last in `x` and `w`."""

    def case(space, window):
        rng = np.random.default_rng(2)
        x, w = rng.standard_normal((*space, 64)), rng.standard_normal((*window, 64, 64)) / 24
        layer = make(rng, x, w) or Layer(x, w)
        return Layer(np.moveaxis(layer.x, -1, 0)[None], np.moveaxis(layer.w, (-1, -2), (0, 1)), layer.then)

    CONVOLUTIONS[f"{make.__name__}_2d"] = lambda: case((30, 29), (3, 3))
    CONVOLUTIONS[f"{make.__name__}_1d"] = lambda: case((901,), (7,))
    return make


def both(make):
    return product(convolution(make))


def decades(rng, count, span):
    return 10 ** rng.uniform(-span, span, count)


@both
def ordinary(rng, x, w):
    pass


@both
def features_of_many_scales(rng, x, w):
    x *= decades(rng, x.shape[-1], 6)


@both
def features_of_many_scales_that_the_weights_undo(rng, x, w):
    scales = decades(rng, x.shape[-1], 6)
    x *= scales
    w /= scales[:, None]


@both
def small_weights_on_small_features(rng, x, w):
    scales = decades(rng, x.shape[-1], 3)
    x *= scales
    w *= scales[:, None]


@both
def timestamp_with_small_weights(rng, x, w):
    x[..., 5] = 1.7e9 + 1000 * x[..., 5]
    w[..., 5, :] *= 1e-9


@both
def timestamp_that_some_columns_ignore(rng, x, w):
    x[..., 5] = 1.7e9 + 1000 * x[..., 5]
    w[..., 5, ::3] = 0


@both
def loud_features_that_some_columns_ignore(rng, x, w):
    loud = x.shape[-1] // 9
    x[..., :loud] *= 1e4
    w[..., :loud, ::3] = 0


@both
def loud_features_that_some_columns_barely_hear(rng, x, w):
    """Just inside the guards: over a quarter of the features are loud, and no weight counts as faint."""
    loud = x.shape[-1] * 3 // 10
    x[..., :loud] *= 1e3
    w[..., :loud, ::7] = np.sign(w[..., :loud, ::7]) * w.std() / 30


@both
def a_few_loud_features_over_a_murmur(rng, x, w):
    x[..., :4] *= 50
    w[..., :4, ::3] = 0


@both
def large_offset_that_the_weights_cancel(rng, x, w):
    x += 1000
    w -= w.mean(-2, keepdims=True)


@both
def twin_features_that_are_subtracted(rng, x, w):
    x[..., 1::2] = x[..., ::2] + 1e-3 * x[..., 1::2]
    w[..., 1::2, :] = -w[..., ::2, :]


@both
def columns_of_many_scales(rng, x, w):
    w *= decades(rng, w.shape[-1], 9)


@both
def rows_of_many_scales(rng, x, w):
    x *= decades(rng, (*x.shape[:-1], 1), 12)


@both
def one_hot_weights(rng, x, w):
    x *= decades(rng, x.shape[-1], 4)
    flat = w.reshape(-1, w.shape[-1])
    flat[:] = np.arange(len(flat))[:, None] == rng.integers(len(flat), size=flat.shape[1])


@both
def one_hot_inputs(rng, x, w):
    x[:] = np.arange(x.shape[-1]) == rng.integers(x.shape[-1], size=(*x.shape[:-1], 1))


@both
def sparse_weights(rng, x, w):
    x *= decades(rng, x.shape[-1], 4)
    w *= rng.random(w.shape) < 0.05


@both
def half_pruned_weights(rng, x, w):
    x *= decades(rng, x.shape[-1], 2)
    w *= rng.random(w.shape) < 0.6


@both
def block_diagonal_weights(rng, x, w):
    blocks = [np.arange(size) * 4 // size for size in w.shape[-2:]]
    x *= 1000.0 ** blocks[0]
    w *= blocks[0][:, None] == blocks[1]


@both
def two_blocks_of_weights(rng, x, w):
    """A small block and a large one, as where a table's few raw columns join its many embedded ones."""
    few = x.shape[-1] * 2 // 5
    x[..., :few] *= 1e4
    w[..., :few, 32:] = 0


@both
def heavy_tails(rng, x, w):
    x[:], w[:] = rng.standard_cauchy(x.shape), rng.standard_cauchy(w.shape)


@both
def all_positive(rng, x, w):
    x[:], w[:] = 5 + abs(x), 1 + abs(w)


@both
def zero_rows_and_columns(rng, x, w):
    x[3], x[10:22], w[..., 7], w[..., 9, :] = 0, 0, 0, 0


@both
def nan_and_infinity(rng, x, w):
    x[1, ..., 3], x[12, ..., 0], x[20, ..., -1], x[20, ..., 8] = np.nan, np.inf, -np.inf, np.inf
    w[..., 0, 5] = 0


@both
def nan_and_infinity_among_the_weights(rng, x, w):
    w[..., 3, 1], w[..., 8, 40] = np.nan, np.inf


@both
def near_overflow(rng, x, w):
    x *= 1e36


@both
def near_underflow(rng, x, w):
    x *= 1e-33


@both
def huge_weights_on_tiny_features(rng, x, w):
    x *= 1e-25
    w *= 1e25


@both
def sharp_softmax(rng, x, w):
    return Layer(x * 8, w, "y = Softmax<axis=1>(p)")


@both
def exponential(rng, x, w):
    return Layer(x * 10, w, "y = Exp(p)")


@convolution
def edge_filters_on_a_smooth_image(rng, x, w):
    window = tuple(range(w.ndim - 2))
    return Layer(100 + np.cumsum(x, 0) / 10, w - w.mean(window))


@convolution
def one_loud_pixel_on_the_border(rng, x, w):
    """Filters that only look ahead never read it, though it is in their patch."""
    x[(0,) * (x.ndim - 1)] *= 1e5
    w[: len(w) // 2 + 1, ..., ::2] = 0


@convolution
def loud_channel_that_only_the_border_has(rng, x, w):
    x[..., 0] = 1e4
    x[0, ..., 1] = 1e4
    w[..., 0, ::2] = 0
    w[: len(w) // 2 + 1, ..., 1, ::2] = 0


def tone(rng, length):
    time = np.arange(length) + rng.uniform(0, length, (ROWS, 1))
    return 1000 * np.sin(2 * np.pi * 20 * time / length) + rng.standard_normal(time.shape) / 10


def dft(length, bins):
    angles = 2 * np.pi * np.outer(np.arange(length), np.arange(1, bins + 1) - 0.01) / length
    return np.hanning(length + 2)[1:-1, None] ** 0.1 * np.hstack([np.cos(angles), np.sin(angles)])


def mel_filterbank(bins, bands):
    edges = (np.geomspace(1, 12, bands + 2) - 1) * (bins - 1) / 11
    edges += np.arange(bands + 2) * 1e-3
    rising = (np.arange(bins)[:, None] - edges[:-2]) / np.diff(edges)[:-1]
    falling = (edges[2:] - np.arange(bins)[:, None]) / np.diff(edges)[1:]
    return np.maximum(np.minimum(rising, falling), 0)


POWER = "re, im = Split<axis=1, num_outputs=2>(p) a = Mul(re, re) b = Mul(im, im) power = Add(a, b)"


@product
def mel_filters(rng, x, w):
    return Layer(x**2 * np.geomspace(1e6, 1e-6, DEPTH), mel_filterbank(DEPTH, COLUMNS))


@product
def partial_dft(rng, x, w):
    return Layer(tone(rng, DEPTH), dft(DEPTH, 112))


@product
def partial_dft_then_log(rng, x, w):
    return Layer(tone(rng, DEPTH), dft(DEPTH, 112), f"{POWER} y = Log(power)")


@product
def log_mel_spectrogram(rng, x, w):
    then = f"{POWER} mel = MatMul(power, v) y = Log(mel)"
    return Layer(tone(rng, DEPTH), dft(DEPTH, 112), then, mel_filterbank(112, 20))


@product
def deep_sum_of_activations(rng, x, w):
    return Layer(np.maximum(rng.standard_normal((ROWS, 4097)), 0), rng.standard_normal((4097, COLUMNS)))
