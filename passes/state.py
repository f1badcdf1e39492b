"""Turns outputs that the caller would feed back as inputs into state, which stays in the context.

A state that the model only appends to is stored with that axis outermost. The new part then lies right after
the old, so the host program has a kernel write it there, and moves nothing else.
"""

import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from aotc.errors import Error
from aotc.ir import Graph, Tensor, ops, shapes
from aotc.ir import primitives as prim
from aotc.ir import symbolic as sym
from aotc.ir.rewrite import rewrite
from aotc.ir.symbolic import Atom, Dim
from aotc.signature import Signature, State


@dataclass(frozen=True)
class StateInput(prim.Input):
    """An input that the context supplies: zeros at first, and then what the run before gave."""

    number: int = 0
    first_sizes: tuple[Dim, ...] = ()  # for each axis
    output: int = 0  # the position of its next value among the graph's outputs
    appended: int | None = None  # that of the part which the next value adds, along the first axis


def keep_state(graph: Graph, signature: Signature, wanted: Mapping[str, str]) -> tuple[Graph, Signature]:
    """`wanted` has the input for each output. The graph's first outputs remain the signature's."""
    if not wanted:
        return graph, signature
    inputs = {spec.name: x for spec, x in zip(signature.inputs, graph.inputs, strict=True)}
    outputs = {spec.name: y for spec, y in zip(signature.outputs, graph.outputs, strict=True)}
    pairs = _match(wanted, list(outputs), list(inputs))
    given = [x for name, x in inputs.items() if name not in pairs.values()]
    shown = [position for position, spec in enumerate(signature.outputs) if spec.name not in pairs]
    if not shown:
        raise Error("every output is a state, so the bundle would give nothing\n  Leave one out of --state.")
    labels = {
        symbol: label
        for spec, x in zip(signature.inputs, graph.inputs, strict=True)
        for symbol, label in zip(_sizes(x), spec.shape or (), strict=True)
        if symbol and isinstance(label, str)
    }
    links = [_Link.of(inputs[x], outputs[y], y, given, labels) for y, x in pairs.items()]

    sizes = _first_run_sizes(graph, given, links)
    described = zip(signature.inputs, signature.examples, graph.inputs, strict=True)
    kept = [
        (spec, replace(example, shape=tuple(int(sym.evaluate(n, sizes.__getitem__)) for n in x.shape)))
        for spec, example, x in described
        if x in given
    ]
    return _relinked(graph, links, shown), replace(
        signature,
        inputs=tuple(spec for spec, _ in kept),
        examples=tuple(example for _, example in kept),
        outputs=tuple(signature.outputs[position] for position in shown),
        states=tuple(State(y, x, link.axis) for (y, x), link in zip(pairs.items(), links, strict=True)),
    )


def _match(wanted: Mapping[str, str], outputs: Sequence[str], inputs: Sequence[str]) -> dict[str, str]:
    """A `*` in an output's name stands for any text, and in the input's for the same."""
    pairs: dict[str, str] = {}
    for pattern, target in wanted.items():
        expression = (
            re.escape(pattern) if pattern in outputs else "(.*)".join(map(re.escape, pattern.split("*", 1)))
        )
        matches = [match for name in outputs if (match := re.fullmatch(expression, name, re.DOTALL))]
        if not matches:
            raise Error(
                f'the model has no output "{pattern}" to keep as state\n  It has: {", ".join(outputs)}.'
            )
        for match in matches:
            name = target.replace("*", match[1], 1) if match.groups() else target
            if name not in inputs:
                raise Error(
                    f'the model has no input "{name}" to keep as state\n  It has: {", ".join(inputs)}.'
                )
            if match[0] in pairs or name in pairs.values():
                raise Error(f'"{match[0]}" or "{name}" is in two states\n  Pair each output with one input.')
            pairs[match[0]] = name
    return pairs


@dataclass(frozen=True)
class _Link:
    x: Tensor
    y: Tensor  # becomes `x` of the next run
    axis: int | None  # along which `y` appends to `x`
    first: tuple[Dim, ...]  # the shape that `x` starts with

    @classmethod
    def of(
        cls, x: Tensor, y: Tensor, output: str, given: Sequence[Tensor], labels: Mapping[Atom, str]
    ) -> "_Link":
        assert isinstance(x.op, prim.Input)
        clash = any(
            isinstance(a, int) and sym.equal(a, b) == 0 for a, b in zip(x.shape, y.shape, strict=False)
        )
        if (x.dtype, x.rank) != (y.dtype, y.rank) or clash:
            raise Error(
                f'output "{output}" is {y.dtype.name}{list(y.shape)}, so it cannot become input '
                f'"{x.op.name}", which is {x.dtype.name}{list(x.shape)}'
            )
        axis = y.op.axis if isinstance(y.op, prim.Concat) and y.inputs[0] is x else None
        first = [0 if k == axis else _first_size(x, y, k, given, labels) for k in range(x.rank)]
        return cls(x, y, axis, tuple(first))


