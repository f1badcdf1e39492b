"""Matrix products, and the convolutions that were rewritten as such."""

import os
from dataclasses import dataclass
from functools import cached_property

from aotc.ir import indexing
from aotc.ir import symbolic as sym
from aotc.ir.dtypes import FLOAT16, FLOAT32
from aotc.ir.symbolic import Dim
from aotc.passes.groups import Group
from aotc.targets.catalog import Cpu
from aotc.targets.cpu.scratch import Scratch
from aotc.targets.cpu.tiles import BFLOAT16, Tile, choose_tile, tile_function, widens_in_registers
from aotc.targets.kernel import Launch, Weight
from aotc.targets.printer import Access, Printer
from aotc.targets.products import Product
from aotc.targets.rendering import render_launch

K = lambda n, d: int(os.environ.get(n, d))
_SHORTEST_RUN = 8  # anything shorter is gathered into scratch
_MEMORY_BOUND_ROWS = 32  # with fewer rows than this, a product waits for its weights


@dataclass(frozen=True)
class MatmulSchedule:
    tile: Tile
    # A block has as many rows as fill `block_bytes`, within these limits.
    block_bytes: int
    least_rows: int
    most_rows: int
    piece_bytes: int  # how much of a panel the tiles of a block use before going on


def default_schedule(cpu: Cpu, p: Product) -> MatmulSchedule:
    right = p.b.dtype if p.b.dtype.itemsize == 1 else p.dtype
    if p.has_weights and p.dtype == FLOAT32:
        is_worth_checking = sym.estimate(p.rows) < _MEMORY_BOUND_ROWS or p.weights_dtype != FLOAT32
        narrow = (t for t in (BFLOAT16, FLOAT16) if is_worth_checking and widens_in_registers(cpu, t))
        right = next((t for t in narrow if p.weights_fit(t)), FLOAT32)
    tile = choose_tile(cpu, p.a.dtype, right, p.rows, p.columns)
    if p.has_weights and sym.estimate(p.depth * p.columns) * tile.stored.itemsize <= K("SW", 1100) * 1024:
        # The weights stay in cache, so short blocks cost nothing, and go through the output in order.
        return MatmulSchedule(tile, 16 * 1024, K("LR", 4) * tile.rows, 8 * tile.rows, K("PB", 64) * 1024)
    return MatmulSchedule(tile, K("BB", 256) * 1024, K("LR2", 22) * tile.rows, 512, K("PB", 64) * 1024)


class Gemm:
    """A product and its schedule, worked out for the macros of panels.j2.

    `has_left` says that the template points the table of runs at rows of its own.
    """

    def __init__(self, p: Product, schedule: MatmulSchedule, name: str = "", has_left: bool = False) -> None:
        self.product, self.schedule, self.name, self._has_left = p, schedule, name, has_left
        self.tile = tile = schedule.tile
        self.multiply_tile = tile_function(tile)
        self.batch, self.row, self.column = map(
            sym.index, ("batch", "row", "column"), (p.batches, p.rows, p.columns)
        )
        self.panels = sym.ceildiv(p.columns, tile.columns)
        self.has_whole_panels = sym.mod(p.columns, tile.columns) == 0
        self.padded_depth = sym.ceildiv(p.depth, tile.pack) * tile.pack

        runs = None if has_left else p.runs
        # A left operand that goes to scratch is copied in stretches that are adjacent at its source.
        self.stretch = runs.length if runs and runs.length != 1 else p.depth_shape[-1] if p.depth_shape else 1
        self.stretches = sym.floordiv(p.depth, self.stretch)
        is_long = runs and (runs.taps == 1 or sym.estimate(runs.length) >= _SHORTEST_RUN)
        is_usable = runs and p.a.dtype == tile.left and sym.mod(runs.length, tile.pack) == 0
        self.runs = runs if is_long and is_usable else None
        self.taps = self.runs.taps if self.runs else 1
        self.length = sym.floordiv(self.runs.length if self.runs else self.padded_depth, tile.pack)
        self.is_padded = bool(
            self.runs and self.runs.locate(self.batch, self.row, sym.index("tap", self.taps))[0] != 1
        )

    @cached_property
    def weights(self) -> Weight | None:
        layout = (self.tile.columns, self.tile.pack, self.tile.stored)
        return self.product.packed_weights(layout, self.tile.panels) if self.product.has_weights else None

    @cached_property
    def piece(self) -> tuple[int, int]:
        """How many taps, and how much of each, make an even piece of a panel: whole taps, or a part of one."""
        steps, taps = self.schedule.piece_bytes // self.tile.row_bytes, max(sym.estimate(self.taps), 1)
        if not isinstance(self.length, int):
            return 1, steps
        if self.length > steps:
            return 1, _even_share(-(-self.length // 16), steps // 16) * 16
        return _even_share(taps, steps // self.length), self.length

    @cached_property
    def transposes(self) -> bool:
        """Whether the right operand lies along k in memory, as attention's keys do."""
        p, printer, k = self.product, Printer(self.product.group), sym.index("k", self.product.depth)
        if self.weights or self.tile.stored != FLOAT32:
            return False
        printer.load(p.b, p.b_index(self.batch, k, self.column), "{}")
        strides = [[indexing.typical_stride(a.offset, v) for v in (k, self.column)] for a in printer.accesses]
        return any(along_k <= 1 < across for along_k, across in strides)

    @cached_property
    def streams(self) -> list[Access]:
        """What the epilogue reads and writes anew for every element, which is fetched while the tile is multiplied."""
        p, printer = self.product, Printer(self.product.group)
        printer.store(p.output_index(self.batch, self.row, self.column), {p.node: "sum"})
        if printer.checks_indices or printer.conditions or sym.estimate(p.node.nbytes) < K("PF", 128) * 1024:
            return []
        return [
            a
            for a in printer.accesses
            if indexing.stride(a.offset, self.column) == 1 and sym.depends(a.offset, self.row)
        ]

    def scratch(self, code: Printer, panels: Dim) -> list[Scratch]:
        """With room for that many panels of a right operand that is not a weight."""
        tile, depth = self.tile, code.operand(self.padded_depth)
        arrays = [
            ("const void *", "runs", f"{code.operand(self.taps)} * plan.block_rows"),
            (tile.type, "sums", f"plan.block_rows * {tile.columns}"),
        ]
        if self.is_padded:
            arrays.append((tile.left_type, "padding", code.dim(self.length * tile.pack)))
        if not self.runs and not self._has_left:
            arrays.append((tile.left_type, "left_rows", f"plan.block_rows * {depth}"))
        if not self.weights:  # a transposition writes up to three more rows
            arrays.append(
                (
                    tile.stored_type,
                    "panels_in_scratch",
                    f"({code.operand(panels)} * {depth} + 3) * {tile.columns}",
                )
            )
        if self.transposes:
            arrays.append(("float", "upright", f"round_up({depth}, 4) * {tile.columns}"))
        return [(c_type, self.name + name, length) for c_type, name, length in arrays]


def lower(cpu: Cpu, group: Group) -> Launch:
    product = Product(group)
    g = Gemm(product, default_schedule(cpu, product))
    return render_launch("cpu/templates/matmul.c.j2", Printer(group), helpers=[g.multiply_tile], g=g)


def _even_share(total: int, most: int) -> int:
    return -(-total // -(-total // most))
