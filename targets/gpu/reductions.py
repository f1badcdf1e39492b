"""Reductions, norms and softmax: how many threads share a row, and what they keep in registers."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from aotc.ir import Tensor
from aotc.ir import primitives as prim
from aotc.ir import symbolic as sym
from aotc.ir.simplify import is_reshape
from aotc.ir.symbolic import Dim
from aotc.passes.groups import Group
from aotc.targets.gpu import machine
from aotc.targets.gpu.printer import GpuPrinter, vector_width
from aotc.targets.gpu.rendering import render
from aotc.targets.gpu.teams import Team, power_of_two_above
from aotc.targets.gpus import Gpu
from aotc.targets.kernel import Launch
from aotc.targets.reductions import Reduction

_THREADS = 256
_LARGEST_TEAM = 1024
_TURNS = 8  # that a team aims for
_LINE_THREADS = 8  # whose vectors fill a cache line
_UNROLLED_TURNS = 25  # a 5x5 window
_UNROLLED_COST = 4000  # instructions
_KEPT_REGISTERS = 64


@dataclass(frozen=True)
class ReduceSchedule:
    along_row: bool  # whether a thread's vector lies along its row, rather than across neighbouring rows
    width: int
    team: Team
    threads: int
    turns: int | None  # how many vectors a thread takes at most, if its loops are unrolled


def schedules(gpu: Gpu, group: Group) -> list[ReduceSchedule]:
    """The usual team, and then those of neighbouring sizes."""
    r = Reduction(group)
    usual = _along_rows(gpu, r) if r.is_along_memory else _across_rows(gpu, r)
    sizes = dict.fromkeys(usual.team.size * eighths // 8 for eighths in (8, 4, 16, 2, 32))
    most = _LARGEST_TEAM if usual.along_row else _THREADS
    return [_schedule(gpu, usual.along_row, usual.width, size) for size in sizes if 1 <= size <= most]


def lower(gpu: Gpu, group: Group, schedule: ReduceSchedule | None = None) -> list[Launch]:
    r = Reduction(group)
    keeps = _keeps(r)
    schedule = schedule or schedules(gpu, group)[0]
    rows, positions = _extents(r, schedule)

    def launch(schedule: ReduceSchedule, when: Dim = 1) -> Launch:
        groups = sym.ceildiv(rows, schedule.threads // schedule.team.size)
        context = {"reduction": r, "schedule": schedule, "rows": rows, "positions": positions, "keeps": keeps}
        return render("reduce", GpuPrinter(group), groups, schedule.threads, when, **context)

    turns = -(-sym.estimate(positions) // schedule.team.size)
    turns = turns if isinstance(positions, int) else max(turns, _TURNS)
    registers = turns * schedule.width * sum(max(x.dtype.itemsize // 4, 1) for kept in keeps for x in kept)
    is_small = turns <= _UNROLLED_TURNS and turns * schedule.width * group.element_cost <= _UNROLLED_COST
    if not is_small or registers > _KEPT_REGISTERS or not (registers or isinstance(positions, int)):
        return [launch(schedule)]
    fits = sym.at_least(turns * schedule.team.size, positions)
    unrolled = launch(replace(schedule, turns=turns), fits)
    if fits == 1:
        return [unrolled]
    team = replace(schedule.team, size=schedule.threads) if schedule.along_row else schedule.team
    return [unrolled, launch(replace(schedule, team=team), sym.negate(fits))]


def _extents(r: Reduction, schedule: ReduceSchedule) -> tuple[Dim, Dim]:
    """The rows and their length, one of them counted in vectors."""
    if schedule.along_row:
        return r.rows, sym.floordiv(r.length, schedule.width)
    return sym.floordiv(r.rows, schedule.width), r.length


def _along_rows(gpu: Gpu, r: Reduction) -> ReduceSchedule:
    width = vector_width(r.length)
    rows, vectors = max(sym.estimate(r.rows), 1), sym.estimate(r.length) // width
    to_fill = min(machine.threads_to_fill(gpu) // rows, vectors // 2, _THREADS)
    size = power_of_two_above(max(-(-vectors // _TURNS), min(vectors, _LINE_THREADS), to_fill))
    return _schedule(gpu, True, width, min(size, _LARGEST_TEAM))


def _across_rows(gpu: Gpu, r: Reduction) -> ReduceSchedule:
    width = vector_width(r.rows)
    vectors = max(sym.estimate(r.rows) // width, 1)
    size = power_of_two_above(min(machine.threads_to_fill(gpu) // vectors, sym.estimate(r.length) // _TURNS))
    size = min(size, _THREADS // min(power_of_two_above(vectors), _LINE_THREADS))
    return _schedule(gpu, False, width, size)


def _schedule(gpu: Gpu, along_row: bool, width: int, size: int) -> ReduceSchedule:
    stride, threads = (1, max(size, _THREADS // 2)) if along_row else (_THREADS // size, _THREADS)
    return ReduceSchedule(along_row, width, Team(size, stride, gpu.wave_size), threads, None)


def _keeps(r: Reduction) -> list[list[Tensor]]:
    """For each pass, the values that it is the first to have and that a later one needs."""
    ends = [*(each.operand for each in r.passes), r.group.output]
    keeps: list[list[Tensor]] = []
    seen: set[Tensor] = set()
    for number in range(len(r.passes)):
        new = set(_needed(r, ends[number], seen)) - seen
        seen |= new
        later = (x for end in ends[number + 1 :] for x in _needed(r, end, seen))
        keeps.append(list(dict.fromkeys(x for x in later if x in new and x.shape == r.shape)))
    return keeps


def _needed(r: Reduction, end: Tensor, known: Collection[Tensor]) -> Iterator[Tensor]:
    """The nodes that `end` reads element for element, as far back as those that are known."""
    found = [end]
    for x in found:
        is_computed = x not in r.group.inputs
        if is_computed and isinstance(x.op, prim.View) and x.inputs[0].size in (1, r.rows):
            continue  # one value for the whole row
        yield x
        if is_computed and x not in known and (isinstance(x.op, prim.Elementwise) or is_reshape(x)):
            found.extend(operand for operand in x.inputs if operand not in found)
