"""Runs index notation on tensors: each statement reduces its right side, and then stores it."""

import ast
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

from aotc.custom import arithmetic, bounds
from aotc.custom.arithmetic import Typed
from aotc.custom.contractions import sum_of_products
from aotc.custom.convolutions import is_padding
from aotc.custom.domain import Read, whole
from aotc.custom.expressions import Scope, counters_of
from aotc.custom.formulas import CONSTANTS, Formulas, Truth, counter, counters
from aotc.custom.ranges import find_domain
from aotc.custom.syntax import Notation, Statement, subscripts, walk
from aotc.ir import Builder, Tensor, elementwise, ops
from aotc.ir import symbolic as sym
from aotc.ir.dtypes import BOOL, FLOAT32, INT64
from aotc.ir.primitives import Combiner
from aotc.ir.symbolic import Atom, Dim


def run(
    builder: Builder, notation: Notation, inputs: Sequence[Tensor], attributes: Mapping[str, Any]
) -> list[Tensor]:
    tensors = dict(zip(notation.inputs, inputs, strict=True))
    outer = Formulas(notation.text, tensors, {**CONSTANTS, **attributes})
    for statement in notation.statements:
        _refuse_recurrence(outer, statement)
        scope = reduce(Scope.assuming, statement.conditions, Scope(*find_domain(builder, outer, statement)))
        tensors[statement.name] = _execute(scope, statement)
    return [tensors[name] for name in notation.outputs]


def _refuse_recurrence(formulas: Formulas, statement: Statement) -> None:
    for node in (node for root in statement.expressions[1:] for node in walk(root)):
        match node:
            case ast.Subscript(ast.Name(statement.name)) if ast.unparse(node) != ast.unparse(
                statement.target
            ):
                remedy = "Write to a new tensor. For running totals, there is aotc.ops.CumSum."
                problem = "a statement can read only the element that it writes"
                raise formulas.text.error(problem, statement.target, node, remedy=remedy)


def _execute(scope: Scope, statement: Statement) -> Tensor:
    domain, text = scope.domain, scope.formulas.text
    on_left = [
        node.id for item in subscripts(statement.target) for node in walk(item) if isinstance(node, ast.Name)
    ]
    kept = domain.ordered(map(counter, on_left))
    reduced = [axis for axis in domain.extents if axis not in kept]
    if statement.combiner is None and reduced:
        names = [node for root in statement.expressions for node in walk(root) if isinstance(node, ast.Name)]
        stray = next((node for node in names if counter(node.id) is reduced[0]), statement.target)
        remedy = "To reduce over it, write +=, *=, max= or min=."
        raise text.error(f"{reduced[0].name.strip('<>')} is not on the left side", stray, remedy=remedy)
    # The conditions that no reduced index is in say which elements are written.
    placing = replace(
        scope, conditions=tuple(c for c in scope.conditions if counters_of(c).isdisjoint(reduced))
    )
    selecting = replace(scope, conditions=tuple(c for c in scope.conditions if c not in placing.conditions))
    value = _contraction(scope, selecting, statement.value, reduced) if statement.combiner == "add" else None
    if value is None:
        value = scope.value(statement.value)
        if statement.combiner:
            value = _reduction(selecting, value, statement.combiner, kept, reduced)
    return _store(placing, statement, domain.typed(value, kept), kept)


def _reduction(scope: Scope, value: Read, combiner: Combiner, kept: list[Atom], reduced: list[Atom]) -> Read:
    domain, axes = scope.domain, kept + reduced
    terms = arithmetic.settled(domain.typed(value, axes))
    terms = terms.astype(INT64) if terms.dtype == BOOL and combiner in ("add", "mul") else terms
    if scope.conditions:
        terms = ops.where(domain.spread(scope.mask, axes), terms, elementwise.identity(combiner, terms.dtype))
    return whole(ops.reduce(combiner, terms, range(len(kept), len(axes))), kept)


def _contraction(scope: Scope, selecting: Scope, node: ast.expr, reduced: list[Atom]) -> Read | None:
    """The sum, if it is one of products, each of which counts or is padding."""
    if isinstance(node, ast.IfExp) and scope.formulas.value(node.orelse) == 0:
        inner = scope.assuming(node.test)
        added = inner.conditions[len(scope.conditions) :]
        return _contraction(
            inner, replace(selecting, conditions=selecting.conditions + added), node.body, reduced
        )
    domain, parts = scope.domain, list(_factors(scope, node, reduced))
    factors = [part for part, _ in parts if not part.counters.isdisjoint(reduced)]
    if not reduced or not set(reduced) <= set(domain.spanned(factors)):
        return None
    if not all(isinstance(condition, Truth) for condition in selecting.conditions):
        return None
    valid = selecting.known.value
    if domain.bounded(valid) != 1 and not any(
        x.valid == valid and is_padding(domain, x, valid) for x in factors
    ):
        return None
    typed = [domain.typed(part, domain.spanned([part])) for part, _ in parts]
    dtype = arithmetic.common_type(typed, FLOAT32 if any(divides for _, divides in parts) else INT64)
    total = sum_of_products(domain, factors, reduced, dtype)
    for part, divides in parts:
        if part.counters.isdisjoint(reduced):
            total = scope.apply("truediv" if divides else "mul", total, part)
    return total.astype(dtype)


