"""Builds branches and loops from Python functions."""

from collections.abc import Callable, Sequence

from aotc.ir import ops, shapes
from aotc.ir import primitives as prim
from aotc.ir import symbolic as sym
from aotc.ir.dtypes import BOOL, DType
from aotc.ir.graph import Builder, Graph, Tensor
from aotc.ir.indexing import Shape
from aotc.ir.shapes import InvalidGraph
from aotc.ir.symbolic import Atom, Dim

# Takes the iteration number and the carried values. Gives whether to go on, the next carried values, and
# the values to stack.
LoopBody = Callable[[Dim, list[Tensor]], tuple[Dim, Sequence[Tensor], Sequence[Tensor]]]


class BranchesDiffer(InvalidGraph):
    """The two branches give tensors of different ranks or types."""


def condition_of(x: Tensor) -> Dim:
    """The truth of a one-element tensor."""
    [value] = ops.to_dims(x.astype(BOOL).reshape(1), signed=False, hint=1)
    return sym.at_least(value, 1)


def branch(
    builder: Builder,
    condition: Dim,
    then: Callable[[], Sequence[Tensor]],
    otherwise: Callable[[], Sequence[Tensor]],
) -> list[Tensor]:
    """The results of `then` if the condition holds, else those of `otherwise`.

    A branch that is invalid fails the runs that take it.
    """
    if isinstance(condition, int):
        return list((then if condition else otherwise)())
    bodies: list[Graph] = []
    failures: dict[int, InvalidGraph] = {}
    for side, build in enumerate((then, otherwise)):
        with builder.nested() as body:
            try:
                bodies.append(body.finish(build()))
            except BranchesDiffer:
                raise
            except InvalidGraph as failure:
                failures[side] = failure
    if len(failures) == 2:
        raise failures[0]
    for side, problem in failures.items():
        shapes.require(builder, condition if side else sym.negate(condition), shapes.escaped(str(problem)))
        return list((then if side else otherwise)())
    first, second = (body.outputs for body in bodies)
    if [(x.dtype, x.rank) for x in first] != [(x.dtype, x.rank) for x in second]:
        raise BranchesDiffer(f"the branches give different types or ranks: {first} and {second}")
    inner = _bound_in(bodies)
    results = [_merged(builder, x.shape, y.shape, inner) for x, y in zip(first, second, strict=True)]
    op = prim.If(tuple(bodies), tuple(sizes for _, sizes in results), condition)
    return add_control(
        builder, op, [], [(x.dtype, shape) for x, (shape, _) in zip(first, results, strict=True)]
    )


def loop(builder: Builder, limit: Dim, initial: Sequence[Tensor], build: LoopBody) -> list[Tensor]:
    """The last carried values and then the stacked ones, after up to `limit` iterations.

    `build` may be called more than once: a carried size is taken to be fixed until it is seen to change.
    """
    if limit == 1:
        _, carried, stacked = build(0, list(initial))
        return [*carried, *(x[None] for x in stacked)]
    changing: set[tuple[int, int]] = set()
    while True:
        iteration = builder.symbol("iteration", 0)
        with builder.nested(iteration) as body:
            for position, x in enumerate(initial):
                shape, sizes = _opened(
                    builder, x.shape, [(position, axis) in changing for axis in range(x.rank)]
                )
                builder.add(prim.Input(f"{iteration}_{position}", sizes), (), x.dtype, shape)
            proceed, carried, stacked = build(iteration, list(body.inputs))
            body.finish([*carried, *stacked], [proceed])
        if [(x.dtype, x.rank) for x in initial] != [(x.dtype, x.rank) for x in carried]:
            raise InvalidGraph(f"a loop changes the type or rank of what it carries: {initial} to {carried}")
        changed = {
            (position, axis)
            for position, (before, after) in enumerate(zip(body.inputs, carried, strict=True))
            for axis in range(before.rank)
            if before.shape[axis] != after.shape[axis]
        }
        if changed <= changing:
            break
        changing |= changed
    assert iteration.atom
    inner = _bound_in([body]) | {iteration.atom}
    count = sym.maximum(limit, 0) if proceed == 1 else iteration
    result_shapes = [*(x.shape for x in body.inputs), *((count, *x.shape) for x in stacked)]
    results = [_merged(builder, shape, shape, inner) for shape in result_shapes]
    op = prim.Loop((body,), tuple(sizes for _, sizes in results), iteration.atom, limit, proceed)
    types = [(x.dtype, shape) for x, (shape, _) in zip(body.outputs, results, strict=True)]
    return add_control(builder, op, initial, types)


def add_control(
    builder: Builder, op: prim.Control, operands: Sequence[Tensor], results: Sequence[tuple[DType, Shape]]
) -> list[Tensor]:
    node = control_node(builder, op, operands)
    return [builder.add(prim.Result(position), [node], *result) for position, result in enumerate(results)]


def control_node(builder: Builder, op: prim.Control, operands: Sequence[Tensor]) -> Tensor:
    captured = dict.fromkeys(x for body in op.bodies for x in body.captured())
    return builder.add(op, [*operands, *captured], BOOL, ())


def _bound_in(bodies: Sequence[Graph]) -> set[Atom]:
    return {symbol for body in bodies for node in body.nodes for symbol in node.op.binds}


def _merged(builder: Builder, a: Shape, b: Shape, inner: set[Atom]) -> tuple[Shape, tuple[Atom | None, ...]]:
    """A result's shape as seen from outside, with a new symbol for each size that only the bodies know."""
    return _opened(
        builder, a, [x != y or not inner.isdisjoint(sym.symbols(x)) for x, y in zip(a, b, strict=True)]
    )


def _opened(builder: Builder, shape: Shape, unknown: Sequence[bool]) -> tuple[Shape, tuple[Atom | None, ...]]:
    symbols = [
        builder.symbol("size", max(sym.estimate(size), 1)) if is_unknown else None
        for size, is_unknown in zip(shape, unknown, strict=True)
    ]
    opened = tuple(size if symbol is None else symbol for size, symbol in zip(shape, symbols, strict=True))
    return opened, tuple(None if symbol is None else symbol.atom for symbol in symbols)
