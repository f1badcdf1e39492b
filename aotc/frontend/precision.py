"""Keeps an operator's intermediate values wide, so that its result is rounded only once."""

from collections.abc import Callable
from functools import wraps
from typing import Any, cast

from aotc.frontend.registry import Definition
from aotc.ir import Tensor, dtypes, ops
from aotc.ir.dtypes import DType


def wide(x: Tensor) -> Tensor:
    """Floats narrower than fp32, as fp32."""
    return x.astype(dtypes.arithmetic(x.dtype)) if dtypes.is_float(x.dtype) else x


def real(x: Tensor) -> Tensor:
    """As `wide`, with integers as floats that hold them."""
    if dtypes.is_float(x.dtype):
        return wide(x)
    return x.astype(dtypes.FLOAT32 if x.dtype.itemsize < 4 else dtypes.FLOAT64)


def widened(define: Definition) -> Definition:
    """The operator gets its inputs `wide`. Its float results return to the type of its first input."""

    @wraps(define)
    def wrapper(first: Tensor, *inputs: Tensor | None, **attributes: Any) -> Any:
        def narrowed(y: Tensor) -> Tensor:
            return y.astype(first.dtype) if dtypes.is_float(y.dtype) else y

        results = define(wide(first), *(x and wide(x) for x in inputs), **attributes)
        return narrowed(results) if isinstance(results, Tensor) else list(map(narrowed, results))

    return cast(Definition, wrapper)


def saturated(x: Tensor, dtype: DType) -> Tensor:
    """The nearest finite value of another type. `x` is a float."""
    nearest: Callable[[Tensor], Tensor] = wide if dtypes.is_float(dtype) else ops.rint
    return ops.clip(nearest(wide(x)), *dtypes.limits(dtype)).astype(dtype)
