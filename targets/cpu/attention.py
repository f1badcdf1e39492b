"""Attention in one kernel."""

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

_SCORE_BYTES, _FEWEST_TILES = 32 << 10, 4  # in a block of queries


def lower(cpu: Cpu, attention: Attention) -> Launch:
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
        score_bytes=_SCORE_BYTES,
        least_rows=_FEWEST_TILES * qk.tile.rows,
    )
