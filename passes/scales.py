"""Folds the per-channel scales and shifts that follow a product, as batch normalization leaves them."""

import numpy as np

from aotc.ir import Graph, Tensor, dtypes, evaluate, indexing, ops
from aotc.ir import primitives as prim
from aotc.ir import symbolic as sym
from aotc.ir.rewrite import rewrite


def fold_scales(graph: Graph) -> Graph:
    return rewrite(graph, _rule)


def _rule(graph: Graph, old: Tensor, y: Tensor) -> Tensor | None:
    if y.dtype not in (dtypes.FLOAT32, dtypes.FLOAT64) or not (step := _per_channel_step(y)):
        return None
    function, x, amount = step
    if not all(graph.used_once(operand) or channel_vector(operand) for operand in old.inputs):
        return None
    product, bias = x, None
    if (inner := _per_channel_step(x)) and inner[0] == "add":
        _, product, bias = inner
    if not isinstance(product.op, prim.MatMul | prim.Conv):
        return None
    if function == "add":
        return None if bias is None else product + (bias + amount)
    data, weights = product.inputs
    shared = bias is not None and not _only_use(graph, old)
    if shared or not isinstance(weights.op, prim.Constant) or not _is_moderate(amount):
        return None
    y.builder.origin = product.origin
    scaled = ops.emit(product.op, [data, weights * amount], y.dtype, y.shape)
    y.builder.origin = old.origin
    return scaled if bias is None else scaled + bias * amount


def _only_use(graph: Graph, node: Tensor) -> bool:
    """Whether the product two steps before `node` has no other user."""
    sums = [x for x in node.inputs if not channel_vector(x)]
    return all(graph.used_once(x) or channel_vector(x) for total in sums for x in total.inputs)


def _is_moderate(scale: Tensor) -> bool:
    """A scale that is tiny or huge could lose, in the weights, what the sum would have kept."""
    magnitude = np.abs(evaluate.constant_value(scale))
    return bool(np.all((magnitude == 0) | ((magnitude > 1e-12) & (magnitude < 1e12))))


def _per_channel_step(y: Tensor) -> tuple[str, Tensor, Tensor] | None:
    """`y` as "add" or "mul" of a tensor and a constant vector along the last axis."""
    if not isinstance(y.op, prim.Elementwise) or y.op.function not in ("add", "sub", "mul", "div"):
        return None
    x, other = y.inputs
    if y.op.function in ("add", "mul") and channel_vector(x):
        x, other = other, x
    if not (vector := channel_vector(other)):
        return None
    if y.op.function in ("add", "sub"):
        return "add", x, vector if y.op.function == "add" else -vector
    return "mul", x, vector if y.op.function == "mul" else 1 / vector


def channel_vector(x: Tensor) -> Tensor | None:
    """The constant vector that `x` spreads over all its axes but the last."""
    if not isinstance(x.op, prim.View) or not isinstance(x.inputs[0].op, prim.Constant) or x.rank == 0:
        return None
    if any(sym.depends(dim, axis) for dim in x.op.dims() for axis in x.axes[:-1]):
        return None
    vector = ops.view(x, x.shape[-1:], lambda channel: (*[0] * (x.rank - 1), channel))
    return vector if vector.is_constant and indexing.is_static(vector.shape) else None
