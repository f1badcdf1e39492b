"""`--precision half`: lets fp32 products take 16-bit operands. Their sums stay 32 bits wide."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from aotc.ir import Graph, Tensor, dtypes, evaluate, ops
from aotc.ir import primitives as prim
from aotc.ir import symbolic as sym
from aotc.ir.dtypes import FLOAT16, FLOAT32
from aotc.ir.rewrite import rewrite
from aotc.passes.convs import is_depthwise
from aotc.passes.groups import depth_of

_SHORTEST_SUM = 32  # below this, converting the operands takes what the product saves

Choice = Callable[[Tensor], bool]


def quantize_products(graph: Graph, chosen: Choice = lambda _: True) -> Graph:
    """Marks the products. The kernel scales its operands into 16-bit integers where it finds that safe."""

    def rule(graph: Graph, old: Tensor, y: Tensor) -> Tensor | None:
        if isinstance(y.op, prim.MatMul | prim.Conv) and _is_candidate(y) and chosen(y):
            return ops.emit(replace(y.op, approximate=True), y.inputs, y.dtype, y.shape)
        return None

    return rewrite(graph, rule)


def halve_products(graph: Graph, chosen: Choice = lambda _: True) -> Graph:
    """Casts the operands of products with weights to fp16, if that type has the range for the weights."""

    def rule(graph: Graph, old: Tensor, y: Tensor) -> Tensor | None:
        if _is_candidate(y) and chosen(y) and suits_fp16(evaluate.constant_value(y.inputs[1])):
            return ops.emit(y.op, [_halved(x) for x in y.inputs], y.dtype, y.shape)
        return None

    return rewrite(graph, rule)


def suits_fp16(weights: dtypes.Array) -> bool:
    """Whether none overflows, and no row or column is so small that it would lose digits as subnormals."""
    magnitudes = np.abs(weights).reshape(-1, weights.shape[-1])
    peaks = np.concatenate([magnitudes.max(0), magnitudes.max(1)])
    return bool(np.all((peaks == 0) | ((peaks > 2.0**-17) & (peaks < dtypes.limits(FLOAT16)[1]))))


def _is_candidate(y: Tensor) -> bool:
    is_product = isinstance(y.op, prim.MatMul) or (isinstance(y.op, prim.Conv) and not is_depthwise(y))
    if not is_product or y.inputs[0].dtype != FLOAT32 or not isinstance(y.inputs[1].op, prim.Constant):
        return False
    return sym.estimate(depth_of(y)) >= _SHORTEST_SUM


def _halved(x: Tensor) -> Tensor:
    """The cast goes beneath a view, where it can join the kernel that computes the tensor."""
    if isinstance(x.op, prim.View) and x.size == x.inputs[0].size:
        return ops.emit(x.op, [x.inputs[0].astype(FLOAT16)], FLOAT16, x.shape)
    return x.astype(FLOAT16)
