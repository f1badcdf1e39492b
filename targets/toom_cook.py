"""Toom and Cook's fast filters, as Winograd arranged them: F(m, r) gives m outputs of an r-tap filter in
m + r - 1 multiplications, as `outputs @ ((filters @ g) * (inputs @ d))`.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.polynomial import polynomial

from aotc.ir.dtypes import Array

# Besides 0 and infinity, each with its negative: such pairs share their additions.
_POINTS = {4: (1.0,), 6: (0.625, 1.5), 8: (0.5, 1.0, 2.0), 10: (0.375, 0.75, 1.25, 2.5)}


@dataclass(frozen=True, eq=False)
class Algorithm:
    inputs: Array  # points x points
    filters: Array  # points x taps
    outputs: Array  # m x points

    @property
    def points(self) -> int:
        return len(self.inputs)

    @property
    def width(self) -> int:
        """The outputs that one tile gives."""
        return len(self.outputs)

    @property
    def taps(self) -> int:
        return int(self.filters.shape[1])

    @property
    def amplification(self) -> float:
        """How many times the plain sum's rounding error its worst output has, on random data."""
        gains = (self.inputs**2).sum(1) * (self.filters**2).sum(1)
        return float(np.sqrt((self.outputs**2 @ gains).max() / self.taps))


@cache
def algorithms(taps: int) -> tuple[Algorithm, ...]:
    """Every one that we have for a filter of that length. One tap needs none, and gets the identity."""
    if taps == 1:
        return (Algorithm(np.eye(1), np.eye(1), np.eye(1)),)
    return tuple(_derive(points - taps + 1, taps) for points in _POINTS if points > taps)


def _derive(width: int, taps: int) -> Algorithm:
    count = width + taps - 1
    finite = np.array([0, *(sign * point for point in _POINTS[count] for sign in (1, -1))])
    # Lagrange's basis, with its denominators moved to the filters, which are transformed at build time.
    bases = [polynomial.polyfromroots(np.delete(finite, k)) for k in range(count - 1)]
    scales = np.array([polynomial.polyval(point, basis) for point, basis in zip(finite, bases, strict=True)])
    inputs = np.array([*(np.append(basis, 0) for basis in bases), polynomial.polyfromroots(finite)])
    filters = np.vstack([np.vander(finite, taps, increasing=True) / scales[:, None], np.eye(taps)[-1]])
    outputs = np.vstack([np.vander(finite, width, increasing=True), np.eye(width)[-1]]).T
    return Algorithm(inputs, filters, outputs)


def evaluation_statements(rows: Array, d: list[str], result: list[str], c_type: str) -> list[str]:
    """C that sets `result` to `rows @ d`, for an algorithm's `inputs` or `filters`."""
    lines = [f"{result[k]} = {_sum(rows[k], d)};" for k in dict.fromkeys((0, len(rows) - 1))]
    for k in range(1, len(rows) - 1, 2):
        even, odd = _sum((rows[k] + rows[k + 1]) / 2, d), _sum((rows[k] - rows[k + 1]) / 2, d)
        parts = f"const {c_type} even = {even}, odd = {odd};"
        lines.append(f"{{ {parts} {result[k]} = even + odd, {result[k + 1]} = even - odd; }}")
    return lines


def output_statements(algorithm: Algorithm, s: list[str], result: list[str]) -> list[str]:
    """C that sets `result` to `outputs @ s`."""
    lines = []
    for power, row in enumerate(algorithm.outputs):
        pairs = range(1, algorithm.points - 1, 2)
        terms = {
            0: s[0],
            **{k: f"({s[k]} {'-' if power % 2 else '+'} {s[k + 1]})" for k in pairs},
            len(row) - 1: s[-1],
        }
        lines.append(f"{result[power]} = {_sum(row[list(terms)], list(terms.values()))};")
    return lines


def _sum(coefficients: Array, terms: list[str]) -> str:
    """Terms that need no multiplication come first, so that each other one is an FMA."""
    used = [(float(c), term) for c, term in zip(coefficients, terms, strict=True) if abs(c) > 1e-9]
    parts = [
        ("- " if c < 0 else "+ ") + (term if abs(c) == 1 else f"{np.float32(abs(c))!s}f * {term}")
        for c, term in sorted(used, key=lambda pair: pair[0] != 1)
    ]
    return " ".join(parts).removeprefix("+ ")
