"""Reductions, and the operators built on them."""

from aotc.frontend.arguments import Integers, ints
from aotc.frontend.registry import operator
from aotc.ir import Tensor, ops


@operator("ReduceMean")
def reduce_mean(x: Tensor, axes: Integers | None = None, *, keepdims: int = 1) -> Tensor:
    return x.mean(None if axes is None else ints(axes, "axes"), bool(keepdims))


@operator("Softmax")
def softmax(x: Tensor, *, axis: int = -1) -> Tensor:
    weights = ops.exp(x - x.max(axis, keepdims=True))
    return weights * (1 / weights.sum(axis, keepdims=True))
