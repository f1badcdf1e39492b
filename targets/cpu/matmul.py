"""Matrix products, and the convolutions that were rewritten as such."""

from dataclasses import dataclass
from functools import cached_property

from aotc.ir import indexing
from aotc.ir import symbolic as sym
from aotc.ir.dtypes import FLOAT16, FLOAT32, INT32, DType
from aotc.ir.symbolic import Dim
from aotc.passes.groups import Group
from aotc.targets.catalog import Cpu
from aotc.targets.cpu.quantized import can_quantize, quantize
from aotc.targets.cpu.scratch import Scratch
from aotc.targets.cpu.tiles import BFLOAT16, INT16, Tile, choose_tile, tile_function, widens_in_registers
from aotc.targets.kernel import Launch, Weight
from aotc.targets.printer import Access, Printer
from aotc.targets.products import Product
from aotc.targets.rendering import render_launch

_PIECE_BYTES = 64 << 10
_CACHED_WEIGHT_BYTES = 1100 << 10
_SHORT_BLOCK_ROWS, _SHORT_BLOCK_COLUMNS = 24, 256
_BLOCK_BYTES, _BLOCK_ROWS, _BLOCK_COLUMNS = 256 << 10, 132, 96
_STREAMED_BYTES = 128 << 10  # a smaller output is in cache anyway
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
    strip_panels: int  # how many panels the epilogue waits for


def default_schedule(cpu: Cpu, p: Product) -> MatmulSchedule:
    tile = choose_tile(cpu, *_operand_types(cpu, p), p.rows, p.columns)
    piece_bytes = _PIECE_BYTES
    if p.has_weights and sym.estimate(p.depth * p.columns) * tile.stored.itemsize <= _CACHED_WEIGHT_BYTES:
        # The weights stay in cache, so short blocks cost nothing, and go through the output in order.
        strip = _strip_panels(p, tile, _SHORT_BLOCK_COLUMNS)
        return MatmulSchedule(tile, 0, _SHORT_BLOCK_ROWS, _SHORT_BLOCK_ROWS, piece_bytes, strip)
    return MatmulSchedule(
        tile, _BLOCK_BYTES, _BLOCK_ROWS, 2 * _BLOCK_ROWS, piece_bytes, _strip_panels(p, tile, _BLOCK_COLUMNS)
    )


def _operand_types(cpu: Cpu, p: Product) -> tuple[DType, DType, DType]:
    """Those in which the left operand and the right are multiplied, and that of the sums."""
    if p.dtype != FLOAT32 or not p.has_weights:
        return p.a.dtype, p.b.dtype if p.b.dtype.itemsize == 1 else p.dtype, p.dtype
    is_memory_bound = sym.estimate(p.rows) < _MEMORY_BOUND_ROWS
    if is_memory_bound or p.weights_dtype != FLOAT32:
        for narrow in (BFLOAT16, FLOAT16):
            if widens_in_registers(cpu, narrow) and p.weights_fit(narrow):
                return FLOAT32, narrow, FLOAT32
    if p.is_approximate and cpu.arch == "x86_64" and can_quantize(p):
        return INT16, INT16, INT32
    return FLOAT32, FLOAT32, FLOAT32


def _strip_panels(p: Product, tile: Tile, most_columns: int) -> int:
    """Strips are best if equal, and a whole number of the epilogue's four vectors."""
    panels = max(sym.estimate(sym.ceildiv(p.columns, tile.columns)), 1)

    def merit(count: int) -> float:
        return min(count, 3) * (panels % count == 0) + 2 * (count * tile.vectors % 4 == 0) + count / 4

    most = max(most_columns // tile.columns, 1)
    return panels if panels <= most and isinstance(p.columns, int) else max(range(1, most + 1), key=merit)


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
        self.strip = schedule.strip_panels * tile.columns
        self.sums_stride = -(-self.strip // 16) * 16 | 16  # an odd number of cache lines
        self.quantized = quantize(p, tile) if tile.dtype != p.dtype else None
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
        if self.quantized:
            return self.quantized.integers
        layout = (self.tile.columns, self.tile.pack, self.tile.stored)
        return self.product.packed_weights(layout, self.tile.panels) if self.product.has_weights else None

    @cached_property
    def piece(self) -> tuple[int, int]:
        """How many taps, and how much of each, make an even piece of a panel: whole taps, or part of one."""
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
        """What the epilogue reads and writes anew for every element, and the tile fetches as it works."""
        p, printer = self.product, Printer(self.product.group)
        printer.store(p.output_index(self.batch, self.row, self.column), {p.node: "sum"})
        if printer.checks_indices or printer.conditions or sym.estimate(p.node.nbytes) < _STREAMED_BYTES:
            return []
        *read, written = printer.accesses
        steps = [indexing.stride(written.offset, variable) for variable in (self.row, self.column)]
        alike = [a for a in read if a.offset == written.offset and a.tensor.dtype == written.tensor.dtype]
        return [*alike[:1], written] if steps[0] is not None and steps[1] == 1 else []

    def scratch(self, code: Printer, panels: Dim) -> list[Scratch]:
        """With room for that many panels of a right operand that is not a weight."""
        tile, depth = self.tile, code.operand(self.padded_depth)
        arrays = [("const void *", "runs", f"{code.operand(self.taps)} * plan.block_rows")]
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
        if self.quantized:
            lengths = {"exact": depth, "row_scales": "plan.block_rows", "restored": str(self.strip)}
            arrays += [("float", name, length) for name, length in lengths.items()]
        if self.transposes:
            arrays.append(("float", "upright", f"round_up({depth}, 4) * {tile.columns}"))
        return [(c_type, self.name + name, length) for c_type, name, length in arrays]


def lower(cpu: Cpu, group: Group) -> Launch:
    product = Product(group)
    g = Gemm(product, default_schedule(cpu, product))
    return render_launch("cpu/templates/matmul.c.j2", Printer(group), helpers=[g.multiply_tile], g=g)


def _even_share(total: int, most: int) -> int:
    return -(-total // -(-total // most))
