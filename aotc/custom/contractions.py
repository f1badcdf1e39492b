"""Sums of products, as the `MatMul` primitives that have fast kernels."""

import itertools
from collections.abc import Collection, Sequence

from aotc.custom.convolutions import convolve
from aotc.custom.domain import Domain, Read, whole
from aotc.custom.formulas import counters
from aotc.ir import dtypes, ops
from aotc.ir import primitives as prim
from aotc.ir import symbolic as sym
from aotc.ir.dtypes import FLOAT16, FLOAT32, INT32, DType
from aotc.ir.symbolic import Atom


def sum_of_products(domain: Domain, factors: Sequence[Read], summed: Collection[Atom], dtype: DType) -> Read:
    """Multiplies two factors at a time, the cheapest pair first. The result may be wider than `dtype`."""
    pending = [factor.astype(dtype) if factor.dtype != dtype else factor for factor in factors]

    def cost(pair: tuple[int, int]) -> tuple[bool, int]:
        a, b = (pending[position] for position in pair)
        return a.counters.isdisjoint(b.counters), sym.estimate(
            sym.product(domain.shape(a.counters | b.counters))
        )

    while len(pending) > 1:
        first, second = min(itertools.combinations(range(len(pending)), 2), key=cost)
        b, a = pending.pop(second), pending.pop(first)
        done = set(summed).difference(*(factor.counters for factor in pending))
        pending.append(_product(domain, a, b, done, dtype))
    return _total(domain, pending[0], summed, dtypes.arithmetic(dtype))


def _total(domain: Domain, x: Read, summed: Collection[Atom], dtype: DType) -> Read:
    if x.counters.isdisjoint(summed):
        return x if x.dtype == dtype else x.astype(dtype)
    kept, gone = (
        domain.ordered(x.counters.difference(summed)),
        domain.ordered(x.counters.intersection(summed)),
    )
    terms = domain.spread(x, kept + gone).astype(dtype)
    return whole(terms.sum(range(len(kept), terms.rank)), kept)


def _product(domain: Domain, a: Read, b: Read, summed: set[Atom], dtype: DType) -> Read:
    """`a * b`, summed over those of their indices that are in `summed`."""
    if convolution := convolve(domain, a, b, summed, dtype) or convolve(domain, b, a, summed, dtype):
        return convolution
    a, b = _total(domain, a, summed - b.counters, dtype), _total(domain, b, summed - a.counters, dtype)
    spanned = domain.spanned([a, b])
    if summed.isdisjoint(spanned) or a.counters == b.counters:
        terms = domain.spread(a, spanned) * domain.spread(b, spanned)
        return _total(domain, whole(terms, spanned), summed, dtypes.arithmetic(dtype))

    def suits_the_right(x: Read, other: Read) -> tuple[bool, bool, int]:
        """Weights are packed there, and the result's last axis comes from there."""
        own = [spanned.index(axis) for axis in x.counters - other.counters]
        return bool(own) or not other.tensor.is_constant, x.tensor.is_constant, max(own, default=len(spanned))

    if suits_the_right(a, b) > suits_the_right(b, a):
        a, b = b, a
    rows, columns = domain.ordered(a.counters - summed), domain.ordered(b.counters - a.counters)
    batch = [axis for axis in rows if axis in b.counters]
    in_memory_order = [axis for item in (*a.index, a.valid) for axis in domain.ordered(counters(item))]
    depth = [axis for axis in dict.fromkeys(in_memory_order) if axis in summed]
    if dtype == INT32 and all(
        dtypes.is_integer(x.tensor.dtype) and x.tensor.dtype.itemsize == 1 for x in (a, b)
    ):
        a, b = (Read(x.tensor, x.index, x.tensor.dtype, x.valid) for x in (a, b))
    left, right = domain.spread(a, rows + depth), domain.spread(b, batch + depth + columns)
    width = sym.product(domain.shape(columns))
    right = right.reshape(*domain.shape(batch + depth), width)
    op = prim.MatMul(tuple(rows.index(axis) for axis in batch))
    y = ops.emit(op, [left, right], _sums_type(dtype), (*domain.shape(rows), width))
    return whole(y.reshape(*domain.shape(rows + columns)), rows + columns)


def _sums_type(dtype: DType) -> DType:
    if dtypes.is_integer(dtype) and dtype.itemsize == 1:
        return INT32
    return FLOAT32 if dtype == FLOAT16 else dtype
