"""Tensors, the graphs that hold them, and the builder that adds them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any, TypeAlias

import networkx as nx

from aotc.errors import Error
from aotc.ir import indexing, ops
from aotc.ir import primitives as prim
from aotc.ir import symbolic as sym
from aotc.ir.dtypes import Array, DType
from aotc.ir.indexing import Shape
from aotc.ir.symbolic import Atom, Dim, Expr

Operand: TypeAlias = "Tensor | Dim | float | Array"
# Each kernel that uses an unfolded constant computes all of it, so a longer chain is treated as data.
_DEEPEST_CONSTANT = 48


class Tensor:
    """A node, and the value that it computes. Arithmetic on it adds nodes to the graph being built."""

    __array_ufunc__ = None  # so that NumPy leaves `array * tensor` to us

    def __init__(
        self, builder: Builder, op: prim.Primitive, inputs: tuple[Tensor, ...], dtype: DType, shape: Shape
    ) -> None:
        self.builder, self.op, self.inputs, self.dtype, self.shape = builder, op, inputs, dtype, shape
        self.origin = builder.origin  # the ONNX node that this came from
        self.number = next(builder.numbers)  # operands have lower ones
        self.depth: int = 1 + max((x.depth for x in inputs), default=0)  # of the longest chain that ends here
        fixed = isinstance(op, prim.Constant | prim.Formula) or (
            1 < self.depth <= _DEEPEST_CONSTANT and all(x.is_constant for x in inputs)
        )
        # Known at build time. It has not been folded if that would make the bundle larger.
        self.is_constant: bool = fixed and not self.symbols and not isinstance(op, prim.Control | prim.Read)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @cached_property
    def size(self) -> Dim:
        return sym.product(self.shape)

    @property
    def nbytes(self) -> Dim:
        return self.size * self.dtype.itemsize

    @property
    def axes(self) -> indexing.Index:
        return indexing.axes(self.shape)

    @cached_property
    def symbols(self) -> frozenset[Atom]:
        """The symbols that must have values before this node runs."""
        if isinstance(self.op, prim.Constant):
            return frozenset()
        used = frozenset[Atom]().union(*map(sym.symbols, (*self.shape, *self.op.dims())))
        if isinstance(self.op, prim.Control):
            inner = [node for body in self.op.bodies for node in (*body.nodes, *body.outputs)]
            used = used.union(*(node.symbols for node in inner))
            used -= {symbol for body in self.op.bodies for node in body.nodes for symbol in node.op.binds}
        return used.difference(self.op.binds)

    def __repr__(self) -> str:
        return f"%{self.number}: {self.dtype.name}{list(self.shape)}"

    def __bool__(self) -> bool:
        return True

    # fmt: off
    def __add__(self, other: Operand) -> Tensor: return ops.apply("add", self, other)
    def __radd__(self, other: Operand) -> Tensor: return ops.apply("add", other, self)
    def __sub__(self, other: Operand) -> Tensor: return ops.apply("sub", self, other)
    def __rsub__(self, other: Operand) -> Tensor: return ops.apply("sub", other, self)
    def __mul__(self, other: Operand) -> Tensor: return ops.apply("mul", self, other)
    def __rmul__(self, other: Operand) -> Tensor: return ops.apply("mul", other, self)
    def __truediv__(self, other: Operand) -> Tensor: return ops.apply("div", self, other)
    def __rtruediv__(self, other: Operand) -> Tensor: return ops.apply("div", other, self)
    def __and__(self, other: Operand) -> Tensor: return ops.apply("and", self, other)
    def __or__(self, other: Operand) -> Tensor: return ops.apply("or", self, other)
    def __xor__(self, other: Operand) -> Tensor: return ops.apply("xor", self, other)
    def __lshift__(self, other: Operand) -> Tensor: return ops.apply("shl", self, other)
    def __rshift__(self, other: Operand) -> Tensor: return ops.apply("shr", self, other)
    def __lt__(self, other: Operand) -> Tensor: return ops.apply("lt", self, other)
    def __le__(self, other: Operand) -> Tensor: return ops.apply("le", self, other)
    def __gt__(self, other: Operand) -> Tensor: return ops.apply("lt", other, self)
    def __ge__(self, other: Operand) -> Tensor: return ops.apply("le", other, self)
    def __neg__(self) -> Tensor: return ops.apply("neg", self)
    def __abs__(self) -> Tensor: return ops.apply("abs", self)
    def __invert__(self) -> Tensor: return ops.apply("not", self)
    def __matmul__(self, other: Tensor) -> Tensor: return ops.matmul(self, other)
    def __getitem__(self, key: Any) -> Tensor: return ops.subscript(self, key)
    def equals(self, other: Operand) -> Tensor: return ops.apply("eq", self, other)
    def astype(self, dtype: DType) -> Tensor: return ops.cast(self, dtype)
    def reshape(self, *shape: Dim) -> Tensor: return ops.reshape(self, shape)
    def transpose(self, *order: int) -> Tensor: return ops.transpose(self, order)
    # fmt: on

    def sum(self, axes: ops.Axes = None, keepdims: bool = False) -> Tensor:
        return ops.reduce("add", self, axes, keepdims)

    def max(self, axes: ops.Axes = None, keepdims: bool = False) -> Tensor:
        return ops.reduce("max", self, axes, keepdims)

    def min(self, axes: ops.Axes = None, keepdims: bool = False) -> Tensor:
        return ops.reduce("min", self, axes, keepdims)

    def mean(self, axes: ops.Axes = None, keepdims: bool = False) -> Tensor:
        return ops.mean(self, axes, keepdims)

    __iter__ = None  # `__getitem__` alone would make iteration endless


class Graph:
    """A model, a branch or a loop body. Nodes of a nested graph may use those of the graphs around it."""

    def __init__(self) -> None:
        # Edges run from each node to the nodes that use its value or a symbol that it binds. The order of
        # the nodes is the program's: a guard comes before all that relies on it.
        self.dag: nx.DiGraph[Tensor] = nx.DiGraph()
        self.inputs: list[Tensor] = []
        self.outputs = ()
        self.binders: dict[Atom, Tensor] = {}

    @property
    def outputs(self) -> Sequence[Tensor]:
        return self._outputs

    @outputs.setter
    def outputs(self, tensors: Sequence[Tensor]) -> None:
        self._outputs, self._output_set = tuple(tensors), frozenset(tensors)

    @property
    def nodes(self) -> list[Tensor]:
        return list(self.dag)

    def append(self, node: Tensor) -> None:
        self.dag.add_node(node)
        binders = [self.binders[symbol] for symbol in node.symbols if symbol in self.binders]
        self.dag.add_edges_from((source, node) for source in (*node.inputs, *binders) if source in self.dag)
        self.binders.update(dict.fromkeys(node.op.binds, node))

    def users(self, node: Tensor) -> list[Tensor]:
        """Those that take its value, and not just a symbol that it binds."""
        return [user for user in self.dag.successors(node) if not node.op.binds or node in user.inputs]

    def used_once(self, node: Tensor) -> bool:
        return node in self.dag and self.dag.out_degree(node) == 1 and not self.is_output(node)

    def is_output(self, node: Tensor) -> bool:
        return node in self._output_set

    def captured(self) -> list[Tensor]:
        """The tensors of outer graphs that this one uses."""
        used = [*(x for node in self.dag for x in node.inputs), *self.outputs]
        return list(dict.fromkeys(x for x in used if x not in self.dag))

    def finish(self, outputs: Sequence[Tensor], needed: Sequence[Dim] = ()) -> Graph:
        """Sets the outputs, and drops what neither they, the guards nor the `needed` values depend on."""
        self.outputs = outputs
        live = {*outputs, *self.inputs}
        live.update(self.binders[s] for dim in needed for s in sym.symbols(dim) if s in self.binders)
        for node in reversed(self.nodes):
            if node in live or isinstance(node.op, prim.Guard):
                live.update(self.dag.predecessors(node))
            else:
                self.dag.remove_node(node)
        return self

    def walk(self) -> Iterator[Tensor]:
        """Every node, those of nested graphs too."""
        for node in self.dag:
            if isinstance(node.op, prim.Control):
                for body in node.op.bodies:
                    yield from body.walk()
            yield node

    def __str__(self) -> str:
        lines = []
        for node in self.dag:
            nested = node.op.bodies if isinstance(node.op, prim.Control) else ()
            op = type(node.op).__name__ if nested or isinstance(node.op, prim.Constant) else node.op
            lines.append(f"{node} = {op} {' '.join(f'%{x.number}' for x in node.inputs)}  # {node.origin}")
            lines += [f"    {line}" for body in nested for line in str(body).splitlines()]
        return "\n".join([*lines, f"return {' '.join(f'%{x.number}' for x in self.outputs)}"])


class Builder:
    """Adds nodes to the innermost open graph, and never the same node twice."""

    def __init__(self, allowance: float = math.inf) -> None:
        self.allowance = allowance  # how many more nodes may be asked for
        self.origin = ""
        self.numbers = itertools.count()
        self._scopes: list[tuple[Graph, dict[Any, Tensor]]] = [(Graph(), {})]
        self._symbols = itertools.count()
        # The model's names for its open axes. Two axes of one name are unified where they meet.
        self.labels: dict[Dim, str] = {}
        # What those names say of each symbol: "past + 1" is one more than any axis named "past".
        self.named: dict[Atom, Dim] = {}
        # Pairs of sizes that guards of the outermost graph make equal.
        self.equalities: list[tuple[Dim, Dim]] = []
        # The iteration numbers of the loops being built, the outermost first.
        self.iterations: list[Dim] = []

    @property
    def graph(self) -> Graph:
        return self._scopes[-1][0]

    @property
    def outermost(self) -> Graph:
        return self._scopes[0][0]

    def binder(self, symbol: Atom) -> Tensor | None:
        """The node of an open graph that gives a symbol its value."""
        return next((graph.binders[symbol] for graph, _ in self._scopes if symbol in graph.binders), None)

    @property
    def is_nested(self) -> bool:
        return len(self._scopes) > 1

    @contextmanager
    def nested(self, *iterations: Dim) -> Iterator[Graph]:
        self._scopes.append((Graph(), {}))
        outer, self.iterations = self.iterations, [*self.iterations, *iterations]
        try:
            yield self.graph
        finally:
            self._scopes.pop()
            self.iterations = outer

    def add(
        self,
        op: prim.Primitive,
        inputs: Sequence[Tensor],
        dtype: DType,
        shape: Sequence[Dim],
        key: Any = None,
    ) -> Tensor:
        """The node as given, without simplifying. `key` stands for `op` when looking for a twin."""
        self.spend(1)
        key = (op if key is None else key, tuple(inputs), dtype, tuple(shape))
        for _, known in reversed(self._scopes):
            twin: Tensor | None = known.get(key)
            if twin:
                return twin
        node = self._scopes[-1][1][key] = Tensor(self, op, tuple(inputs), dtype, tuple(shape))
        self.graph.append(node)
        if isinstance(op, prim.Input):
            self.graph.inputs.append(node)
        return node

    def spend(self, amount: int) -> None:
        self.allowance -= amount
        if self.allowance < 0:
            raise Error(f"{self.origin}: the model unrolls into too many operations for its number of nodes")

    def symbol(self, stem: str, hint: int, signed: bool = False) -> Expr:
        """A new symbol. `stem` must be a C identifier."""
        return (sym.value if signed else sym.size)(f"{stem}_{next(self._symbols)}", hint)
