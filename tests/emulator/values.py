"""Inputs that reach the corners of each type, and an exact comparison."""

import numpy as np

INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
FLOATS = ["float16", "float32", "float64"]


def samples(dtype, shape, seed=0):
    """A mix of random bits, small numbers and the type's special values."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    bits = np.frombuffer(rng.bytes(int(np.prod(shape)) * dtype.itemsize), dtype).reshape(shape)
    if dtype.kind == "f":
        info = np.finfo(dtype)
        special = np.array(
            [0, 0.5, 1, 2 - info.eps, 2.5, np.inf, np.nan, info.max, info.tiny, info.smallest_subnormal],
            dtype,
        )
        special = np.concatenate([special, -special])
        bits = np.where(np.isnan(bits), dtype.type(np.nan), bits)  # no signalling ones
        small = (8 * rng.standard_normal(shape)).astype(dtype)
    else:
        info = np.iinfo(dtype)
        special = np.array([0, 1, 2, info.min, info.min + 1, info.max, info.max - 1, ~dtype.type(0)], dtype)
        small = bits >> rng.integers(0, info.bits, shape).astype(dtype)
    return np.choose(rng.choice(3, shape, p=[0.4, 0.4, 0.2]), [bits, small, rng.choice(special, shape)])


def assert_same(actual, expected, label, *inputs, signed_zeros=True):
    """Equal bit for bit, but for the payloads of NaNs."""
    expected = np.broadcast_to(np.asarray(expected).astype(actual.dtype), actual.shape)
    same = actual == expected
    if actual.dtype.kind == "f":
        same &= (np.signbit(actual) == np.signbit(expected)) | (not signed_zeros)
        same |= np.isnan(actual) & np.isnan(expected)
    at = np.argmin(same)
    operands = [x.flat[at] for x in inputs]
    assert same.all(), f"{label} of {operands} at {at}: {actual.flat[at]!r}, not {expected.flat[at]!r}"
