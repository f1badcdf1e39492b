"""Keeps the sums of an fp16 model in fp32 until they are spread over a tensor again, as onnxruntime does.

A norm that is spelled out takes the mean of squares, which leaves fp16's range long before the values do.
"""

from aotc.ir import Graph, Tensor, ops
from aotc.ir import primitives as prim
from aotc.ir.dtypes import FLOAT16, FLOAT32
from aotc.ir.rewrite import rewrite

_CAST, _SUB, _MUL = map(prim.Elementwise, ("cast", "sub", "mul"))
_ARITHMETIC = tuple(map(prim.Elementwise, ("add", "sub", "mul", "div", "sqrt", "pow", "log", "max", "min")))


def widen_statistics(graph: Graph) -> Graph:
    if all(node.dtype != FLOAT16 for node in graph.walk()):
        return graph
    statistics = _statistics(graph)
    copies: dict[Tensor, Tensor] = {}
    unrounded: dict[Tensor, Tensor] = {}  # for an fp16 node of the old graph, its fp32 value in the new

    def widened(old: Tensor) -> Tensor | None:
        if old in statistics and _narrows_own_result(old):
            unrounded[old] = copies[old.inputs[0]]
        if unrounded.keys().isdisjoint(old.inputs):
            return None
        if isinstance(old.op, prim.View):
            unrounded[old] = ops.emit(old.op, [unrounded[old.inputs[0]]], FLOAT32, old.shape)
        elif old.op == _CAST and old.dtype == FLOAT32:
            return unrounded[old.inputs[0]]
        elif old.op in _ARITHMETIC:
            operands = [unrounded.get(x) or copies[x].astype(FLOAT32) for x in old.inputs]
            result = ops.emit(old.op, operands, FLOAT32, old.shape)
            # A deviation from the mean and its square may overflow too. Other whole tensors are rounded.
            is_square = old.op == _MUL and old.inputs[0] is old.inputs[1]
            if old in statistics or old.op == _SUB or is_square:
                unrounded[old] = result
            return result.astype(FLOAT16)
        return None

    def rule(graph: Graph, old: Tensor, y: Tensor) -> Tensor:
        copies[old] = widened(old) or y
        return copies[old]

    return rewrite(graph, rule)


def _statistics(graph: Graph) -> set[Tensor]:
    """Sums, and what is computed from them at their own size."""
    found = set()
    for node in graph.walk():
        is_sum = isinstance(node.op, prim.Reduce) and node.op.kind == "add"
        follows = any(x in found and x.size == node.size for x in node.inputs)
        if is_sum or (follows and isinstance(node.op, prim.Elementwise | prim.View)):
            found.add(node)
    return found


def _narrows_own_result(node: Tensor) -> bool:
    """Unlike a Cast of the model's, which must round."""
    is_narrowing = node.op == _CAST and (node.inputs[0].dtype, node.dtype) == (FLOAT32, FLOAT16)
    return is_narrowing and node.origin == node.inputs[0].origin
