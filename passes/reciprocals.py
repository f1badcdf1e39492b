"""Multiplies by a reciprocal where one divisor serves many elements, and the last bit decides nothing."""

import numpy as np

from aotc.ir import Graph, Tensor, dtypes, ops
from aotc.ir import primitives as prim
from aotc.ir.rewrite import rewrite
from aotc.passes.conditioning import find_deciding


def multiply_by_reciprocals(graph: Graph) -> Graph:
    deciding = find_deciding(graph)

    def rule(graph: Graph, old: Tensor, y: Tensor) -> Tensor | None:
        if y.op != prim.Elementwise("div") or y.dtype != dtypes.FLOAT32 or old in deciding:
            return None
        x, spread = y.inputs
        if (
            not isinstance(spread.op, prim.View)
            or spread.op.valid != 1
            or spread.size == spread.inputs[0].size
        ):
            return None
        [divisor] = spread.inputs
        return x * ops.emit(spread.op, [1 / divisor], y.dtype, y.shape) if _has_reciprocal(divisor) else None

    return rewrite(graph, rule)


def _has_reciprocal(x: Tensor) -> bool:
    """Whether that is sure to be neither subnormal nor too large."""
    if isinstance(x.op, prim.Constant):
        return bool(np.all((np.abs(x.op.array) > 1e-30) & (np.abs(x.op.array) < 1e30)))
    return x.op == prim.Elementwise("sqrt")
