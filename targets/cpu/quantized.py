"""Float weights as 16-bit integers, for `--precision half`. quantize.h treats the other operand."""

from dataclasses import dataclass

import numpy as np

from aotc.ir import evaluate
from aotc.ir import symbolic as sym
from aotc.ir.dtypes import FLOAT32, Array
from aotc.targets.cpu.tiles import INT16, Tile
from aotc.targets.kernel import Weight
from aotc.targets.products import Product

_NORM = 32000
_FEWEST_COLUMNS = 64  # with fewer, scaling the rows takes what the product saves
_FAINT = 1 / 32  # of a column's typical weight


@dataclass(frozen=True)
class Quantized:
    """The weights are `balance[:, None] * integers * column_scales`."""

    balance: Weight
    column_scales: Weight
    integers: Weight


def can_quantize(p: Product) -> bool:
    """Rounding errors follow the norms of the operands, so a column's weights must be of about one size."""
    if p.batches != 1 or sym.estimate(p.columns) < _FEWEST_COLUMNS:
        return False
    with np.errstate(all="ignore"):
        _, scales, scaled = _factor(p)
        faint = (np.abs(scaled) < _FAINT * _NORM / np.sqrt(len(scaled))).mean(0)
    return bool(np.isfinite(scales).all() and np.all((faint <= 1 / 2) | (scales == 0)))


def quantize(p: Product, tile: Tile) -> Quantized:
    return Quantized(
        Weight((p.b, "balance"), lambda: _factor(p)[0]),
        Weight((p.b, "column scales"), lambda: _factor(p)[1]),
        Weight((p.b, tile.columns, INT16), lambda: tile.panels(np.rint(_factor(p)[2]))),
    )


def _factor(p: Product) -> tuple[Array, Array, Array]:
    """A feature with small weights is taken to have large values, and is scaled down to match the others."""
    weights = evaluate.constant_value(p.b).reshape(sym.estimate(p.depth), -1)
    balance = _norms(weights, 1)
    balanced = weights / np.where(balance > 0, balance, 1)[:, None]
    scales = _norms(balanced, 0) / _NORM
    return balance, scales, balanced / np.where(scales > 0, scales, 1)


def _norms(matrix: Array, axis: int) -> Array:
    return np.asarray(np.sqrt(np.square(matrix, dtype=np.float64).sum(axis)), FLOAT32)
