"""The indices of one statement, and values that vary over some of them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from aotc.custom.arithmetic import Typed
from aotc.custom.formulas import counters
from aotc.ir import Builder, Tensor, ops
from aotc.ir import symbolic as sym
from aotc.ir.dtypes import INT64, DType
from aotc.ir.indexing import Index, Shape
from aotc.ir.symbolic import Atom, Dim


@dataclass(frozen=True)
class Read:
    """`tensor[index]` where `valid` and 0 elsewhere, as `dtype`. All are written in the indices' counters.

    It stays in this form for as long as it can, since its index is what shows a convolution.
    """

    tensor: Tensor
    index: Index
    dtype: DType
    valid: Dim = 1
    is_weak: bool = False

    @property
    def counters(self) -> frozenset[Atom]:
        return frozenset[Atom]().union(*map(counters, (*self.index, self.valid)))

    def astype(self, dtype: DType) -> "Read":
        source = self.tensor if self.dtype == self.tensor.dtype else self.tensor.astype(self.dtype)
        return replace(self, tensor=source, dtype=dtype, is_weak=False)


@dataclass(frozen=True)
class Domain:
    builder: Builder
    extents: Mapping[Atom, Dim]  # of each counter, those on the left side first

    def ordered(self, some: Iterable[Atom]) -> list[Atom]:
        wanted = set(some)
        return [counter for counter in self.extents if counter in wanted]

    def spanned(self, reads: Iterable[Read]) -> list[Atom]:
        return self.ordered(counter for read in reads for counter in read.counters)

    def shape(self, axes: Iterable[Atom]) -> Shape:
        return tuple(self.extents[axis] for axis in axes)

    def bounded(self, value: Dim) -> Dim:
        """With each counter as an index variable, which knows its extent."""
        return sym.substitute(value, {c: sym.index(c.name, n) for c, n in self.extents.items()})

    def spread(self, read: Read, axes: Sequence[Atom]) -> Tensor:
        """A tensor with an axis for each of those counters."""
        shape = self.shape(axes)
        moved = ops.view(
            read.tensor,
            shape,
            lambda *i: [at(position, axes, i) for position in read.index],
            lambda *i: at(read.valid, axes, i),
        )
        return moved.astype(read.dtype)

    def typed(self, read: Read, axes: Sequence[Atom]) -> Typed:
        return Typed(self.spread(read, axes), read.is_weak)

    def formula(self, value: Dim, dtype: DType = INT64) -> Read:
        axes = self.ordered(counters(value))
        tensor = ops.formula(self.builder, self.shape(axes), lambda *i: at(value, axes, i), dtype)
        return whole(tensor, axes, is_weak=True)


def whole(tensor: Tensor, axes: Sequence[Atom], is_weak: bool = False) -> Read:
    """The inverse of `Domain.spread`."""
    return Read(tensor, tuple(axis.expr for axis in axes), tensor.dtype, is_weak=is_weak)


def at(value: Dim, axes: Sequence[Atom], index: Sequence[Dim]) -> Dim:
    return sym.substitute(value, dict(zip(axes, index, strict=True)))
