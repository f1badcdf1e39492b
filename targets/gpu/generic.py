"""Kernels whose threads work alone: elementwise ones, and the plain ones that every target shares."""

from typing import Any

from aotc.ir import symbolic as sym
from aotc.ir.symbolic import Dim
from aotc.passes.groups import Group
from aotc.targets.gpu.printer import GpuPrinter, vector_width
from aotc.targets.gpu.rendering import render
from aotc.targets.kernel import Launch
from aotc.targets.printer import Printer
from aotc.targets.rendering import render_launch

_THREADS = 128
_SERIAL_THREADS = 32  # long tasks are few, so they spread over as many compute units as they can


def pointwise(group: Group) -> Launch:
    width = vector_width(group.output.size)
    return render_tasks("pointwise", GpuPrinter(group), sym.floordiv(group.output.size, width), width=width)


def render_tasks(name: str, printer: Printer, tasks: Dim, when: Dim = 1, **context: Any) -> Launch:
    """For a template that extends `each`."""
    return render(name, printer, sym.ceildiv(tasks, _THREADS), _THREADS, when, tasks=tasks, **context)


def each_task(template: str, printer: Printer, tasks: Dim, task_cost: Dim, **context: Any) -> Launch:
    frame, groups = "gpu/templates/each.c.j2", sym.ceildiv(tasks, _SERIAL_THREADS)
    return render_launch(
        template, printer, groups=groups, threads=_SERIAL_THREADS, each=frame, tasks=tasks, **context
    )
