"""Reductions and running totals."""

import math
from collections.abc import Callable
from typing import Literal

from aotc.frontend.arguments import Integers, ints
from aotc.frontend.precision import real, widened
from aotc.frontend.registry import inline, operator
from aotc.ir import Tensor, elementwise, ops
from aotc.ir import primitives as prim
from aotc.ir.dtypes import BOOL, UINT8

inline("LogCumSumExp", "NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss")

Axes = tuple[int, ...]
Reduction = Callable[[Tensor, Axes], Tensor]


def reduction(name: str) -> Callable[[Reduction], Reduction]:
    """Defines an operator by a function that keeps the reduced axes."""

    def register(compute: Reduction) -> Reduction:
        @operator(name)
        @widened
        def define(
            x: Tensor, axes: Integers | None = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0
        ) -> Tensor:
            listed = (
                [] if axes is None or (isinstance(axes, Tensor) and axes.size == 0) else ints(axes, "axes")
            )
            reduced = ops.normalize_axes(listed if listed or noop_with_empty_axes else None, x.rank)
            y = compute(x.astype(UINT8) if x.dtype == BOOL else x, reduced)
            return (y if keepdims else ops.squeeze(y, reduced)).astype(x.dtype)

        return compute

    return register


@reduction("ReduceSum")
def total(x: Tensor, axes: Axes) -> Tensor:
    return x.sum(axes, keepdims=True)


@reduction("ReduceProd")
def product(x: Tensor, axes: Axes) -> Tensor:
    return ops.reduce("mul", x, axes, keepdims=True)


@reduction("ReduceMax")
def greatest(x: Tensor, axes: Axes) -> Tensor:
    return x.max(axes, keepdims=True)


@reduction("ReduceMin")
def least(x: Tensor, axes: Axes) -> Tensor:
    return x.min(axes, keepdims=True)


@reduction("ReduceMean")
def mean(x: Tensor, axes: Axes) -> Tensor:
    return x.mean(axes, keepdims=True)


@reduction("ReduceL1")
def l1_norm(x: Tensor, axes: Axes) -> Tensor:
    return total(abs(x), axes)


@reduction("ReduceSumSquare")
def sum_of_squares(x: Tensor, axes: Axes) -> Tensor:
    return total(x * x, axes)


@reduction("ReduceL2")
def l2_norm(x: Tensor, axes: Axes) -> Tensor:
    return ops.sqrt(sum_of_squares(real(x), axes))


def lp_norm(x: Tensor, axes: Axes, p: int) -> Tensor:
    if p in (1, 2):
        return (l1_norm if p == 1 else l2_norm)(x, axes)
    return ops.apply("pow", total(ops.apply("pow", abs(x), p), axes), 1 / p)


@reduction("ReduceLogSum")
def log_sum(x: Tensor, axes: Axes) -> Tensor:
    return ops.log(total(real(x), axes))


@reduction("ReduceLogSumExp")
def log_sum_exp(x: Tensor, axes: Axes) -> Tensor:
    peak = greatest(x := real(x), axes)
    shift = ops.where(abs(peak) < math.inf, peak, 0)
    return log_sum(ops.exp(x - shift), axes) + shift


@operator("ArgMax")
def arg_max(x: Tensor, **attributes: int) -> Tensor:
    return _position("argmax", x, **attributes)


@operator("ArgMin")
def arg_min(x: Tensor, **attributes: int) -> Tensor:
    return _position("argmin", x, **attributes)


def _position(
    kind: Literal["argmax", "argmin"],
    x: Tensor,
    *,
    axis: int = 0,
    keepdims: int = 1,
    select_last_index: int = 0,
) -> Tensor:
    if select_last_index:
        return -ops.reduce(kind, ops.flip(x, axis), axis, bool(keepdims)) + (x.shape[axis] - 1)
    return ops.reduce(kind, x, axis, bool(keepdims))


@operator("CumSum")
def cumulative_sum(x: Tensor, axis: Tensor, **attributes: int) -> Tensor:
    return _running("add", x, axis, **attributes)


@operator("CumProd")
def cumulative_product(x: Tensor, axis: Tensor, **attributes: int) -> Tensor:
    return _running("mul", x, axis, **attributes)


def _running(
    combiner: prim.Combiner, x: Tensor, axis: Tensor, *, exclusive: int = 0, reverse: int = 0
) -> Tensor:
    [along] = ints(axis, "the axis")
    y = ops.flip(x, along) if reverse else x
    if exclusive:
        start = elementwise.identity(combiner, x.dtype)
        y = ops.padded_view(y, x.shape, lambda *i: ops.replaced(i, along, i[along] - 1), start)
    y = ops.scan(combiner, y, along)
    return ops.flip(y, along) if reverse else y
