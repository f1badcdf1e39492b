"""Softmax and its relatives."""

from collections.abc import Callable

from aotc.frontend.operators.indexing import along
from aotc.frontend.operators.movement import flatten
from aotc.frontend.precision import widened
from aotc.frontend.registry import operator
from aotc.ir import Tensor, ops


@operator("Softmax", since=13)
@widened
def softmax(x: Tensor, *, axis: int = -1) -> Tensor:
    weights = ops.exp(x - x.max(axis, keepdims=True))
    return weights * (1 / weights.sum(axis, keepdims=True))


@operator("LogSoftmax", since=13)
@widened
def log_softmax(x: Tensor, *, axis: int = -1) -> Tensor:
    shifted = x - x.max(axis, keepdims=True)
    return shifted - ops.log(ops.exp(shifted).sum(axis, keepdims=True))


@operator("Hardmax", since=13)
def hardmax(x: Tensor, *, axis: int = -1) -> Tensor:
    best = ops.reduce("argmax", x, axis, keepdims=True)
    return best.equals(along(ops.arange(x.builder, x.shape[axis]), axis, x.rank)).astype(x.dtype)


def _define_old(name: str, along_one_axis: Callable[[Tensor], Tensor]) -> None:
    @operator(name)
    def over_all_axes_from(x: Tensor, *, axis: int = 1) -> Tensor:
        if ops.normalize_axis(axis, x.rank) == x.rank - 1:
            return along_one_axis(x)
        return along_one_axis(flatten(x, axis=axis)).reshape(*x.shape)


_define_old("Softmax", softmax)
_define_old("LogSoftmax", log_softmax)
_define_old("Hardmax", hardmax)
