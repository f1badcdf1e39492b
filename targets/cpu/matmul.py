"""Matrix products, and the convolutions that were rewritten as such."""

from dataclasses import dataclass

from aotc.ir import symbolic as sym
from aotc.passes.groups import Group
from aotc.targets.catalog import Cpu
from aotc.targets.cpu.tiles import Tile, choose_tile, tile_function
from aotc.targets.kernel import Launch
from aotc.targets.printer import Printer
from aotc.targets.products import Product
from aotc.targets.rendering import render_launch

import os

K = lambda n, d: int(os.environ.get(n, d))
_L2_BYTES = 512 * 1024  # the smallest that is common
_SHORTEST_RUN = 8  # anything shorter is gathered into scratch


@dataclass(frozen=True)
class MatmulSchedule:
    tile: Tile
    # A block has as many rows as fill `block_bytes`, within these limits.
    block_bytes: int
    least_rows: int
    most_rows: int
    piece_depth: int  # how much of a panel the tiles of a block use before going on


def default_schedule(cpu: Cpu, p: Product) -> MatmulSchedule:
    tile = choose_tile(cpu, p.dtype, p.rows, p.columns)
    piece_depth = K("PB", 64) * 1024 // (tile.columns * p.dtype.itemsize)
    if p.has_weights and sym.estimate(p.depth * p.columns) * p.dtype.itemsize <= K("SW", 256) * 1024:
        # The weights stay in cache, so short blocks cost nothing, and go through the output in order.
        return MatmulSchedule(tile, 16 * 1024, K("LR", 2) * tile.rows, 8 * tile.rows, piece_depth)
    return MatmulSchedule(tile, K("BB", 256) * 1024, K("LR2", 22) * tile.rows, 512, piece_depth)


def lower(cpu: Cpu, group: Group) -> Launch:
    p, printer = Product(group), Printer(group)
    schedule = default_schedule(cpu, p)
    tile, runs = schedule.tile, p.runs
    stretch = p.depth_shape[-1] if p.depth_shape else 1
    if runs and (p.a.dtype != p.dtype or (runs.taps != 1 and sym.estimate(runs.length) < _SHORTEST_RUN)):
        runs, stretch = None, runs.length if runs.length != 1 else stretch
    taps, length = (runs.taps, runs.length) if runs else (1, p.depth)
    piece_taps, piece_length = _pieces(sym.estimate(taps), length, schedule.piece_depth)
    return render_launch(
        "cpu/templates/matmul.c.j2",
        printer,
        helpers=[tile_function(tile)],
        multiply_tile=tile_function(tile),
        p=p,
        schedule=schedule,
        tile=tile,
        runs=runs,
        is_padded=runs and runs.locate(*map(sym.index, ("b", "r", "t"), (p.batches, p.rows, taps)))[0] != 1,
        taps=taps,
        length=length,
        stretch=stretch,
        stretches=sym.floordiv(p.depth, stretch),
        piece_taps=piece_taps,
        piece_length=piece_length,
        weights=p.has_weights
        and printer.weight(p.packed_weights((tile.columns, tile.dtype), tile.pack), "element"),
    )


def _pieces(taps: int, length: sym.Dim, depth: int) -> tuple[int, int]:
    """How many taps, and how much of each, make an even piece of at most `depth`: whole taps, or a part of one."""
    if not isinstance(length, int):
        return 1, depth
    if length > depth:
        return 1, -(-length // (-(-length // depth) * 16)) * 16
    return max(-(-taps // max(-(-taps // (depth // length)), 1)), 1), length
