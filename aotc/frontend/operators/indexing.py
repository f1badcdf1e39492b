"""Gathers and scatters."""

from collections.abc import Callable, Sequence

from aotc.frontend.arguments import choose, fixed, one_of
from aotc.frontend.operators.arithmetic import modulo
from aotc.frontend.registry import operator
from aotc.ir import Tensor, dtypes, ops, shapes
from aotc.ir import primitives as prim
from aotc.ir import symbolic as sym
from aotc.ir.dtypes import INT64
from aotc.ir.shapes import InvalidGraph

_COMBINERS: dict[str, prim.Combiner | None] = {
    "none": None,
    "add": "add",
    "mul": "mul",
    "max": "max",
    "min": "min",
}


@operator("Gather")
def gather(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    return ops.take(x, indices, axis)


@operator("GatherElements")
def gather_elements(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    return ops.take_along(x, indices, axis)


def _coordinates(x: Tensor, indices: Tensor, first: int) -> tuple[list[Tensor], tuple[sym.Dim, ...]]:
    """The index for each axis of `x` from `first` that `indices` names, and the shape of what they select."""
    depth = fixed(indices, indices.shape[-1], "the number of indexed axes")
    if first + depth > x.rank:
        raise InvalidGraph(f"indices of shape {list(indices.shape)} do not suit {list(x.shape)}")
    rest = x.shape[first + depth :]
    return [indices[(..., axis, *[None] * len(rest))] for axis in range(depth)], (*indices.shape[:-1], *rest)


@operator("GatherND")
def gather_nd(x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    indices = ops.conform(indices, (*x.shape[:batch_dims], *indices.shape[batch_dims:]), "the indices")
    coordinates, shape = _coordinates(x, indices, batch_dims)
    return ops.gather(x, shape, lambda *i: (*i[:batch_dims], *coordinates, *i[indices.rank - 1 :]))


@operator("ScatterND")
def scatter_nd(x: Tensor, indices: Tensor, updates: Tensor, *, reduction: str = "none") -> Tensor:
    coordinates, shape = _coordinates(x, indices, 0)
    updates = ops.conform(updates, shape, "the updates")
    return _scatter(x, updates, lambda *i: (*coordinates, *i[indices.rank - 1 :]), reduction)


@operator("Scatter", "ScatterElements")
def scatter_elements(
    x: Tensor, indices: Tensor, updates: Tensor, *, axis: int = 0, reduction: str = "none"
) -> Tensor:
    axis = ops.normalize_axis(axis, x.rank)
    shapes.require_covers(x.builder, x.shape, indices.shape, axis)
    updates = ops.conform(updates, indices.shape, "the updates")
    return _scatter(x, updates, lambda *i: (*i[:axis], indices, *i[axis + 1 :]), reduction)


def _scatter(
    x: Tensor, updates: Tensor, index: Callable[..., Sequence[sym.Dim | Tensor]], reduction: str
) -> Tensor:
    if reduction != "mean":
        return ops.scatter(x, updates, index, choose("reduction", reduction, _COMBINERS))
    dtype = dtypes.arithmetic(x.dtype) if dtypes.is_float(x.dtype) or x.dtype.itemsize == 8 else INT64
    total = ops.scatter(x.astype(dtype), updates.astype(dtype), index, "add")
    ones, more = (ops.full(x.builder, shape, 1, dtype) for shape in (x.shape, updates.shape))
    count = ops.scatter(ones, more, index, "add")
    return ((total if dtypes.is_float(dtype) else total - modulo(total, count)) / count).astype(x.dtype)


@operator("TensorScatter")
def tensor_scatter(
    cache: Tensor, update: Tensor, starts: Tensor | None = None, *, axis: int = -2, mode: str = "linear"
) -> Tensor:
    one_of("mode", mode, ("linear", "circular"))
    axis = ops.normalize_axis(axis, cache.rank)
    update = ops.conform(update, ops.replaced(cache.shape, axis, update.shape[axis]), "the update")
    places = ops.formula(cache.builder, update.shape, lambda *i: i[axis])
    if starts is not None:
        places += along(starts.astype(INT64), 0, cache.rank)
    if mode == "circular":
        places = ops.apply("rem", places, cache.shape[axis])
    return scatter_elements(cache, places, update, axis=axis)


@operator("ReverseSequence")
def reverse_sequence(x: Tensor, lengths: Tensor, *, batch_axis: int = 1, time_axis: int = 0) -> Tensor:
    time = ops.formula(x.builder, x.shape, lambda *i: i[time_axis])
    lengths = along(lengths.astype(INT64), batch_axis, x.rank)
    return ops.take_along(x, ops.where(time < lengths, lengths - 1 - time, time), time_axis)


def along(vector: Tensor, axis: int, rank: int) -> Tensor:
    """A vector, or a scalar, placed to broadcast along one axis of a tensor of the given rank."""
    return vector.reshape(*ops.replaced([1] * rank, ops.normalize_axis(axis, rank), vector.size))
