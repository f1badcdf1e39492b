"""Parts again the axes that a model merged in order to reduce over them, where memory has them apart.

PyTorch spells a group norm as a reshape to `[batch, groups, -1]`. With channels last, that row is scattered,
and no order of the three axes is that of memory. Over the original axes, one is.
"""

import itertools

from aotc.ir import Graph, Tensor, ops
from aotc.ir import primitives as prim
from aotc.ir import symbolic as sym
from aotc.ir.indexing import Shape
from aotc.ir.rewrite import rewrite
from aotc.ir.simplify import is_reshape
from aotc.ir.symbolic import Dim
from aotc.passes.layout import choose_layouts


def unmerge_rows(graph: Graph) -> Graph:
    merged: dict[Tensor, tuple[int, Shape]] = {}  # the axis, and its factors

    def rule(graph: Graph, old: Tensor, y: Tensor) -> Tensor | None:
        if isinstance(old.op, prim.View) and old.op.valid == 1 and not old.is_constant:
            if old.size == old.inputs[0].size and not is_reshape(old):
                for axis in _reduced_axes(graph, old):
                    if len(factors := _factors(old, axis)) > 1:
                        merged[old] = axis, factors
            return None
        found = next((merged[x] for x in old.inputs if x in merged), None)
        if not found or y.op != old.op or not isinstance(y.op, prim.Reduce | prim.Elementwise):
            return None
        (axis, factors), whole = found, y.inputs[0].shape
        shape = (*whole[:axis], *factors, *whole[axis + 1 :])
        operands = [x.reshape(*shape) for x in y.inputs]
        if isinstance(y.op, prim.Reduce) and y.op.axes == (axis,) and not y.op.kind.startswith("arg"):
            return ops.reduce(y.op.kind, operands[0], range(axis, axis + len(factors))).reshape(*y.shape)
        if isinstance(y.op, prim.Elementwise):
            merged[old] = found
            return ops.emit(y.op, operands, y.dtype, shape).reshape(*y.shape)
        return None

    unmerged = rewrite(graph, rule)
    return choose_layouts(unmerged) if merged else graph


def _reduced_axes(graph: Graph, x: Tensor) -> set[int]:
    """Those over which it is reduced, directly or after a cast."""
    users = [*graph.users(x)]
    users += [
        next_user for user in users if user.op == prim.Elementwise("cast") for next_user in graph.users(user)
    ]
    return {user.op.axes[0] for user in users if isinstance(user.op, prim.Reduce) and len(user.op.axes) == 1}


def _factors(view: Tensor, axis: int) -> Shape:
    """Of the axis, if the view's index takes it apart."""
    assert isinstance(view.op, prim.View)
    position = view.axes[axis]
    atoms = [atom for item in view.op.index for atom in _atoms_within(item)]
    cuts = {atom.args[1] for atom in atoms if atom.kind in ("div", "mod") and atom.args[0] == position}
    steps: list[Dim] = [view.shape[axis], *sorted(cuts, key=sym.estimate, reverse=True), 1]
    quotients = [sym.divide(larger, smaller) for larger, smaller in itertools.pairwise(steps)]
    return tuple(factor for factor, _ in quotients) if all(rest == 0 for _, rest in quotients) else ()


def _atoms_within(value: Dim) -> list[sym.Atom]:
    return [
        inner
        for atom in sym.atoms(value)
        for inner in (atom, *(a for arg in atom.args for a in _atoms_within(arg)))
    ]