def _factors(scope: Scope, node: ast.expr, reduced: list[Atom]) -> Iterator[tuple[Read, bool]]:
    """Each with whether it divides. Only what is the same for every term does."""
    match node:
        case ast.BinOp(left, ast.Mult(), right) if scope.formulas.value(node) is None:
            yield from _factors(scope, left, reduced)
            yield from _factors(scope, right, reduced)
        case ast.BinOp(left, ast.Div(), right) if (divisor := scope.value(right)).counters.isdisjoint(
            reduced
        ):
            yield from _factors(scope, left, reduced)
            yield divisor, True
        case _:
            yield scope.value(node), False


def _store(scope: Scope, statement: Statement, value: Typed, axes: list[Atom]) -> Tensor:
    """The written tensor, after the statement. What nothing has written holds the reduction of nothing."""
    domain, combiner = scope.domain, statement.combiner
    old = scope.formulas.tensors.get(statement.name)
    if old and len(subscripts(statement.target)) != old.rank:
        problem = f"{statement.name} has shape {list(old.shape)}, so it needs subscripts"
        raise scope.formulas.text.error(problem, statement.target)
    if old:
        dtype = arithmetic.common_type([Typed(old), value], INT64 if combiner in ("add", "mul") else BOOL)
        old, updates = old.astype(dtype), value.tensor.astype(dtype)
    else:
        updates = arithmetic.settled(value)
    shape = (
        old.shape if old else tuple(_extent(scope, statement, item) for item in subscripts(statement.target))
    )
    start = old or ops.full(
        domain.builder, shape, elementwise.identity(combiner or "add", updates.dtype), updates.dtype
    )
    index, valid = scope.positions(statement.name, statement.target, shape)
    mask = domain.spread(scope.mask, axes)
    if (steps := _steps(index, axes)) is None:
        with scope.naming(statement.target):
            return _scatter(scope, start, updates, index, valid, axes, combiner)

    def source(*i: Dim) -> list[Dim]:
        return [sym.floordiv((i[at] - first) * _sign(step), abs(step)) for at, step, first in steps]

    def is_written(*i: Dim) -> Dim:
        fixed = [
            sym.equal(i[at], item)
            for at, item in enumerate(index)
            if not isinstance(item, Read) and not counters(item)
        ]
        in_step = [sym.equal(sym.mod(i[at] - first, abs(step)), 0) for at, step, first in steps]
        return sym.product([*fixed, *in_step, *map(sym.within, source(*i), updates.shape)])

    placed = ops.view(updates, shape, source, is_written)
    if old and combiner:
        placed = ops.apply(combiner, old, placed)
    written = (
        ops.view(mask, shape, source, is_written)
        if scope.conditions
        else ops.formula(domain.builder, shape, is_written, BOOL)
    )
    return ops.where(written, placed, start)


def _sign(step: int) -> int:
    return 1 if step > 0 else -1


def _extent(scope: Scope, statement: Statement, subscript: ast.expr) -> Dim:
    """A new tensor reaches as far as it is written."""
    if (position := scope.formulas.dim(subscript)) is None:
        remedy = f"Write all of it first, as in `{statement.name}[j] = 0 where j in range(...)`."
        raise scope.formulas.text.error(
            f"nothing gives the shape of {statement.name}", subscript, remedy=remedy
        )
    return sym.maximum(bounds.extremes(scope.domain.bounded(position))[1] + 1, 0)


def _steps(index: Sequence[Dim | Read], axes: list[Atom]) -> list[tuple[int, int, Dim]] | None:
    """For each index, the one subscript that it moves in fixed steps: its axis, its step and its start."""
    found: dict[Atom, tuple[int, int, Dim]] = {}
    for at, position in enumerate(index):
        if isinstance(position, Read):
            return None
        for axis in counters(position):
            step, first = sym.coefficient_of(position, axis) or (0, 0)
            if axis in found or not isinstance(step, int) or step == 0 or counters(first):
                return None
            found[axis] = at, step, first
    return [found[axis] for axis in axes] if len(found) == len(axes) else None


def _scatter(
    scope: Scope,
    start: Tensor,
    updates: Tensor,
    index: Sequence[Dim | Read],
    valid: Dim,
    axes: list[Atom],
    combiner: Combiner | None,
) -> Tensor:
    if not scope.conditions:
        return ops.scatter(start, updates, scope.safe_index(index, valid, axes), combiner)
    # What a condition leaves out goes to a spare copy, along a new first axis.
    copy = scope.apply("invert", scope.mask).astype(INT64)
    both = ops.broadcast_to(start, (2, *start.shape))
    return ops.scatter(both, updates, scope.safe_index([copy, *index], valid, axes), combiner)[0]
