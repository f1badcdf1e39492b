"""Finds sizes and integer ranges at which a model runs, for made-up inputs and for cost models."""

from collections.abc import Sequence

from aotc.ir import Graph, Tensor, dtypes, indexing
from aotc.ir import primitives as prim
from aotc.ir import symbolic as sym
from aotc.ir.symbolic import Atom
from aotc.signature import Example

_CANDIDATES = (256, 128, 64, 32, 16, 8, 4, 3, 2, 1, 224, 320, 384, 512, 576, 640, 768, 1024, 3000, 16000)


def accepted_sizes(graph: Graph, groups: Sequence[Sequence[Atom]]) -> dict[Atom, int]:
    """Values for the inputs' sizes that pass as many guards as can be found. A group's sizes change together."""
    sizes = {symbol: symbol.hint for group in groups for symbol in group}
    conditions = [
        n.op.condition for n in graph.nodes if isinstance(n.op, prim.Guard) and n.symbols <= sizes.keys()
    ]

    def failures(values: dict[Atom, int]) -> int:
        return sum(not sym.evaluate(condition, values.__getitem__) for condition in conditions)

    while failing := failures(sizes):
        alike = [
            [symbol for symbol in sizes if sizes[symbol] == size] for size in dict.fromkeys(sizes.values())
        ]
        trials = [sizes | dict.fromkeys(group, size) for group in (*groups, *alike) for size in _CANDIDATES]
        best = min(trials, key=failures, default=sizes)
        if failures(best) >= failing:
            break
        sizes = best
    return sizes


def example(graph: Graph, x: Tensor) -> Example:
    """An integer input that indexes tables ranges over the shortest; any other is 0 or 1, as masks are."""
    extents = []
    for node in graph.walk() if dtypes.is_integer(x.dtype) else ():
        if isinstance(node.op, prim.Gather):
            indexed = [n for n, item in zip(node.inputs[0].shape, node.op.index, strict=True) if item is None]
            extents += [
                sym.estimate(n) for n, p in zip(indexed, node.inputs[1:], strict=True) if _is_moved(p, x)
            ]
    high = min(min(extents) - 1, dtypes.limits(x.dtype)[1]) if extents else 1
    return Example(indexing.typical(x.shape), 0, max(high, 0))


def _is_moved(y: Tensor, x: Tensor) -> bool:
    while isinstance(y.op, prim.View) or y.op == prim.Elementwise("cast"):
        y = y.inputs[0]
    return y is x
