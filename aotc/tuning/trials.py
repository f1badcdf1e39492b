"""A program that runs one group under several schedules, each much as it would run inside its model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np
import onnx

from aotc.ir import Builder, Tensor, dtypes, indexing, ops
from aotc.ir import primitives as prim
from aotc.ir import symbolic as sym
from aotc.ir.dtypes import BOOL, FLOAT64, INT64, Array, DType
from aotc.ir.symbolic import Expr
from aotc.passes.groups import Group
from aotc.passes.outputs import copy_of
from aotc.signature import Example, Signature, TensorSpec
from aotc.targets.backend import Sources, write_sources
from aotc.targets.kernel import Argument, Launch, Weight, Workspace
from aotc.tuning.jobs import Check
from aotc.tuning.plans import Plan

CACHE_BYTES = 48 << 20  # more than the caches of most processors hold
_ROWS = 64  # of the ballast, so that all threads read some


@dataclass(frozen=True)
class Trial:
    signature: Signature  # with an output for each schedule
    sources: Sources
    spans: Sequence[slice]  # each schedule's own steps


def write_trial(plan: Plan, group: Group, schedules: Sequence[Any], ballast_bytes: int) -> Trial:
    """At typical sizes. Before each schedule's turn:

    - `ballast_bytes` are read, which pushes the weights as far away as the rest of a model would;
    - the inputs are written anew, as the kernels before it would leave them;
    - the output is spoiled, so that what the schedule fails to write cannot pass for right.
    """
    builder, launches, spans = Builder(), dict[Group, list[Launch]](), []
    given = [_input(builder, x.dtype, sym.estimate(x.size)) for x in group.inputs]
    ballast = ballast_bytes and _input(builder, INT64, _ROWS, ballast_bytes // (8 * _ROWS)).sum(
        1, keepdims=True
    )
    dtype, size = group.output.dtype, sym.estimate(group.output.size)
    spoiled = ops.full(
        builder, [size], float("nan") if dtypes.is_float(dtype) else dtypes.limits(dtype)[1], dtype
    )
    lowered: dict[tuple[Any, ...], tuple[Group, list[Launch]]] = {}

    def add(*nodes: Tensor, reading: tuple[Tensor, ...]) -> Tensor:
        """A step around the trial itself. Those that are alike are lowered once."""
        step = Group(nodes, reading)
        kind = (len(nodes), step.output.op, step.output.dtype, step.output.shape)
        if kind not in lowered:
            lowered[kind] = step, plan.backend.lower(step) if step.output.size != 0 else []
        launches[step] = _rebound(lowered[kind][1], lowered[kind][0], reading, step.output)
        return step.output

    outputs, packers = [], dict[Weight, Callable[[], Array]]()
    for turn, schedule in enumerate(schedules):
        inputs = given
        if ballast:
            add(Tensor(builder, ballast.op, ballast.inputs, INT64, ballast.shape), reading=ballast.inputs)
            inputs = [add(copy_of(x), reading=(x,)) for x in given]
        result = copy_of(spoiled)
        result.is_constant = False  # the schedule writes over it
        add(*spoiled.inputs, spoiled, result, reading=())
        _, spoiling = launches.popitem()
        own = _rebound(plan.launches(group, schedule), group, inputs, result)
        own = [_with_own_weights(launch, turn, packers) for launch in own] if ballast else own
        launches[Group((result,), tuple(inputs))] = spoiling + own
        end = sum(map(len, launches.values()))
        spans.append(slice(end - len(own), end))
        outputs.append(add(copy_of(result), reading=(result,)))
    builder.graph.outputs = outputs
    signature = Signature(
        tuple(_spec(f"x{number}", x) for number, x in enumerate(builder.graph.inputs)),
        tuple(_spec(f"y{number}", y) for number, y in enumerate(outputs)),
        tuple(_example(group, x) for x in builder.graph.inputs),
    )
    return Trial(signature, write_sources(builder.graph, list(launches), launches, plan.backend), spans)


def check_for(group: Group) -> Check:
    floats = [x.dtype for x in (*group.anchors, group.output) if dtypes.is_float(x.dtype)]
    is_approximate = any(getattr(anchor.op, "approximate", False) for anchor in group.anchors)
    is_narrow = is_approximate or any(dtype.itemsize < 4 for dtype in floats)
    tolerance = 1e-2 if is_narrow else 1e-12 if floats and all(d == FLOAT64 for d in floats) else 1e-4
    return Check(tolerance, rounds=bool(floats))


def _input(builder: Builder, dtype: DType, *shape: int) -> Tensor:
    return builder.add(prim.Input(f"x{len(builder.graph.inputs)}"), (), dtype, shape)


def _spec(name: str, x: Tensor) -> TensorSpec:
    return TensorSpec(name, onnx.helper.np_dtype_to_tensor_dtype(x.dtype), indexing.typical(x.shape))


def _example(group: Group, x: Tensor) -> Example:
    """An integer may be an index, for which only 0 is safe. Else bytes are data, and wider ones masks."""
    shape = indexing.typical(x.shape)
    if x.dtype != BOOL and any(isinstance(node.op, prim.Gather) for node in group.nodes):
        return Example(shape, 0, 0)
    is_data = dtypes.is_integer(x.dtype) and x.dtype.itemsize == 1
    return Example(shape, *dtypes.limits(x.dtype)) if is_data else Example(shape)


def _with_own_weights(launch: Launch, turn: int, packers: dict[Weight, Callable[[], Array]]) -> Launch:
    """Weights that several schedules shared would stay in cache, and flatter them."""

    def marked(weight: Weight) -> Array:
        data = np.ascontiguousarray(packers[weight]()).reshape(-1).view(np.uint8)
        # A bundle stores equal contents once.
        return np.append(data, np.uint8(turn)) if data.nbytes < CACHE_BYTES else data

    weights = [x for x in launch.arguments if isinstance(x, Weight)]
    packers.update({x: cache(x.make) for x in weights if x not in packers})
    own = (Weight((x, turn), partial(marked, x)) if isinstance(x, Weight) else x for x in launch.arguments)
    return replace(launch, arguments=tuple(own))


def _rebound(
    launches: Sequence[Launch], group: Group, inputs: Sequence[Tensor], output: Tensor
) -> list[Launch]:
    """Those that run at typical sizes, with these sizes fixed and other buffers."""
    buffers = dict(zip((*group.inputs, group.output), (*inputs, output), strict=True))
    workspaces: dict[Workspace, Workspace] = {}

    def moved(argument: Argument) -> Argument:
        if isinstance(argument, Workspace):
            return workspaces.setdefault(argument, Workspace(sym.estimate(argument.nbytes)))
        if isinstance(argument, Tensor):
            return buffers.get(argument, argument)
        return sym.estimate(argument) if isinstance(argument, Expr) else argument

    return [
        replace(each, arguments=tuple(map(moved, each.arguments)), when=1, groups=sym.estimate(each.groups))
        for each in launches
        if sym.estimate(each.when) and sym.estimate(each.groups)
    ]
