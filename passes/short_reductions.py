"""Spells out reductions over a small window, as in pooling, so that they fuse like any expression."""

from functools import reduce

import numpy as np

from aotc.ir import Graph, Tensor, dtypes, indexing, ops
from aotc.ir import primitives as prim
from aotc.ir import symbolic as sym
from aotc.ir.rewrite import rewrite

_MOST_TERMS = 9


def unroll_short_reductions(graph: Graph) -> Graph:
    return rewrite(graph, _rule)


def _rule(graph: Graph, old: Tensor, y: Tensor) -> Tensor | None:
    if (
        not isinstance(y.op, prim.Reduce)
        or y.op.kind.startswith("arg")
        or y.dtype != dtypes.arithmetic(y.dtype)
    ):
        return None
    [x], kind, axes = y.inputs, y.op.kind, y.op.axes
    window = [x.shape[axis] for axis in axes]
    is_short = indexing.is_static(window) and 1 < sym.estimate(sym.product(window)) <= _MOST_TERMS
    if not is_short or not isinstance(x.op, prim.View) or x.rank - 1 in axes:
        return None

    def term(position: tuple[int, ...]) -> Tensor:
        fixed = dict(zip(axes, position, strict=True))
        return ops.view(x, y.shape, lambda *index: [fixed.get(axis, i) for axis, i in enumerate(index)])

    return reduce(lambda a, b: ops.apply(kind, a, b), map(term, np.ndindex(indexing.typical(window))))
