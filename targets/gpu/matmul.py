"""Matrix products, and the convolutions that were rewritten as such."""

from dataclasses import replace

from aotc.ir import symbolic as sym
from aotc.ir.symbolic import Dim
from aotc.passes.groups import Group
from aotc.targets.gpu.generic import render_tasks
from aotc.targets.gpu.printer import GpuPrinter
from aotc.targets.gpu.rendering import render
from aotc.targets.gpu.schedules import MatmulSchedule, MatvecSchedule, Problem, Schedule, ranked
from aotc.targets.gpu.teams import Team
from aotc.targets.gpu.tiles import Arithmetic, Stage, left_operand, right_operand
from aotc.targets.gpus import Gpu
from aotc.targets.kernel import Launch, Workspace
from aotc.targets.products import Product

_GROWTH = 16  # how far above its typical size an open product is tuned too
_WORTH_A_KERNEL = 1.25  # how much faster another schedule must be at such a size


def schedules(gpu: Gpu, group: Group) -> list[Schedule]:
    return list(ranked(gpu, _typical(Product(group))))


def lower(gpu: Gpu, group: Group, schedule: Schedule | None = None) -> list[Launch]:
    p = Product(group)
    choices = choose_schedules(gpu, p, schedule or ranked(gpu, _typical(p))[0])
    return [launch for choice, when in choices for launch in launches(gpu, p, choice, when)]


def _typical(p: Product) -> Problem:
    arithmetic = Arithmetic.of(p)
    batches, rows, columns = (max(sym.estimate(extent), 1) for extent in (p.batches, p.rows, p.columns))
    words = -(-sym.estimate(p.depth) // arithmetic.pack)
    return Problem(batches, rows, columns, words, arithmetic.word.itemsize, p.group.element_cost)


def choose_schedules(gpu: Gpu, p: Product, usual: Schedule) -> list[tuple[Schedule, Dim]]:
    """`usual` at typical sizes, and others for small and large ones, each with its condition."""
    typical, extents = _typical(p), {"rows": p.rows, "columns": p.columns, "batches": p.batches}
    axis = next((name for name, extent in extents.items() if not isinstance(extent, int)), None)
    if axis is None:
        return [(usual, 1)]

    def at(extent: int) -> Problem:
        return replace(typical, **{axis: extent})

    def gain(schedule: Schedule, extent: int) -> float:
        return usual.seconds(gpu, at(extent)) / schedule.seconds(gpu, at(extent))

    middle, size = getattr(typical, axis), p.batches * p.rows * p.columns
    least = max(int(sym.evaluate(extents[axis], lambda atom: 1)), 1)
    small, large = ranked(gpu, at(least))[0], ranked(gpu, at(_GROWTH * middle), may_split=False)[0]
    is_small: Dim = 0
    is_large: Dim = 0
    if least < middle and gain(small, least) > _WORTH_A_KERNEL:
        doubled = (least << shift for shift in range(1, 32))
        limit = next(n for n in doubled if n >= middle or gain(small, n) < 1) // 2
        is_small = sym.at_least(at(limit).sums, size)
    # Partial sums take memory, so a split depth never serves sizes without bound.
    is_split = isinstance(usual, MatmulSchedule) and usual.splits > 1
    if is_split or gain(large, _GROWTH * middle) > _WORTH_A_KERNEL:
        doubled = (middle << shift for shift in range(1, 32))
        limit = next(n for n in doubled if n >= _GROWTH * middle or gain(large, n) > 1) * 3 // 4
        is_large = sym.less(at(limit).sums, size)
    choices = [(small, is_small), (usual, sym.negate(is_small) * sym.negate(is_large)), (large, is_large)]
    return [choice for choice in choices if choice[1] != 0]


def launches(gpu: Gpu, p: Product, schedule: Schedule, when: Dim = 1) -> list[Launch]:
    if isinstance(schedule, MatvecSchedule):
        return [_matvec(gpu, p, schedule, when)]
    arithmetic, tile, quads = Arithmetic.of(p), schedule.tile, sym.ceildiv(p.columns, 4)
    grid = (schedule.splits, p.batches, sym.ceildiv(p.rows, tile.height), sym.ceildiv(p.columns, tile.width))
    tasks = p.batches * p.rows * quads
    partial_bytes = sym.select(when, schedule.splits * tasks * 4 * arithmetic.sum.itemsize, 0)
    context = {
        "p": p,
        "schedule": schedule,
        "arithmetic": arithmetic,
        "batch": sym.index("batch", p.batches),
        "quads": quads,
        "partials": Workspace(partial_bytes) if schedule.splits > 1 else None,
    }
    product = render(
        "matmul",
        GpuPrinter(p.group),
        sym.product(grid),
        tile.threads,
        when,
        grid=grid,
        steps=sym.ceildiv(p.depth, schedule.words * arithmetic.pack),
        left=Stage("left", left_operand(p, arithmetic), tile.height, schedule.words, tile.threads),
        right=Stage("right", right_operand(p, arithmetic), tile.width, schedule.words, tile.threads, True),
        **context,
    )
    if schedule.splits == 1:
        return [product]
    return [product, render_tasks("split_sum", GpuPrinter(p.group), tasks, when, **context)]


def _matvec(gpu: Gpu, p: Product, schedule: MatvecSchedule, when: Dim) -> Launch:
    arithmetic = Arithmetic.of(p)
    right = right_operand(p, arithmetic)
    grid = (p.batches, sym.ceildiv(p.columns, schedule.columns), sym.ceildiv(p.rows, schedule.rows))
    return render(
        "matvec",
        GpuPrinter(p.group),
        sym.product(grid),
        schedule.threads,
        when,
        p=p,
        schedule=schedule,
        arithmetic=arithmetic,
        batch=sym.index("batch", p.batches),
        grid=grid,
        steps=sym.ceildiv(p.depth, 4 * arithmetic.pack),
        team=Team(
            schedule.team, 1 if right.along_depth else schedule.threads // schedule.team, gpu.wave_size
        ),
        left=left_operand(p, arithmetic),
        right=right,
    )
