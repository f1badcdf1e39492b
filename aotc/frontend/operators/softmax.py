"""Softmax and its relatives."""

from collections.abc import Callable

from aotc.frontend.operators.indexing import along
from aotc.frontend.operators.movement import flatten
from aotc.frontend.precision import wide, widened
from aotc.frontend.registry import operator
from aotc.ir import Tensor, dtypes, ops
from aotc.ir import primitives as prim


@operator("Softmax", since=13)
@widened
def softmax(x: Tensor, *, axis: int = -1) -> Tensor:
    weights = ops.exp(x - x.max(axis, keepdims=True))
    return weights * (1 / weights.sum(axis, keepdims=True))


@operator("LogSoftmax", since=13)
@widened
def log_softmax(x: Tensor, *, axis: int = -1) -> Tensor:
    shifted = x - x.max(axis, keepdims=True)
    return shifted - _log_of_total(shifted, axis)


@operator("Log")
def log(x: Tensor) -> Tensor:
    """Here because it may end a LogSoftmax that is spelled out, which deserves the same accuracy."""
    total = _uncast(x)
    if isinstance(total.op, prim.Reduce) and total.op.kind == "add":
        terms = _uncast(total.inputs[0])
        if terms.op == prim.Elementwise("exp"):
            return _log_of_total(wide(terms.inputs[0]), total.op.axes).astype(x.dtype)
    return ops.log(x)


def _uncast(x: Tensor) -> Tensor:
    is_rounding = x.op == prim.Elementwise("cast") and dtypes.is_float(x.inputs[0].dtype)
    return x.inputs[0] if is_rounding else x


def _log_of_total(x: Tensor, axes: ops.Axes) -> Tensor:
    """`log(sum(exp(x)))`. Terms that are 1 are summed apart, as they would swallow the small ones."""
    ones = x.equals(0).astype(x.dtype).sum(axes, keepdims=True)
    others = ops.where(x.equals(0), 0, ops.exp(x)).sum(axes, keepdims=True)
    return ops.where(ones > 0, ops.log1p(ones - 1 + others), ops.log(others))


@operator("Hardmax", since=13)
def hardmax(x: Tensor, *, axis: int = -1) -> Tensor:
    best = ops.reduce("argmax", x, axis, keepdims=True)
    return best.equals(along(ops.arange(x.builder, x.shape[axis]), axis, x.rank)).astype(x.dtype)


def over_axes_from(along_last_axis: Callable[[Tensor], Tensor], x: Tensor, axis: int) -> Tensor:
    """What `axis` meant before opset 13."""
    if ops.normalize_axis(axis, x.rank) == x.rank - 1:
        return along_last_axis(x)
    return along_last_axis(flatten(x, axis=axis)).reshape(*x.shape)


def _define_old(name: str, along_last_axis: Callable[[Tensor], Tensor]) -> None:
    operator(name)(lambda x, *, axis=1: over_axes_from(along_last_axis, x, axis))


_define_old("Softmax", softmax)
_define_old("LogSoftmax", log_softmax)
_define_old("Hardmax", hardmax)