def _sizes(x: Tensor) -> tuple[Atom | None, ...]:
    assert isinstance(x.op, prim.Input)
    return x.op.sizes


def _first_size(x: Tensor, y: Tensor, axis: int, given: Sequence[Tensor], labels: Mapping[Atom, str]) -> Dim:
    """An open axis starts at the size that the caller's inputs imply for it, such as the batch's."""
    known = {
        symbol: n for other in given for symbol, n in zip(_sizes(other), other.shape, strict=True) if symbol
    }
    own, label = x.shape[axis], labels.get(symbol) if (symbol := _sizes(x)[axis]) else None
    alike = [s.expr for s, size in known.items() if size == own or (label and labels.get(s) == label)]
    for size in (own, *alike, y.shape[axis]):
        if sym.symbols(size) <= known.keys():
            return size
    if y.shape[axis] != own:  # it grows, as a window does until it is full
        return 0
    assert isinstance(x.op, prim.Input)
    raise Error(
        f'nothing tells the first size of axis {axis} of state "{x.op.name}"\n  Fix it with --shape or --dim.'
    )


def _first_run_sizes(graph: Graph, given: Sequence[Tensor], links: Sequence[_Link]) -> dict[Atom, int]:
    """The typical sizes, but with the states as they start. A mask over a cache shrinks with the cache."""
    sizes = {symbol: symbol.hint for x in given for symbol in x.op.binds}
    own, lengths = list(sizes), set()
    for link in links:
        for symbol, first in zip(_sizes(link.x), link.first, strict=True):
            if symbol:
                sizes[symbol] = sym.estimate(first)
                lengths.add(symbol.hint - sizes[symbol])
    guards = [node.op.condition for node in graph.nodes if isinstance(node.op, prim.Guard)]
    guards = [condition for condition in guards if sym.symbols(condition) <= sizes.keys()]

    def failures(trial: Mapping[Atom, int]) -> int:
        return sum(not sym.evaluate(condition, trial.__getitem__) for condition in guards)

    for symbol, length in itertools.product(own, sorted(lengths)):
        shorter = sizes | {symbol: max(sizes[symbol] - length, 1)}
        sizes = min(sizes, shorter, key=failures)
    return sizes


def _relinked(graph: Graph, links: Sequence[_Link], shown: Sequence[int]) -> Graph:
    by_input = {link.x: link for link in links}
    growing = {link.y: link for link in links if link.axis is not None}
    parts = {link: len(shown) + len(links) + number for number, link in enumerate(growing.values())}
    stored: dict[_Link, Tensor] = {}
    grown: dict[_Link, tuple[Tensor, Tensor]] = {}  # the whole next value, and its new part

    def as_stored(x: Tensor, link: _Link) -> Tensor:
        return ops.moveaxis(x, link.axis, 0) if link.axis else x

    def as_modelled(x: Tensor, link: _Link) -> Tensor:
        return ops.moveaxis(x, 0, link.axis) if link.axis else x

    def rule(_: Graph, node: Tensor, copy: Tensor) -> Tensor | None:
        if link := by_input.get(node):
            assert isinstance(node.op, prim.Input)
            axis = link.axis
            order = sorted(range(node.rank), key=lambda k: k != axis)
            number = links.index(link)
            sizes, first = tuple(node.op.sizes[k] for k in order), tuple(link.first[k] for k in order)
            op = StateInput(node.op.name, sizes, number, first, len(shown) + number, parts.get(link))
            copy.builder.graph.inputs.remove(copy)  # nothing uses it, so it goes
            stored[link] = copy.builder.add(op, (), node.dtype, [node.shape[k] for k in order])
            return as_modelled(stored[link], link)
        if (link := growing.get(node)) and link.axis is not None:
            part = ops.apply("copy", as_stored(ops.concat(copy.inputs[1:], link.axis), link))
            grown[link] = ops.concat([stored[link], part], 0), part
            return as_modelled(grown[link][0], link)
        return None

    result = rewrite(graph, rule)
    rewritten = dict(zip(graph.outputs, result.outputs, strict=True))
    nexts = [grown[link][0] if link in grown else rewritten[link.y] for link in links]
    for link, y in zip(links, nexts, strict=True):
        assert isinstance(link.x.op, prim.Input)
        message = f'state "{shapes.escaped(link.x.op.name)}" has a fixed size of {{}}, but would get {{}}'
        for before, after in zip(stored[link].shape, y.shape, strict=True):
            if isinstance(before, int):
                shapes.require(y.builder, sym.equal(before, after), message, before, after)
    return result.finish([*(result.outputs[k] for k in shown), *nexts, *(grown[link][1] for link in parts)])
