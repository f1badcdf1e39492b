"""Turns the expressions of a statement into tensors, and checks each subscript on the way."""

import ast
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial, reduce

import ml_dtypes
import numpy as np

from aotc.custom import arithmetic, bounds
from aotc.custom.arithmetic import Typed
from aotc.custom.domain import Domain, Read, at, whole
from aotc.custom.formulas import OPERATIONS, Formulas, Truth, as_truth, counter, counters, links
from aotc.custom.syntax import subscripts, suggestion
from aotc.ir import Tensor, dtypes, ops, shapes
from aotc.ir import symbolic as sym
from aotc.ir.dtypes import BOOL, INT64
from aotc.ir.symbolic import Atom, Dim, Expr

_INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
CASTS = {name: np.dtype(name) for name in ("bool", *_INTEGERS, "float16", "float32", "float64")}
CASTS["bfloat16"] = np.dtype(ml_dtypes.bfloat16)

Condition = Truth | Read
_ALWAYS = Truth(1)


def counters_of(condition: Condition) -> frozenset[Atom]:
    return counters(condition.value) if isinstance(condition, Truth) else condition.counters


@dataclass(frozen=True)
class Scope:
    domain: Domain
    formulas: Formulas
    conditions: tuple[Condition, ...] = ()  # a value is used only where all of these hold

    # Conditions.

    @property
    def known(self) -> Truth:
        """The conditions that read no tensor."""
        return reduce(Truth.__and__, [c for c in self.conditions if isinstance(c, Truth)], _ALWAYS)

    @property
    def mask(self) -> Read:
        """Where all the conditions hold."""
        masks = [c for c in self.conditions if isinstance(c, Read)]
        return reduce(partial(self.apply, "and"), masks, self.domain.formula(self.known.value, BOOL))

    def assuming(self, node: ast.expr, holds: bool = True) -> "Scope":
        match node:
            case ast.UnaryOp(ast.Not(), operand):
                return self.assuming(operand, not holds)
            case ast.Compare(_, [_, _, *_]) if holds:
                return reduce(Scope.assuming, links(node), self)
            case ast.BoolOp(kind, parts) if isinstance(kind, ast.And) == holds:
                return reduce(lambda scope, part: scope.assuming(part, holds), parts, self)
        condition: Condition
        if truth := as_truth(self.formulas.value(node)):
            condition = truth if holds else ~truth
        else:
            condition = self.value(node).astype(BOOL)
            condition = condition if holds else self.apply("invert", condition)
        return replace(self, conditions=(*self.conditions, condition))

    # Values.

    def apply(self, function: str, *operands: Read) -> Read:
        return self._elementwise(partial(arithmetic.apply, function), operands)

    def select(self, condition: Read, a: Read, b: Read) -> Read:
        return self._elementwise(arithmetic.select, [condition, a, b])

    def number(self, value: Dim | float) -> Read:
        if isinstance(value, Expr):
            return self.domain.formula(value)
        return whole(arithmetic.number(self.domain.builder, value).tensor, [], is_weak=True)

    def _elementwise(self, compute: Callable[..., Typed], operands: Sequence[Read]) -> Read:
        axes = self.domain.spanned(operands)
        result = compute(*(self.domain.typed(operand, axes) for operand in operands))
        return whole(result.tensor, axes, result.is_weak)

    def value(self, node: ast.expr) -> Read:
        match self.formulas.value(node):
            case Truth(value):
                return self.domain.formula(value, BOOL)
            case int() | float() | Expr() as number:
                with self._blaming(node):
                    return self.number(number)
        match node:
            case ast.Subscript(ast.Name(name)) | ast.Name(name) if name in self.formulas.tensors:
                return self._read(name, node)
            case ast.UnaryOp(ast.UAdd(), operand):
                return self.value(operand)
            case ast.UnaryOp(ast.Not(), operand):
                return self.apply("invert", self.value(operand).astype(BOOL))
            case ast.UnaryOp(op, operand):
                return self._operation(node, OPERATIONS[type(op)], operand)
            case ast.BinOp(left, sign, right) | ast.Compare(left, [sign], [right]) if (
                type(sign) in OPERATIONS
            ):
                return self._operation(node, OPERATIONS[type(sign)], left, right)
            case ast.Compare(_, [_, _, *_]):
                return self.value(ast.BoolOp(ast.And(), links(node)))
            case ast.BoolOp(kind, [first, *others]):
                is_and = isinstance(kind, ast.And)
                rest = self.assuming(first, is_and).value(
                    ast.BoolOp(kind, others) if others[1:] else others[0]
                )
                return self.apply(
                    "and" if is_and else "or", self.value(first).astype(BOOL), rest.astype(BOOL)
                )
            case ast.IfExp():
                return self._choice(node)
            case ast.Call(ast.Name(name), _, []):
                return self._call(name, node)
        raise self.formulas.text.error("the notation has no such expression", node)

    def _operation(self, node: ast.expr, function: str, *operands: ast.expr) -> Read:
        values = [self.value(operand) for operand in operands]
        with self._blaming(node):
            return self.apply(function, *values)

    @contextmanager
    def _blaming(self, node: ast.expr) -> Iterator[None]:
        try:
            yield
        except shapes.InvalidGraph as problem:
            raise self.formulas.text.error(str(problem), node) from None

    def _call(self, name: str, node: ast.Call) -> Read:
        match node.args:
            case [operand] if name in CASTS:
                return self.value(operand).astype(CASTS[name])
            case [ast.Subscript(ast.Name(tensor)) as read, *fill] if (
                name == "padded" and tensor in self.formulas.tensors and len(fill) <= 1
            ):
                return self._padded(tensor, read, fill[0] if fill else ast.Constant(0))
            case [first, second, third, *others] if name in ("min", "max"):
                pair = ast.copy_location(ast.Call(node.func, [first, second], []), node)
                return self._call(
                    name, ast.copy_location(ast.Call(node.func, [pair, third, *others], []), node)
                )
            case operands if name in arithmetic.NAMED and len(operands) == arithmetic.NAMED[name].arity:
                return self._operation(node, name, *operands)
        known = sorted([*arithmetic.NAMED, *CASTS, "len", "padded"])
        if name in known:
            raise self.formulas.text.error(f"{name} does not take these arguments", node)
        remedy = f"{suggestion(name, known)}The functions are {', '.join(known)}."
        raise self.formulas.text.error(f"there is no function {name}", node.func, remedy=remedy)

    def _choice(self, node: ast.IfExp) -> Read:
        truth = as_truth(self.formulas.value(node.test))
        if truth and isinstance(truth.value, int):
            return self.value(node.body if truth.value else node.orelse)
        chosen = self.assuming(node.test).value(node.body)
        if truth:
            return self._filled(chosen, truth.value, self.assuming(node.test, False), node.orelse)
        return self.select(self.value(node.test), chosen, self.assuming(node.test, False).value(node.orelse))

    def _filled(self, read: Read, valid: Dim, elsewhere: "Scope", fill: ast.expr) -> Read:
        zero = self.formulas.value(fill)
        if zero == 0 and not read.is_weak and (dtypes.is_float(read.dtype) or not isinstance(zero, float)):
            return replace(read, valid=read.valid * valid)
        return self.select(self.domain.formula(valid, BOOL), read, elsewhere.value(fill))

    # Subscripts.

    def _padded(self, name: str, node: ast.Subscript, fill: ast.expr) -> Read:
        scope = self
        for subscript, size in zip(subscripts(node), self.formulas.tensors[name].shape, strict=True):
            inside: Condition
            if (position := self.formulas.dim(subscript)) is None:
                data = self.value(subscript)
                limits = self.apply("ge", data, self.number(0)), self.apply("lt", data, self.number(size))
                inside = self.apply("and", *limits)
            else:
                inside = Truth(sym.within(position, size), (position, size - 1 - position))
            if isinstance(inside, Read) or self.domain.bounded(inside.value) != 1:
                scope = replace(scope, conditions=(*scope.conditions, inside))
        read, own = (
            scope._read(name, node),
            replace(scope, conditions=scope.conditions[len(self.conditions) :]),
        )
        if all(isinstance(condition, Truth) for condition in own.conditions):
            return self._filled(read, own.known.value, self, fill)
        return self.select(own.mask, read, self.value(fill))

    def _read(self, name: str, node: ast.expr) -> Read:
        x = self.formulas.tensors[name]
        if x.rank and isinstance(node, ast.Name):
            raise self.formulas.text.error(f"{name} has shape {list(x.shape)}, so it needs subscripts", node)
        index, valid = self.positions(name, node, x.shape)
        if all(not isinstance(position, Read) for position in index):
            return Read(x, tuple(p for p in index if not isinstance(p, Read)), x.dtype, valid)
        axes = self.axes_of([*index, valid])
        with self.naming(node):
            return whole(ops.gather(x, self.domain.shape(axes), self.safe_index(index, valid, axes)), axes)

    def positions(self, name: str, node: ast.expr, shape: Sequence[Dim]) -> tuple[list[Dim | Read], Dim]:
        """The subscripts, and a condition under which those that are not data are in range."""
        index: list[Dim | Read] = []
        valid: Dim = 1
        for axis, (subscript, size) in enumerate(zip(subscripts(node), shape, strict=True)):
            if (position := self.formulas.dim(subscript)) is None:
                index.append(self._data_position(subscript, size))
                continue
            index.append(position)
            if bounds.stays_inside(self.domain, position, size, _ALWAYS) != 1:
                self._check_inside(subscript, position, size, f"axis {axis} of {name}")
                valid = self.known.value
        return index, valid

    def axes_of(self, index: Sequence[Dim | Read]) -> list[Atom]:
        return self.domain.ordered(
            axis for item in index for axis in (item.counters if isinstance(item, Read) else counters(item))
        )

    def safe_index(
        self, index: Sequence[Dim | Read], valid: Dim, axes: Sequence[Atom]
    ) -> Callable[..., list[Dim | Tensor]]:
        """The index for a gather or a scatter over those axes, in range even where it is not valid."""
        return lambda *i: [
            self.domain.spread(item, axes)
            if isinstance(item, Read)
            else at(sym.select(valid, item, 0), axes, i)
            for item in index
        ]

    @contextmanager
    def naming(self, node: ast.expr) -> Iterator[None]:
        """Has a failure at run time name this part of the text."""
        builder, outer = self.domain.builder, self.domain.builder.origin
        builder.origin = f"{outer}, at {self.formulas.text.of(node)}"
        try:
            yield
        finally:
            builder.origin = outer

    def _data_position(self, node: ast.expr, size: Dim) -> Read:
        position = self.value(node)
        if not dtypes.is_integer(position.dtype):
            remedy = "Divide with //, or convert it with int64(...)."
            raise self.formulas.text.error("a subscript must be an integer", node, remedy=remedy)
        # The primitives would count a negative one from the end.
        position = position.astype(INT64)
        position = self.select(self.apply("lt", position, self.number(0)), self.number(size), position)
        return self.select(self.mask, position, self.number(0)) if self.conditions else position

    def _check_inside(self, node: ast.expr, position: Dim, size: Dim, axis: str) -> None:
        text, known, domain = self.formulas.text, self.known, self.domain
        condition = bounds.stays_inside(domain, position, size, known)
        if condition == 1 or known.value == 0 or 0 in domain.extents.values():
            return
        remedy = "Narrow a range or add a condition with `where`, or read it with padded(...)."
        if bounds.can_try_all(domain, position, size, known):
            if (steps := bounds.escape(domain, position, size, known)) is None:
                return
            indices = {name: value for name, value in self.formulas.names.items() if counter(name) in steps}
            when = " and ".join(f"{name} = {sym.substitute(value, steps)}" for name, value in indices.items())
            reached = f"{sym.substitute(position, steps)}{when and f' when {when}'}"
            raise text.error(f"{axis} has size {size}, but this subscript is {reached}", node, remedy=remedy)
        if condition == 0:
            raise text.error(f"this subscript may leave {axis}, of size {size}", node, remedy=remedy)
        empty = [sym.equal(extent, 0) for extent in domain.extents.values()]
        message = f"this subscript may leave {axis}, of size {{}}" + shapes.escaped(text.pointing("", node))
        shapes.require(domain.builder, sym.either(condition, *empty), message, size)
