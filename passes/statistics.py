"""Keeps a sum of squares in fp32 until it scales a tensor, as onnxruntime does in an fp16 model.

Where a norm is spelled out, that sum leaves fp16's range long before the values do.
"""

from collections import defaultdict
from collections.abc import Mapping

from aotc.ir import Graph, Tensor, ops
from aotc.ir import primitives as prim
from aotc.ir.dtypes import FLOAT16, FLOAT32
from aotc.ir.rewrite import rewrite

_CAST, _MUL, _MAX = map(prim.Elementwise, ("cast", "mul", "max"))
_ARITHMETIC = tuple(map(prim.Elementwise, ("add", "sub", "mul", "div", "sqrt", "pow")))


def widen_statistics(graph: Graph) -> Graph:
    if all(node.dtype != FLOAT16 for node in graph.walk()):
        return graph
    squared = {node: x for node in graph.walk() if (x := _squared_and_summed(node))}
    if not squared:
        return graph
    readers = _readers(graph)
    kept = {x for total in squared for x in _statistics(total, readers)}
    copies: dict[Tensor, Tensor] = {}
    unrounded: dict[Tensor, Tensor] = {}

    def wide(x: Tensor) -> Tensor:
        return unrounded.get(x) or copies[x].astype(FLOAT32)

    def rule(graph: Graph, old: Tensor, y: Tensor) -> Tensor:
        if old in squared or not kept.isdisjoint(old.inputs):
            operands = (
                [wide(squared[old]) * wide(squared[old])] if old in squared else list(map(wide, old.inputs))
            )
            y = operands[0] if old.op == _CAST else ops.emit(old.op, operands, FLOAT32, old.shape)
            if old in kept:
                unrounded[old] = y
        copies[old] = y.astype(old.dtype)
        return copies[old]

    return rewrite(graph, rule)


def _squared_and_summed(node: Tensor) -> Tensor | None:
    if not isinstance(node.op, prim.Reduce) or node.op.kind != "add" or node.dtype != FLOAT32:
        return None
    [x] = node.inputs
    while x.op == _CAST and x.inputs[0].dtype in (FLOAT16, FLOAT32):
        [x] = x.inputs
    return x.inputs[0] if x.op == _MUL and x.inputs[0] is x.inputs[1] else None


def _statistics(total: Tensor, readers: Mapping[Tensor, list[Tensor]]) -> set[Tensor]:
    """The sum and what follows from it at its size. Nothing if any reader would round what others do not."""
    found, pending = {total}, [total]
    while pending:
        for reader in readers[pending.pop()]:
            passes_it_on = isinstance(reader.op, prim.View) or reader.op in (_CAST, _MAX)
            if reader.dtype not in (FLOAT16, FLOAT32) or not (passes_it_on or reader.op in _ARITHMETIC):
                return set()
            if reader not in found and (passes_it_on or reader.size == total.size):
                found.add(reader)
                pending.append(reader)
    return found


def _readers(graph: Graph) -> Mapping[Tensor, list[Tensor]]:
    """A branch or a loop reads what its bodies give."""
    readers = defaultdict(list)
    for node in graph.walk():
        bodies = node.op.bodies if isinstance(node.op, prim.Control) else ()
        for x in (*node.inputs, *(y for body in bodies for y in body.outputs)):
            readers[x].append(node)
    return readers
