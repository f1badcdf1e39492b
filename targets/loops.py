"""Chooses the loops over a set of axes so that the innermost is long and divides nothing."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from aotc.ir import indexing
from aotc.ir import symbolic as sym
from aotc.ir.indexing import Index, Shape
from aotc.ir.symbolic import Atom, Dim
from aotc.passes.groups import Group
from aotc.targets.printer import Printer

# Prints, for trial, the code that the loops will hold.
Probe = Callable[[Printer, Index], object]


@dataclass(frozen=True)
class Nest:
    """Three loops, `outer`, `middle` and `inner`, that cover a shape in row-major order."""

    shape: Shape
    outer: Dim
    middle: Dim
    inner: Dim

    def index(self, inner: Dim | None = None) -> Index:
        """In terms of the loops' variables. `inner` stands for the last of them."""
        row = sym.index("outer", self.outer) * self.middle + sym.index("middle", self.middle)
        column = sym.index("inner", self.inner) if inner is None else inner
        return indexing.unflatten(row * self.inner + column, self.shape)


def choose_nest(group: Group, shape: Shape, probe: Probe) -> Nest:
    factors = _split(group, shape, probe)

    def longest_run(end: int, nest_at: Callable[[int], Nest], variable: str) -> int:
        clean = (start for start in range(end - 1) if not _dividing(group, nest_at(start), probe, variable))
        return next(clean, max(end - 1, 0))

    def nest(middle: int, inner: int) -> Nest:
        return Nest(shape, *map(sym.product, (factors[:middle], factors[middle:inner], factors[inner:])))

    inner = longest_run(len(factors), lambda start: nest(start, start), "inner")
    return nest(longest_run(inner, lambda start: nest(start, inner), "middle"), inner)


def segments(group: Group, nest: Nest, probe: Probe) -> list[tuple[int, Dim]]:
    """The inner loop cut, as starts and lengths, where a concatenation or padding changes its source."""
    printer, variable = Printer(group), sym.index("inner", nest.inner)
    probe(printer, nest.index())
    cuts = {0}
    for test in (atom for condition in printer.conditions for atom in sym.atoms(condition)):
        for edge in (variable - test.args[0], test.args[0] + variable + 1) if test.kind == "nonneg" else ():
            if isinstance(edge, int) and edge > 0 and sym.less(edge, nest.inner) == 1:
                cuts.add(edge)
    starts = sorted(cuts)
    return [(start, end - start) for start, end in zip(starts, [*starts[1:], nest.inner], strict=True)]


def _split(group: Group, shape: Shape, probe: Probe) -> list[Dim]:
    """The sizes above 1, with the last cut in two where that spares a division, as heads do."""
    factors = [extent for extent in shape if extent != 1]
    if not factors:
        return []
    last = Nest(shape, sym.product(factors[:-1]), 1, factors[-1])
    for atom in _dividing(group, last, probe, "inner"):
        if atom.kind in ("div", "mod") and sym.estimate(atom.args[1]) >= 8:
            major, rest = sym.divide(factors[-1], atom.args[1])
            if rest == 0:
                return [*factors[:-1], major, atom.args[1]]
    return factors


def _dividing(group: Group, nest: Nest, probe: Probe, variable: str) -> Sequence[Atom]:
    """The divisions, and other irregular steps, in which a loop's variable takes part."""
    printer = Printer(group)
    probe(printer, nest.index())
    offsets = [atom for access in printer.accesses for atom in sym.atoms(access.offset)]
    tested = [
        atom
        for c in printer.conditions
        for test in sym.atoms(c)
        for arg in test.args
        for atom in sym.atoms(arg)
    ]
    return [
        a for a in (*offsets, *tested) if a.kind != "index" and any(v.name == variable for v in a.variables)
    ]
