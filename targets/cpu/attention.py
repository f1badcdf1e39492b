"""Attention in one kernel."""

from dataclasses import dataclass

from aotc.ir import indexing
from aotc.ir import symbolic as sym
from aotc.targets.attention import Attention
from aotc.targets.catalog import Cpu
from aotc.targets.cpu.generic import RowPasses
from aotc.targets.cpu.matmul import Gemm
from aotc.targets.cpu.matmul_schedules import default_schedule
from aotc.targets.kernel import Launch
from aotc.targets.loops import Nest
from aotc.targets.printer import Printer
from aotc.targets.rendering import render_launch
from aotc.targets.softmax import match_softmax


@dataclass(frozen=True)
class AttentionSchedule:
    """A block has as many queries as fill `score_bytes`, and at least so many tiles of them."""

    score_bytes: int
    fewest_tiles: int


SCHEDULES = [AttentionSchedule(size << 10, tiles) for size in (32, 16, 128) for tiles in (3, 6, 12)]


def lower(cpu: Cpu, attention: Attention, schedule: AttentionSchedule) -> Launch:
    scores, weights, mix = attention.scores, attention.weights, attention.mix
    qk = Gemm(scores, default_schedule(cpu, scores), "qk_")
    pv = Gemm(mix, default_schedule(cpu, mix), "pv_", has_left=True)
    offset = indexing.flatten(scores.output_index(qk.batch, qk.row, 0), scores.group.output.shape)
    row = indexing.unflatten(sym.floordiv(offset, weights.length), weights.row_shape)
    return render_launch(
        "cpu/templates/attention.c.j2",
        Printer(attention),
        helpers=list(dict.fromkeys([qk.multiply_tile, pv.multiply_tile])),
        qk=qk,
        pv=pv,
        softmax=RowPasses(cpu, weights, row, Nest(weights.reduced_shape, 1, 1, weights.length)),
        plain=match_softmax(weights.group),
        score_bytes=schedule.score_bytes,
        least_rows=schedule.fewest_tiles * qk.tile.rows,
    )
