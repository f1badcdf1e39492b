"""Works out the range of each index of a statement."""

import ast
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from aotc.custom import bounds
from aotc.custom.domain import Domain
from aotc.custom.formulas import Formulas, counter, counters
from aotc.custom.syntax import Statement, subscripts, suggestion, walk
from aotc.ir import Builder, shapes
from aotc.ir import symbolic as sym
from aotc.ir.symbolic import Atom, Dim, Expr


@dataclass(frozen=True)
class _Use:
    """A subscript of a tensor that exists."""

    node: ast.expr
    position: Dim
    size: Dim
    axis: str  # in words
    is_padded: bool


def find_domain(builder: Builder, outer: Formulas, statement: Statement) -> tuple[Domain, Formulas]:
    """The indices, and formulas that know them.

    An index has the range that `where` gives it; else that of the axes which it subscripts by itself; else
    the longest from 0 that keeps its other subscripts inside.
    """
    indices = _indices(outer, statement)
    values: dict[str, Any] = {name: counter(name).expr for name in indices}
    extents: dict[Atom, Dim] = {}
    for name, call in statement.ranges.items():
        start, step, extents[counter(name)] = _range(outer, call)
        values[name] = start + step * counter(name).expr
    formulas = replace(outer, names={**outer.names, **values})
    uses = [use for node in statement.expressions for use in _uses(formulas, node)]
    for name in indices:
        own = [use for use in uses if use.position == counter(name).expr]
        if own and name not in statement.ranges:
            extents[counter(name)] = _common_size(builder, formulas, name, own)
    while pending := [name for name in indices if counter(name) not in extents]:
        known = Domain(builder, dict(extents))
        for name in pending:
            for use in uses:
                if not use.is_padded and (room := _room(known, counter(name), use)) is not None:
                    _require(builder, formulas, sym.at_least(room, 0), f"{use.axis} is too short", use)
                    extents[counter(name)] = sym.minimum(room, extents.get(counter(name), room))
        if len(extents) == len(known.extents):
            name = pending[0]
            remedy = f"{suggestion(name, outer.names)}Give it one with `where {name} in range(...)`."
            raise formulas.text.error(f"nothing gives the range of {name}", indices[name], remedy=remedy)
    return Domain(builder, {counter(name): extents[counter(name)] for name in indices}), formulas


def _indices(formulas: Formulas, statement: Statement) -> Mapping[str, ast.expr]:
    """Where each first appears."""
    found: dict[str, ast.expr] = {}
    roots = [*subscripts(statement.target), statement.value, *statement.conditions]
    for node in (node for root in (*roots, *statement.ranges.values()) for node in walk(root)):
        match node:
            case (
                ast.Subscript(ast.Name(name))
                | ast.Attribute(ast.Name(name))
                | ast.Call(ast.Name("len"), [ast.Name(name)])
            ) if name not in formulas.tensors and not isinstance(formulas.names.get(name), list | tuple):
                remedy = (
                    f"{suggestion(name, formulas.tensors)}The tensors so far: {', '.join(formulas.tensors)}."
                )
                raise formulas.text.error(f"there is no tensor {name} here", node, remedy=remedy)
            case ast.GeneratorExp() | ast.ListComp():
                remedy = "Reduce in a statement of its own: `s[i] += x[i, k] where k in range(3)`."
                raise formulas.text.error("the notation has no comprehensions", node, remedy=remedy)
            case ast.Name(name) if name not in formulas.tensors and name not in formulas.names:
                found.setdefault(name, node)
    for name, call in statement.ranges.items():
        if name in formulas.tensors or name in formulas.names:
            raise formulas.text.error(f"{name} is not an index, so it can have no range", call)
        found.setdefault(name, call)
    return found


def _range(formulas: Formulas, call: ast.Call) -> tuple[Dim, int, Dim]:
    """Its start, its step and its length."""
    given = [dim for node in call.args if (dim := formulas.dim(node)) is not None]
    if len(given) != len(call.args) or not 1 <= len(given) <= 3:
        remedy = "For one that depends on another index, add a condition: `where k in range(n), k <= i`."
        raise formulas.text.error("a range takes whole numbers, attributes and sizes", call, remedy=remedy)
    start, stop, step = [0, *given, 1] if len(given) == 1 else [*given, 1][:3]
    if not isinstance(step, int) or step == 0:
        raise formulas.text.error("the step must be a fixed number other than 0", call.args[2])
    return start, step, sym.maximum(sym.ceildiv(stop - start if step > 0 else start - stop, abs(step)), 0)


def _uses(formulas: Formulas, root: ast.expr) -> Iterator[_Use]:
    padded: list[ast.expr] = []
    for node in walk(root):
        match node:
            case ast.Call(ast.Name("padded"), [read, *_]):
                padded.append(read)
            case ast.Subscript(ast.Name(name)) if name in formulas.tensors:
                shape, written = formulas.tensors[name].shape, subscripts(node)
                if len(written) != len(shape):
                    raise formulas.text.error(
                        f"{name} has shape {list(shape)}, so it takes {len(shape)} subscripts", node
                    )
                for axis, (subscript, size) in enumerate(zip(written, shape, strict=True)):
                    if (position := formulas.dim(subscript)) is not None:
                        yield _Use(subscript, position, size, f"axis {axis} of {name}", node in padded)


def _common_size(builder: Builder, formulas: Formulas, name: str, uses: list[_Use]) -> Dim:
    first, *others = uses
    for other in others:
        problem = f"{name} runs over {first.axis}, of size {{}}, and {other.axis}, of size {{}}"
        _require(builder, formulas, sym.equal(first.size, other.size), problem, first, other)
        shapes.require_equal(builder, first.size, other.size, "")  # the guard is there; this ties the sizes
    return shapes.simplest([use.size for use in uses])


def _require(builder: Builder, formulas: Formulas, condition: Dim, problem: str, *uses: _Use) -> None:
    """Each "{}" in `problem` stands for the size of the next use."""
    message = problem + shapes.escaped(formulas.text.pointing("", *(use.node for use in uses)))
    shapes.require(builder, condition, message, *(use.size for use in uses[: problem.count("{}")]))


def _room(known: Domain, index: Atom, use: _Use) -> Dim | None:
    """How many steps an index can take in this subscript, if all its other indices have their ranges."""
    position, size = use.position, use.size
    if counters(position) - known.extents.keys() != {index}:
        return None
    if isinstance(position, Expr) and (atom := position.atom) and atom.kind == "div":
        position, size = atom.args[0], size * atom.args[1]
    step, rest = sym.coefficient_of(position, index) or (0, 0)
    if step == 0 or counters(step) or index in counters(rest):
        return None
    low, high = bounds.extremes(known.bounded(rest))
    if sym.proves(step):
        return sym.floordiv(size - 1 - high, step) + 1
    return sym.floordiv(low, -step) + 1 if sym.proves(-step) else None
