"""Scans, sorts and scatters: independent tasks that are each a serial loop, the same on every target."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Protocol

from aotc.ir import indexing
from aotc.ir import primitives as prim
from aotc.ir import symbolic as sym
from aotc.ir.symbolic import Dim
from aotc.passes.groups import Group
from aotc.passes.outputs import copy_of
from aotc.targets import scalars
from aotc.targets.kernel import Launch
from aotc.targets.printer import Printer


class EachTask(Protocol):
    def __call__(self, template: str, printer: Printer, tasks: Dim, task_cost: Dim, **context: Any) -> Launch:
        """Renders a template that extends `each`, whose block `task` runs once for each `task`."""


def lower(group: Group, each_task: EachTask, pointwise: Callable[[Group], list[Launch]]) -> list[Launch]:
    """`pointwise` lowers a group without an anchor."""
    [node] = group.anchors
    if isinstance(node.op, prim.Scatter):
        return [*_copy_first_operand(group, pointwise), _scatter(group, node.op, each_task)]
    rows, length = sym.product(node.shape[:-1]), node.inputs[0].shape[-1]
    row = indexing.unflatten(sym.index("task", rows), node.shape[:-1])
    template, cost = (
        ("scan", length * 4)
        if isinstance(node.op, prim.Scan)
        else ("sort", length * 4 + node.shape[-1] * 100)
    )
    return [
        each_task(f"templates/{template}.c.j2", Printer(group), rows, cost, node=node, row=row, length=length)
    ]


def _copy_first_operand(group: Group, pointwise: Callable[[Group], list[Launch]]) -> list[Launch]:
    copy = copy_of(group.output.inputs[0])
    launches = pointwise(Group((*group.nodes[:-1], copy), group.inputs))
    return [
        replace(x, arguments=tuple(group.output if a is copy else a for a in x.arguments)) for x in launches
    ]


def _scatter(group: Group, op: prim.Scatter, each_task: EachTask) -> Launch:
    """Updates that differ along an axis which they keep in the result cannot collide, so run at once."""
    node = group.output
    _, updates, *operands = node.inputs
    apart = [axis != 0 and axis in op.index for axis in updates.axes]
    parallel, serial = (
        [n for n, kept in zip(updates.shape, apart, strict=True) if kept == side] for side in (True, False)
    )
    tasks, steps = sym.product(parallel), sym.product(serial)
    outer = iter(indexing.unflatten(sym.index("task", tasks), parallel))
    inner = iter(indexing.unflatten(sym.index("step", steps), serial))
    index = [next(outer if kept else inner) for kept in apart]

    printer = Printer(group)
    block = printer.block()
    value = block.value(updates, index)
    place = printer.element(node, block.positions(node, op.index, operands, index))
    if op.combiner:
        both = [scalars.widened(place, node.dtype), value]
        value = f"({scalars.call(op.combiner, both, node.dtype, node.dtype)})"
    block.emit(f"{place} = {scalars.narrowed(value, node.dtype)};")
    return each_task("templates/scatter.c.j2", printer, tasks, steps * 8, steps=steps, update=str(block))
