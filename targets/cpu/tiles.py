"""Register tiles: their shapes, the function that multiplies one, and weights packed to suit it."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from aotc.ir import symbolic as sym
from aotc.ir.dtypes import Array, DType
from aotc.ir.symbolic import Dim
from aotc.targets import scalars
from aotc.targets.catalog import Cpu
from aotc.targets.kernel import Kernel
from aotc.targets.rendering import render_kernel

_SUMS_IN_FLIGHT = 8  # two FMA units, four cycles deep
_MOST_ROWS = 8  # each row takes a pointer register


@dataclass(frozen=True)
class Tile:
    rows: int
    vectors: int
    lanes: int
    dtype: DType
    step: int = 4  # how far the loop over k is unrolled

    @property
    def columns(self) -> int:
        return self.vectors * self.lanes

    @property
    def type(self) -> str:
        return scalars.value_type(self.dtype)

    @property
    def prefetches(self) -> int:
        """Cache lines to ask for in each round of the loop: enough if four tiles share a panel."""
        return max(self.step * self.columns * self.dtype.itemsize // (4 * 64), 1)

    def copies(self, rows: int) -> int:
        """How many sets of sums a tile of this many rows keeps."""
        return next(n for n in (4, 2, 1) if n == 1 or n * rows * self.vectors <= _SUMS_IN_FLIGHT)

    def cycles(self, rows: int, columns: int) -> float:
        """For one step of k over a whole product."""
        tiles = -(-rows // self.rows)
        each = rows / max(tiles, 1)
        sums, loads = each * self.vectors, each + self.vectors
        return (
            tiles
            * -(-columns // self.columns)
            * (max(sums, loads, _SUMS_IN_FLIGHT / self.copies(round(each) or 1)) + loads / 16)
            / 2
        )

    def pack(self, matrices: Array) -> Array:
        """From `[..., k, column]` to panels, `[..., panel, k, column]`, the last filled out with zeros."""
        *stack, depth, columns = matrices.shape
        whole, rest = divmod(columns, self.columns)
        panels = np.zeros((*stack, whole + bool(rest), depth, self.columns), self.dtype)
        cut = matrices[..., : columns - rest].reshape(*stack, depth, whole, self.columns)
        panels[..., :whole, :, :] = np.swapaxes(cut, -2, -3)
        panels[..., whole:, :, :rest] = matrices[..., None, :, columns - rest :]
        return panels


def tiles_for(cpu: Cpu, dtype: DType) -> list[Tile]:
    """Every tile whose sums, one row of the panel and one broadcast fit in the registers."""
    spare = 1 if "fma" in cpu.features or cpu.arch != "x86_64" else 2  # a product needs a register too
    lanes = cpu.vector_bytes // dtype.itemsize
    rows = {vectors: (cpu.vector_registers - vectors - spare) // vectors for vectors in (1, 2, 3, 4)}
    return [
        Tile(min(count, _MOST_ROWS), vectors, lanes, dtype) for vectors, count in rows.items() if count >= 4
    ]


def choose_tile(cpu: Cpu, dtype: DType, rows: Dim, columns: Dim) -> Tile:
    """An open number of rows is taken to be large, so that the one packing of the weights suits any."""
    many = rows if isinstance(rows, int) else max(sym.estimate(rows), 48)
    return min(tiles_for(cpu, dtype), key=lambda tile: tile.cycles(many, max(sym.estimate(columns), 1)))


@cache
def tile_function(tile: Tile) -> Kernel:
    return render_kernel("cpu/templates/tile.c.j2", tile=tile)
