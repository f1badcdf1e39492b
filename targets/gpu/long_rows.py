"""Cuts reductions that have few rows, and long ones, in two steps, so that the first fills the card."""

from collections import Counter
from functools import cache

from aotc.ir import Graph, Tensor, dtypes, elementwise, indexing, ops
from aotc.ir import primitives as prim
from aotc.ir import symbolic as sym
from aotc.ir.rewrite import rewrite
from aotc.ir.symbolic import Dim
from aotc.targets.gpu.teams import power_of_two_above
from aotc.targets.gpus import Gpu

_LONG = 1 << 17  # elements, which one workgroup reads in about the time of another launch
_SHORT = 128
_LEAST_PART = 1 << 13
_ROWS_IN_A_LINE = 32  # where neighbouring rows share cache lines, they share a workgroup too
_CHEAP = ("cast", "add", "sub", "mul", "neg", "abs")  # to compute again, rather than to store


def split_long_rows(graph: Graph, gpu: Gpu) -> Graph:
    seen = Counter[tuple[indexing.Shape, tuple[int, ...]]]()

    def rule(graph: Graph, old: Tensor, y: Tensor) -> Tensor | None:
        if not isinstance(y.op, prim.Reduce) or y.op.kind in ("argmax", "argmin"):
            return None
        [x], axes = y.inputs, y.op.axes
        # A short last axis that lies apart from the others, as do a group's channels, is left for later.
        is_apart = len(axes) > 1 and axes[-1] == x.rank - 1 and axes[-2] < x.rank - 2
        later = axes[-1:] if is_apart and sym.estimate(x.shape[-1]) < _SHORT else ()
        axes = axes[: len(axes) - len(later)]
        rows = sym.estimate(sym.product(n for axis, n in enumerate(x.shape) if axis not in axes))
        together = min(sym.estimate(sym.product(x.shape[max(axes) + 1 :])), _ROWS_IN_A_LINE)
        groups = max(rows // max(together, 1), 1)
        each = sym.estimate(x.size) // groups
        if (groups >= gpu.compute_units and not later) or each < _LONG:
            return None
        parts = power_of_two_above(min(4 * gpu.compute_units // groups, each // _LEAST_PART))
        # A norm's two passes get different shapes. Any node that they shared would be stored.
        seen[x.shape, axes] += 1
        partial = _in_parts(x, prim.Reduce(y.op.kind, axes), parts + (seen[x.shape, axes] + 1) % 2)
        rest = (axes[0], partial.rank - 1) if later else (axes[0],)
        return ops.reduce(y.op.kind, partial, rest).astype(y.dtype).reshape(*y.shape)

    return rewrite(graph, rule)


def _in_parts(x: Tensor, op: prim.Reduce, parts: int) -> Tensor:
    """With an axis of parts in place of the first that it reduces, and without the others."""
    wide = x.astype(dtypes.arithmetic(x.dtype))
    first, reduced = op.axes[0], [x.shape[axis] for axis in op.axes]
    kept = [extent for axis, extent in enumerate(x.shape) if axis not in op.axes]
    length = sym.product(reduced)
    shape = (*kept[:first], parts, sym.ceildiv(length, 4 * parts) * 4, *kept[first:])
    axes = indexing.axes(shape)
    position = axes[first] * shape[first + 1] + axes[first + 1]
    along, across = iter(indexing.unflatten(position, reduced)), iter((*axes[:first], *axes[first + 2 :]))
    index: tuple[Dim, ...] = tuple(next(along if axis in op.axes else across) for axis in range(x.rank))
    is_inside = sym.less(position, length)

    @cache
    def parted(x: Tensor, depth: int = 0) -> Tensor:
        """A norm's centred values are computed again here, so that its last kernel alone needs them."""
        large = {operand for operand in x.inputs if _stored_size(operand) == x.size}
        if isinstance(x.op, prim.Elementwise) and x.op.function in _CHEAP and len(large) == 1 and depth < 4:
            return ops.emit(x.op, [parted(operand, depth + 1) for operand in x.inputs], x.dtype, shape)
        return ops.emit(prim.View(index, is_inside), [x], x.dtype, shape)

    padded = prim.View(axes, is_inside, elementwise.identity(op.kind, wide.dtype))
    return ops.reduce(op.kind, ops.emit(padded, [parted(wide)], wide.dtype, shape), first + 1)


def _stored_size(x: Tensor) -> Dim:
    return x.inputs[0].size if isinstance(x.op, prim.View) else x.size
