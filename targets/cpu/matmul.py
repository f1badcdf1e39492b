"""Matrix products, and the convolutions that were rewritten as such."""

from collections.abc import Collection
from functools import cached_property

from aotc.ir import Tensor, indexing
from aotc.ir import symbolic as sym
from aotc.ir.dtypes import FLOAT32
from aotc.ir.symbolic import Dim
from aotc.passes.groups import Group
from aotc.targets.cpu.codes import coded_panels
from aotc.targets.cpu.matmul_schedules import MatmulSchedule
from aotc.targets.cpu.scaling import scale_weights
from aotc.targets.cpu.scratch import Scratch
from aotc.targets.cpu.tiles import tile_function
from aotc.targets.kernel import Launch, Weight
from aotc.targets.printer import Access, Printer
from aotc.targets.products import InPlace, Product
from aotc.targets.rendering import render_launch

_STREAMED_BYTES = 128 << 10  # a smaller output is in cache anyway
_SHORTEST_RUN = 8  # anything shorter is gathered into scratch


class Gemm:
    """A product and its schedule, worked out for the macros of panels.j2.

    `has_left` says that the template points the table of runs at rows of its own. `windows` are the tensors
    that a chain keeps in cache.
    """

    def __init__(
        self,
        p: Product,
        schedule: MatmulSchedule,
        name: str = "",
        has_left: bool = False,
        windows: Collection[Tensor] = (),
    ) -> None:
        self._windows = windows
        self.product, self.schedule, self.name, self._has_left = p, schedule, name, has_left
        self.tile = tile = schedule.tile
        self.multiply_tile = tile_function(tile)
        self.batch, self.row, self.column = map(
            sym.index, ("batch", "row", "column"), (p.batches, p.rows, p.columns)
        )
        self.panels = sym.ceildiv(p.columns, tile.columns)
        self.strip = schedule.strip_panels * tile.columns
        self.sums_stride = -(-self.strip // 16) * 16 | 16  # an odd number of cache lines
        is_scaled = tile.paired or tile.dtype != p.dtype
        self.scaled = scale_weights(p, tile) if is_scaled else None
        self.slots_per_row = 2 if is_scaled and not tile.paired else 1
        self.padded_depth = sym.ceildiv(p.depth, tile.depth_unit) * tile.depth_unit
        self.panel_elements = sym.floordiv(self.padded_depth, tile.pack) * tile.row_elements
        # Rows in scratch are an odd number of cache lines apart, so that they do not compete for its sets.
        line = 64 // tile.left.itemsize
        self.left_stride = (sym.ceildiv(self.padded_depth, 2 * line) * 2 + 1) * line

        runs = None if has_left else p.runs
        # A left operand that goes to scratch is copied in stretches that are adjacent at its source.
        self.stretch = runs.length if runs and runs.length != 1 else p.depth_shape[-1] if p.depth_shape else 1
        self.stretches = sym.floordiv(p.depth, self.stretch)
        is_long = runs and (runs.taps == 1 or sym.estimate(runs.length) >= _SHORTEST_RUN)
        is_usable = runs and not is_scaled and p.a.dtype == tile.left and sym.mod(runs.length, tile.pack) == 0
        self.runs = runs if is_long and is_usable else None
        self.taps = self.runs.taps if self.runs else 1
        self.length = sym.floordiv(self.runs.length if self.runs else self.padded_depth, tile.pack)
        self.is_padded = bool(
            self.runs and self.runs.locate(self.batch, self.row, sym.index("tap", self.taps))[0] != 1
        )

    @cached_property
    def line(self) -> Dim:
        """How many rows in turn have runs that are evenly spaced."""
        p = self.product
        assert self.runs
        place = self.runs.locate(self.batch, self.row, sym.index("tap", self.taps))
        is_even = not sym.depends(place[0], self.row) and indexing.stride(place[1], self.row) is not None
        return p.rows if is_even else next((n for n in reversed(p.row_shape) if n != 1), 1)

    @property
    def summary(self) -> str:
        p, tile = self.product, self.tile
        sizes = " x ".join(
            str(size) if isinstance(size, int) else "any" for size in (p.rows, p.depth, p.columns)
        )
        return f"{sizes}, in tiles of {tile.rows} x {tile.columns}{', paired' if tile.paired else ''}"

    @cached_property
    def weights(self) -> Weight | None:
        if self.scaled:
            return self.scaled.panels
        if self.tile.coding:
            return coded_panels(self.product, self.tile)
        layout = (self.tile.columns, self.tile.pack, self.tile.stored)
        return self.product.packed_weights(layout, self.tile.panels) if self.product.has_weights else None

    @cached_property
    def piece(self) -> tuple[int, int]:
        """How many taps, and how much of each, make an even piece of a panel: whole taps, or part of one."""
        steps, taps = self.schedule.piece_bytes // self.tile.row_bytes, max(sym.estimate(self.taps), 1)
        if not isinstance(self.length, int):
            return 1, steps
        if self.length > steps:
            unit = self.tile.step**2  # keeps the pieces aligned, and whole rounds of the loop
            return 1, _even_share(-(-self.length // unit), max(steps // unit, 1)) * unit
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
        distant = [access for access in (*alike[:1], written) if access.tensor not in self._windows]
        return distant if steps[0] is not None and steps[1] == 1 else []

    @cached_property
    def dense_left(self) -> Tensor | None:
        """The left operand, if the tiles can fetch its next block because the weights need no fetching."""
        p, place = self.product, InPlace.of(self.product.group, self.product.a)
        if not place or self.schedule.block_bytes or not self.weights or place.source in self._windows:
            return None
        valid, offset = place.locate(p.a_index(self.batch, self.row, 0))
        is_dense = valid == 1 and offset == self.row * p.depth
        return place.source if is_dense and sym.estimate(p.a.nbytes) >= _STREAMED_BYTES else None

    def scratch(self, code: Printer, panels: Dim) -> list[Scratch]:
        """With room for that many panels of a right operand that is not a weight."""
        tile, depth = self.tile, code.operand(self.padded_depth)
        slots = "plan.block_rows" + " * 2" * (self.slots_per_row == 2)
        arrays = [("const void *", "runs", f"{code.operand(self.taps)} * {slots}")]
        if self.is_padded:
            arrays.append((tile.left_type, "padding", code.dim(self.length * tile.pack)))
        if not self.runs and not self._has_left:
            arrays.append((tile.left_type, "left_rows", f"{slots} * {code.operand(self.left_stride)}"))
        if not self.weights:  # a transposition writes up to a square's more rows
            arrays.append(
                (
                    tile.stored_type,
                    "panels_in_scratch",
                    f"({code.operand(panels)} * {depth} + SQUARE) * {tile.columns}",
                )
            )
        if self.scaled:
            arrays += [("float", "row_scales", slots), ("index_t", "slots", "plan.block_rows")]
        if tile.paired:
            arrays.append(("float", "row_terms", slots))
        elif self.scaled:
            arrays += [("float", "exact", depth), ("float", "restored", str(self.strip))]
        if self.transposes:
            arrays.append(("float", "upright", f"round_up({depth}, SQUARE) * {tile.columns}"))
        return [(c_type, self.name + name, length) for c_type, name, length in arrays]


def lower(group: Group, schedule: MatmulSchedule, windows: Collection[Tensor]) -> Launch:
    g = Gemm(Product(group), schedule, windows=windows)
    return render_launch(
        "cpu/templates/matmul.c.j2", Printer(group), helpers=[g.multiply_tile], g=g, is_banded=bool(windows)
    )


def _even_share(total: int, most: int) -> int:
    return -(-total // -(-total // most))
