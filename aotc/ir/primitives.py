"""The primitives: all that passes and targets know. Each node holds one, with its operands, type and shape.

Index maps are written in `indexing.axes` of the node's own shape, unless they say otherwise.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from aotc.ir.dtypes import Array
from aotc.ir.symbolic import Atom, Dim, Expr, atoms, size

if TYPE_CHECKING:
    from aotc.ir.graph import Graph

Combiner = Literal["add", "mul", "max", "min"]

# How many runs the context has done before this one: what makes random operators draw afresh.
[RUN_NUMBER] = atoms(size("run_number", 0))


@dataclass(frozen=True)
class Primitive:
    def dims(self) -> Iterator[Expr]:
        """Every symbolic integer among the attributes."""
        pending: list[Any] = list(vars(self).values())
        for item in pending:
            if isinstance(item, Expr):
                yield item
            elif isinstance(item, tuple):
                pending.extend(item)

    @property
    def binds(self) -> tuple[Atom, ...]:
        """The symbols that get their values here."""
        return ()


# Sources.


@dataclass(frozen=True)
class Input(Primitive):
    """An input of the model, or a value that a loop carries into its body."""

    name: str
    # For each axis, the symbol that takes its size from the caller's tensor.
    sizes: tuple[Atom | None, ...] = ()

    @property
    def binds(self) -> tuple[Atom, ...]:
        return tuple(size for size in self.sizes if size)


@dataclass(frozen=True, eq=False)
class Constant(Primitive):
    array: Array

    __eq__, __hash__ = object.__eq__, object.__hash__


@dataclass(frozen=True)
class Formula(Primitive):
    """Integers or booleans that follow from their position and the symbols: shapes, ranges, causal masks."""

    element: Dim


# Data movement.


@dataclass(frozen=True)
class View(Primitive):
    """`x[index]` where `valid`, and `fill` elsewhere: reshape, transpose, slice, broadcast, pad, windows."""

    index: tuple[Dim, ...]
    valid: Dim = 1
    fill: float = 0


@dataclass(frozen=True)
class Concat(Primitive):
    axis: int


@dataclass(frozen=True)
class Gather(Primitive):
    """`x[index]`, where each None stands for the next operand, which has the node's shape.

    A negative index counts from the end, and one out of range fails the run.
    """

    index: tuple[Dim | None, ...]


@dataclass(frozen=True)
class Scatter(Primitive):
    """A copy of `x` with `updates` put at `index`, one after another in row-major order.

    The operands are `x`, `updates` and the indices. `index` is as in `Gather`, in the axes of `updates`.
    """

    index: tuple[Dim | None, ...]
    combiner: Combiner | None = None


# Arithmetic.


@dataclass(frozen=True)
class Elementwise(Primitive):
    """A function of `elementwise.FUNCTIONS`. Every operand has the node's shape."""

    function: str


@dataclass(frozen=True)
class Reduce(Primitive):
    """Reduces `axes` to size 1. The arg kinds take one axis, and give the first of equal positions."""

    kind: Combiner | Literal["argmax", "argmin"]
    axes: tuple[int, ...]


@dataclass(frozen=True)
class MatMul(Primitive):
    """`y[*rows, n] = sum(a[*rows, *k] * b[*rows[batch], *k, n] for k)`.

    `batch` lists the axes of the result on which `b` depends too. 8-bit operands give 32-bit sums,
    and fp16 ones may give fp32.
    """

    batch: tuple[int, ...] = ()
    approximate: bool = False  # the kernel may round the operands to 16 bits


@dataclass(frozen=True)
class Conv(Primitive):
    """Channels last: `x[batch, *space, channels]` with `w[*window, channels // groups, outputs]`."""

    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    pads: tuple[Dim, ...]  # before each axis; the node's shape implies those after
    groups: int = 1
    approximate: bool = False  # as in `MatMul`


@dataclass(frozen=True)
class Scan(Primitive):
    """Running totals along the last axis, each including its own element."""

    combiner: Combiner


@dataclass(frozen=True)
class Sort(Primitive):
    """The positions that sort the last axis; only the first of them, if the node's last axis is shorter.

    Equal values keep their order, and NaN is the greatest.
    """

    descending: bool = False


# Steps of the host program. These give no tensor of their own.


@dataclass(frozen=True)
class Guard(Primitive):
    """Fails the run unless `condition` holds. `message` is formatted with `values`."""

    condition: Dim
    message: str
    values: tuple[Dim, ...] = ()


@dataclass(frozen=True)
class Read(Primitive):
    """Binds a symbol to each element of a small int64 tensor."""

    symbols: tuple[Atom, ...]

    @property
    def binds(self) -> tuple[Atom, ...]:
        return self.symbols


@dataclass(frozen=True)
class Control(Primitive):
    """Runs nested graphs. Its last operands are the outer tensors that they use."""

    bodies: tuple[Graph, ...]
    # For each axis of each result, the symbol that takes its size from what the bodies gave.
    sizes: tuple[tuple[Atom | None, ...], ...]

    @property
    def binds(self) -> tuple[Atom, ...]:
        return tuple(size for sizes in self.sizes for size in sizes if size)


@dataclass(frozen=True)
class If(Control):
    """The outputs of the first body if `condition` holds, else those of the second."""

    condition: Dim


@dataclass(frozen=True)
class Loop(Control):
    """Runs its body up to `limit` times, and again only while `proceed` holds at its end.

    The body's inputs are the carried values, which start as the first operands. Its outputs are their next
    values, and then values to stack along a new first axis. The results are in that order too.
    """

    iteration: Atom
    limit: Dim
    proceed: Dim

    @property
    def binds(self) -> tuple[Atom, ...]:
        return (*super().binds, self.iteration)


@dataclass(frozen=True)
class Result(Primitive):
    """One of the results of its operand, a `Control`."""

    position: int
