"""Conversions between element types."""

import ml_dtypes
import numpy as np

from aotc.frontend.arguments import choose, dtype_of
from aotc.frontend.precision import real, saturated
from aotc.frontend.registry import operator
from aotc.ir import Tensor, dtypes, ops
from aotc.ir.dtypes import FLOAT32, UINT8, UINT32, DType

_POWER_OF_TWO = np.dtype(ml_dtypes.float8_e8m0fnu)


@operator("Cast")
def cast(x: Tensor, *, to: int, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return converted(x, dtype_of(to), saturate, round_mode)


@operator("CastLike")
def cast_like(x: Tensor, other: Tensor, *, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return converted(x, other.dtype, saturate, round_mode)


@operator("BitCast")
def bit_cast(x: Tensor, *, to: int) -> Tensor:
    return ops.bitcast(x, dtype_of(to))


def converted(x: Tensor, dtype: DType, saturate: int = 1, round_mode: str = "up") -> Tensor:
    if dtype == x.dtype:
        return x
    if dtype == _POWER_OF_TWO:
        return _power_of_two(x.astype(FLOAT32), saturate, round_mode)
    if saturate and dtypes.is_float(dtype) and dtype.itemsize == 1:
        return saturated(real(x), dtype)
    if dtypes.is_float(x.dtype) and dtypes.is_integer(dtype) and dtypes.bits(dtype) < 8:
        low, high = dtypes.limits(dtype)  # what is out of range is undefined, and 0 in ONNX's reference
        x = ops.where((x > low - 1) & (x < high + 1), x, 0)
    return x.astype(dtype)


def _power_of_two(x: Tensor, saturate: int, round_mode: str) -> Tensor:
    """The type is an fp32's exponent field alone, in which 0 is 2^-127 and 255 is NaN."""
    carry = choose("round_mode", round_mode, {"up": (1 << 23) - 1, "nearest": 1 << 22, "down": 0})
    x, least = abs(x), 2.0**-127
    exponent = ops.where(x <= least, 0, (ops.bitcast(x, UINT32) + carry) >> 23)
    if saturate:
        exponent = ops.where(x.equals(x), ops.minimum(exponent, 254), 255)
    else:
        exponent = ops.where((x >= least) & (x <= 2.0**127), exponent, 255)
    return ops.bitcast(exponent.astype(UINT8), _POWER_OF_TWO)
