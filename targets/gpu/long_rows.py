"""Cuts reductions that have few rows, and long ones, in two steps, so that the first fills the card."""

from aotc.ir import Graph, Tensor, dtypes, elementwise, indexing, ops
from aotc.ir import primitives as prim
from aotc.ir import symbolic as sym
from aotc.ir.rewrite import rewrite
from aotc.ir.symbolic import Dim
from aotc.targets.gpu.teams import power_of_two_above
from aotc.targets.gpus import Gpu

_LONG = 1 << 17  # elements, which one workgroup reads in about the time of another launch
_LEAST_PART = 1 << 13
_ROWS_IN_A_LINE = 32  # where neighbouring rows share cache lines, they share a workgroup too


def split_long_rows(graph: Graph, gpu: Gpu) -> Graph:
    def rule(graph: Graph, old: Tensor, y: Tensor) -> Tensor | None:
        if not isinstance(y.op, prim.Reduce) or y.op.kind in ("argmax", "argmin"):
            return None
        [x] = y.inputs
        together = min(sym.estimate(sym.product(x.shape[max(y.op.axes) + 1 :])), _ROWS_IN_A_LINE)
        groups = max(sym.estimate(y.size) // max(together, 1), 1)
        each = sym.estimate(x.size) // groups
        if groups >= gpu.compute_units or each < _LONG:
            return None
        parts = power_of_two_above(min(4 * gpu.compute_units // groups, each // _LEAST_PART))
        return _in_parts(x, y.op, parts).astype(y.dtype).reshape(*y.shape)

    return rewrite(graph, rule)


def _in_parts(x: Tensor, op: prim.Reduce, parts: int) -> Tensor:
    wide = x.astype(dtypes.arithmetic(x.dtype))
    first, reduced = op.axes[0], [x.shape[axis] for axis in op.axes]
    kept = [extent for axis, extent in enumerate(x.shape) if axis not in op.axes]
    length = sym.product(reduced)
    shape = (*kept[:first], parts, sym.ceildiv(length, 4 * parts) * 4, *kept[first:])
    axes = indexing.axes(shape)
    position = axes[first] * shape[first + 1] + axes[first + 1]
    along, across = iter(indexing.unflatten(position, reduced)), iter((*axes[:first], *axes[first + 2 :]))
    index: tuple[Dim, ...] = tuple(next(along if axis in op.axes else across) for axis in range(x.rank))
    view = prim.View(index, sym.less(position, length), elementwise.identity(op.kind, wide.dtype))
    partial = ops.reduce(op.kind, ops.emit(view, [wide], wide.dtype, shape), first + 1)
    return ops.reduce(op.kind, partial, first)
