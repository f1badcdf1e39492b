"""The elementwise functions, and what each means."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from aotc.ir import dtypes
from aotc.ir.dtypes import Array, DType


@dataclass(frozen=True)
class Function:
    compute: Callable[..., Any]
    cost: int = 1  # about how many instructions it takes
    gives_bool: bool = False


def _divide(a: Array, b: Array) -> Any:
    """Integers round towards zero, and a zero divisor gives 0."""
    return a / b if dtypes.is_float(a.dtype) else (a - np.fmod(a, b)) // b


def _power(a: Array, b: Array) -> Any:
    if dtypes.is_float(a.dtype):
        return np.power(a, b)
    return np.where(b >= 0, np.power(a, np.maximum(b, 0)), np.where(abs(a) == 1, np.power(a, b & 1), 0))


FUNCTIONS = {
    # These three take the type of their result from the node. "copy" is never simplified away, so it
    # keeps the views on its two sides apart.
    "cast": Function(np.asarray),
    "bitcast": Function(np.asarray),
    "copy": Function(np.asarray),
    "where": Function(np.where),
    "add": Function(np.add),
    "sub": Function(np.subtract),
    "mul": Function(np.multiply),
    "div": Function(_divide, 4),
    "rem": Function(np.fmod, 20),  # has the sign of the dividend
    "pow": Function(_power, 60),
    "max": Function(np.maximum),  # NaN wins, here and in "min"
    "min": Function(np.minimum),
    "neg": Function(np.negative),
    "abs": Function(np.abs),
    "lt": Function(np.less, gives_bool=True),
    "le": Function(np.less_equal, gives_bool=True),
    "eq": Function(np.equal, gives_bool=True),
    "and": Function(np.bitwise_and),
    "or": Function(np.bitwise_or),
    "xor": Function(np.bitwise_xor),
    "not": Function(np.invert),
    "shl": Function(np.left_shift),
    "shr": Function(np.right_shift),
    "floor": Function(np.floor),
    "ceil": Function(np.ceil),
    "trunc": Function(np.trunc),
    "round": Function(np.rint),
    "sqrt": Function(np.sqrt, 4),
    "exp": Function(np.exp, 14),
    "expm1": Function(np.expm1, 20),
    "log": Function(np.log, 20),
    "log1p": Function(np.log1p, 25),
    "tanh": Function(np.tanh, 20),
    "erf": Function(np.vectorize(math.erf, otypes=[np.float64]), 25),
    "sigmoid": Function(lambda x: np.exp(-np.logaddexp(0, -x.astype(np.float64))), 20),
    "sin": Function(np.sin, 40),
    "cos": Function(np.cos, 40),
    "tan": Function(np.tan, 50),
    "asin": Function(np.arcsin, 50),
    "acos": Function(np.arccos, 50),
    "atan": Function(np.arctan, 50),
}


def compute(function: str, operands: Sequence[Array], dtype: DType) -> Array:
    if function == "bitcast":
        return operands[0].view(dtype)
    widened = [x.astype(dtypes.arithmetic(x.dtype), copy=False) for x in operands]
    with np.errstate(all="ignore"):
        result = np.asarray(FUNCTIONS[function].compute(*widened))
        if dtypes.is_float(result.dtype) and dtypes.is_integer(dtype) and dtypes.bits(dtype) < 32:
            result = result.astype(np.int32)
        return result.astype(dtype, copy=False)


def identity(combiner: str, dtype: DType) -> Any:
    """What a reduction of nothing gives."""
    least, greatest = dtypes.extremes(dtype)
    return {"add": 0, "mul": 1, "max": least, "min": greatest}[combiner.removeprefix("arg")]
