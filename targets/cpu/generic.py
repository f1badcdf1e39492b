"""Elementwise kernels and reductions."""

from typing import Any

from aotc.ir import indexing
from aotc.ir import symbolic as sym
from aotc.ir.symbolic import Dim
from aotc.passes.groups import Group
from aotc.targets import loops
from aotc.targets.catalog import Cpu
from aotc.targets.kernel import Launch
from aotc.targets.printer import Printer
from aotc.targets.reductions import Reduction
from aotc.targets.rendering import render_launch

_PIECE = 4096  # elements of a long row in one task


def pointwise(cpu: Cpu, group: Group) -> Launch:
    nest = loops.choose_nest(group, group.output.shape, Printer.store)
    segments = loops.segments(group, nest, Printer.store)
    is_flat = len(segments) == 1 and sym.at_least(_PIECE, nest.inner) != 1
    return _render(cpu, "pointwise", group, nest=nest, segments=segments, is_flat=is_flat, piece=_PIECE)


def reduction(cpu: Cpu, group: Group) -> Launch:
    r = Reduction(group)
    if r.is_along_memory:
        row = indexing.unflatten(sym.index("row", r.rows), r.row_shape)
        nest = loops.choose_nest(
            group, r.reduced_shape, lambda printer, position: r.probe(printer, row, position)
        )
        vectors = 4 if sym.estimate(nest.inner) >= 8 * _lanes(cpu) and isinstance(nest.inner, int) else 1
        kept = [x for each in r.passes for x in each.keeps]
        return _render(cpu, "reduce_rows", group, reduction=r, row=row, nest=nest, vectors=vectors, kept=kept)
    position = indexing.axes(r.reduced_shape, "along")
    nest = loops.choose_nest(group, r.row_shape, lambda printer, row: r.probe(printer, row, position))
    whole = (n * _lanes(cpu) for n in (8, 6, 4, 3, 2) if sym.mod(nest.inner, n * _lanes(cpu)) == 0)
    width = next(whole, 8 * _lanes(cpu))
    return _render(cpu, "reduce_columns", group, reduction=r, position=position, nest=nest, width=width)


def each_task(template: str, printer: Printer, tasks: Dim, task_cost: Dim, **context: Any) -> Launch:
    frame = "cpu/templates/each.c.j2"
    return render_launch(template, printer, each=frame, tasks=tasks, task_cost=task_cost, **context)


def _lanes(cpu: Cpu) -> int:
    return cpu.vector_bytes // 4


def _render(cpu: Cpu, name: str, group: Group, **context: Any) -> Launch:
    template = f"cpu/templates/{name}.c.j2"
    return render_launch(template, Printer(group), lanes=_lanes(cpu), cost=group.element_cost, **context)
