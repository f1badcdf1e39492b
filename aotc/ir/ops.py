"""Builds primitives with NumPy's conventions: broadcasting, negative axes and plain numbers as operands."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np

from aotc.ir import dtypes, indexing, shapes, simplify
from aotc.ir import primitives as prim
from aotc.ir import symbolic as sym
from aotc.ir.dtypes import BOOL, INT32, INT64, DType
from aotc.ir.elementwise import FUNCTIONS
from aotc.ir.graph import Builder, Operand, Tensor
from aotc.ir.shapes import InvalidGraph
from aotc.ir.symbolic import Dim, Expr

Axes: TypeAlias = "int | Sequence[int] | None"
MOST_SIZES = 1 << 16  # in a tensor that gives sizes or axes
_ON_BITS = ("and", "or", "xor", "not", "shl", "shr")
_ON_BOOLEANS = ("and", "or", "xor", "not", "lt", "le", "eq", "add", "mul", "max", "min", "where", "copy")
_SHARED_BYTES = 1024  # constants up to this size are merged when equal


def emit(op: prim.Primitive, inputs: Sequence[Tensor], dtype: DType, shape: Sequence[Dim]) -> Tensor:
    """A node with operands, in its simplest form."""
    inputs, shape = tuple(inputs), tuple(shape)
    return simplify.simplest(op, inputs, dtype, shape) or inputs[0].builder.add(op, inputs, dtype, shape)


# Sources.


def constant(builder: Builder, value: Any, dtype: DType | None = None) -> Tensor:
    array = np.asarray(value)
    if dtype is not None:
        with np.errstate(all="ignore"):
            array = array.astype(dtype, copy=False)
    key = array.tobytes() if array.nbytes <= _SHARED_BYTES else None
    return builder.add(prim.Constant(array), (), array.dtype, array.shape, key)


def full(builder: Builder, shape: Sequence[Dim], value: Any, dtype: DType) -> Tensor:
    if 0 in shape and indexing.is_static(shape):
        return constant(builder, np.zeros(indexing.typical(shape), dtype))
    return view(constant(builder, value, dtype), shape, lambda *_: ())


def formula(
    builder: Builder, shape: Sequence[Dim], element: Callable[..., Dim], dtype: DType = INT64
) -> Tensor:
    """The int64, int32 or bool tensor whose elements are `element(*index)`."""
    return simplify.simplest_formula(builder, element(*indexing.axes(shape)), dtype, tuple(shape))


def arange(builder: Builder, extent: Dim) -> Tensor:
    return formula(builder, [extent], lambda i: i)


def from_dims(
    builder: Builder, values: Sequence[Dim], shape: Sequence[Dim] | None = None, dtype: DType = INT64
) -> Tensor:
    """A small tensor of symbolic integers; a vector unless `shape` is given."""
    shape = (len(values),) if shape is None else tuple(shape)
    if indexing.is_static(values):
        wrapped = [(value + 2**63) % 2**64 - 2**63 for value in values]
        return constant(builder, np.array(wrapped, INT64).reshape(indexing.typical(shape)), dtype)
    offset, element = indexing.flatten(indexing.axes(shape), shape), values[-1]
    for position in reversed(range(len(values) - 1)):
        element = sym.select(sym.equal(offset, position), values[position], element)
    return builder.add(prim.Formula(element), (), dtype, shape)


def to_dims(x: Tensor, signed: bool = True, hint: int = 64) -> list[Dim]:
    """The elements of a small integer tensor, in row-major order. The host reads them if it has to.

    Pass `signed=False` only where they cannot be negative. `hint` is a typical value.
    """
    if not isinstance(count := x.size, int):
        raise InvalidGraph(f"a tensor that gives sizes or axes must have a fixed shape, not {list(x.shape)}")
    if count > MOST_SIZES:
        raise InvalidGraph(f"a tensor that gives sizes or axes has {count} elements, over {MOST_SIZES}")
    x = x.astype(INT64)
    if count == 0:
        return []
    if (known := simplify.elements(x)) is not None:
        return known
    for user in x.builder.graph.users(x) if x in x.builder.graph.dag else ():
        if isinstance(user.op, prim.Read):
            return [symbol.expr for symbol in user.op.symbols]
    return _read(x, count, signed, hint)


def named_sizes(builder: Builder, sizes: Sequence[Dim]) -> list[Dim]:
    """The sizes, with a new symbol for each that makes a choice: every later index would repeat it."""
    long = [size for size in sizes if any(atom.kind == "select" for atom in sym.atoms(size))]
    checked = [shapes.checked_size(builder, size) for size in long]
    names = dict(
        zip(long, _read(from_dims(builder, checked), len(long), False, 64) if long else (), strict=True)
    )
    return [names.get(size, size) for size in sizes]


def _read(x: Tensor, count: int, signed: bool, hint: int) -> list[Dim]:
    symbols = [x.builder.symbol("read", hint, signed) for _ in range(count)]
    x.builder.add(prim.Read(tuple(symbol.atom for symbol in symbols if symbol.atom)), [x], BOOL, ())
    return list(symbols)


def lift(builder: Builder, value: Operand, dtype: DType) -> Tensor:
    """A tensor as it is; anything else as a tensor of the given type."""
    if isinstance(value, Tensor):
        return value
    return (
        from_dims(builder, [value], ()).astype(dtype)
        if isinstance(value, Expr)
        else constant(builder, value, dtype)
    )


# Views.


def view(
    x: Tensor,
    shape: Sequence[Dim],
    index: Callable[..., Sequence[Dim]],
    valid: Callable[..., Dim] | None = None,
    fill: float = 0,
) -> Tensor:
    """`y[*i] = x[index(*i)] if valid(*i) else fill`. The index must be in range wherever it is valid."""
    axes = indexing.axes(shape)
    source = tuple(0 if extent == 1 else i for i, extent in zip(index(*axes), x.shape, strict=True))
    return emit(prim.View(source, valid(*axes) if valid else 1, fill), [x], x.dtype, shape)


def padded_view(
    x: Tensor, shape: Sequence[Dim], index: Callable[..., Sequence[Dim]], fill: float = 0
) -> Tensor:
    """As `view`, with `fill` wherever the index is out of range."""
    return view(x, shape, index, lambda *i: sym.product(map(sym.within, index(*i), x.shape)), fill)


def reshape(x: Tensor, shape: Sequence[Dim]) -> Tensor:
    """One size may be -1."""
    new = shapes.reshaped(x.builder, x.shape, shape)
    return view(x, new, lambda *i: shapes.reindex(i, new, x.shape))


def transpose(x: Tensor, order: Sequence[int]) -> Tensor:
    order = [normalize_axis(axis, x.rank) for axis in order]
    if sorted(order) != list(range(x.rank)):
        raise InvalidGraph(f"{order} is not an order of {x.rank} axes")
    return view(x, [x.shape[axis] for axis in order], lambda *i: [i[k] for k in indexing.inverse(order)])


def moveaxis(x: Tensor, source: int, destination: int) -> Tensor:
    order = list(range(x.rank))
    order.insert(normalize_axis(destination, x.rank), order.pop(normalize_axis(source, x.rank)))
    return transpose(x, order)


def unsqueeze(x: Tensor, axes: int | Sequence[int]) -> Tensor:
    rank = x.rank + (1 if isinstance(axes, int) else len(axes))
    new, sizes = normalize_axes(axes, rank), iter(x.shape)
    shape = [1 if axis in new else next(sizes) for axis in range(rank)]
    return view(x, shape, lambda *i: [i[axis] for axis in range(rank) if axis not in new])


def squeeze(x: Tensor, axes: int | Sequence[int]) -> Tensor:
    gone = normalize_axes(axes, x.rank)
    for axis in gone:
        shapes.require_equal(x.builder, x.shape[axis], 1, f"axis {axis} must have size 1 to be squeezed")
    kept = [axis for axis in range(x.rank) if axis not in gone]
    shape = [x.shape[axis] for axis in kept]
    return view(x, shape, lambda *i: [i[kept.index(axis)] if axis in kept else 0 for axis in range(x.rank)])


def narrow(x: Tensor, axis: int, start: Dim, length: Dim, step: Dim = 1) -> Tensor:
    """`length` elements along an axis, which the caller knows to be in range."""
    axis = normalize_axis(axis, x.rank)
    return view(x, replaced(x.shape, axis, length), lambda *i: replaced(i, axis, start + i[axis] * step))


def item(x: Tensor, position: Dim, axis: int = 0) -> Tensor:
    """What is at one position of an axis, which the caller knows to be in range."""
    return squeeze(narrow(x, axis, position, 1), axis)


def flip(x: Tensor, axis: int) -> Tensor:
    size = x.shape[normalize_axis(axis, x.rank)]
    return narrow(x, axis, size - 1, size, -1)


def subscript(x: Tensor, key: Any) -> Tensor:
    """NumPy's basic indexing. A symbolic position never counts from the end."""
    items = list(key) if isinstance(key, tuple) else [key]
    if Ellipsis in items:
        place, named = items.index(Ellipsis), sum(item is not None for item in items) - 1
        items[place : place + 1] = [slice(None)] * (x.rank - named)
    axis = 0
    for entry in items:
        if entry is None:
            x, axis = unsqueeze(x, axis), axis + 1
            continue
        size = x.shape[normalize_axis(axis, x.rank)]
        if isinstance(entry, slice):
            step = 1 if entry.step is None else entry.step
            x, axis = narrow(x, axis, *shapes.sliced(size, entry.start, entry.stop, step), step), axis + 1
        else:
            position = entry + size if isinstance(entry, int) and entry < 0 else entry
            shapes.require(
                x.builder, sym.within(position, size), "index {} is out of range for size {}", entry, size
            )
            x = item(x, position, axis)
    return x


def broadcast_to(x: Tensor, shape: Sequence[Dim]) -> Tensor:
    shape = tuple(shape)
    if x.shape == shape:
        return x
    if x.rank > len(shape):
        raise InvalidGraph(f"shape {list(x.shape)} does not broadcast to {list(shape)}")
    extra = len(shape) - x.rank
    steps = [
        shapes.broadcast_step(x.builder, own, new) for own, new in zip(x.shape, shape[extra:], strict=True)
    ]
    return view(
        x, shape, lambda *i: [position * step for position, step in zip(i[extra:], steps, strict=True)]
    )


def broadcast(*tensors: Tensor) -> list[Tensor]:
    shape = shapes.broadcast(tensors[0].builder, [x.shape for x in tensors])
    return [broadcast_to(x, shape) for x in tensors]


def conform(x: Tensor, shape: Sequence[Dim], what: str) -> Tensor:
    """`x`, checked to have `shape`, at run time if need be. `what` names it in the error."""
    if x.rank != len(shape):
        raise InvalidGraph(f"{what} has shape {list(x.shape)}, but must have {list(shape)}")
    for axis, (own, wanted) in enumerate(zip(x.shape, shape, strict=True)):
        shapes.require_equal(x.builder, own, wanted, f"axis {axis} of {what} has the wrong size")
    return view(x, shape, lambda *i: i)


def pad(x: Tensor, before: Sequence[Dim], after: Sequence[Dim], fill: float = 0) -> Tensor:
    """Negative amounts crop."""
    shape = [
        shapes.checked_size(x.builder, b + n + a) for b, n, a in zip(before, x.shape, after, strict=True)
    ]
    return padded_view(x, shape, lambda *i: [p - b for p, b in zip(i, before, strict=True)], fill)


def concat(parts: Sequence[Tensor], axis: int) -> Tensor:
    first = parts[0]
    axis = normalize_axis(axis, first.rank)
    _same_type("concat", parts)
    if any(part.rank != first.rank for part in parts):
        raise InvalidGraph(f"cannot join shapes {', '.join(str(list(part.shape)) for part in parts)}")
    common = [shapes.simplest(sizes) for sizes in zip(*(part.shape for part in parts), strict=True)]
    parts = [conform(part, replaced(common, axis, part.shape[axis]), "a joined tensor") for part in parts]
    return emit(
        prim.Concat(axis), parts, first.dtype, replaced(common, axis, sum(p.shape[axis] for p in parts))
    )


def stack(parts: Sequence[Tensor], axis: int) -> Tensor:
    return concat([unsqueeze(part, axis) for part in parts], axis)


# Indices that are data.


def gather(x: Tensor, shape: Sequence[Dim], index: Callable[..., Sequence[Dim | Tensor]]) -> Tensor:
    """`y[*i] = x[index(*i)]`. An integer tensor in the index broadcasts to `shape`, and is read at `i`.

    Such an index counts from the end if it is negative, and fails the run if it is out of range.
    """
    pattern, positions = _split_index(index, shape, x)
    return emit(prim.Gather(pattern), [x, *positions], x.dtype, shape)


def take(x: Tensor, positions: Tensor, axis: int = 0) -> Tensor:
    axis = normalize_axis(axis, x.rank)
    shape, end = (*x.shape[:axis], *positions.shape, *x.shape[axis + 1 :]), axis + positions.rank
    spread = view(positions, shape, lambda *i: i[axis:end])
    return gather(x, shape, lambda *i: (*i[:axis], spread, *i[end:]))


def take_along(x: Tensor, positions: Tensor, axis: int) -> Tensor:
    axis = normalize_axis(axis, x.rank)
    shapes.require_covers(x.builder, x.shape, positions.shape, axis)
    return gather(x, positions.shape, lambda *i: (*i[:axis], positions, *i[axis + 1 :]))


def scatter(
    x: Tensor,
    updates: Tensor,
    index: Callable[..., Sequence[Dim | Tensor]],
    combiner: prim.Combiner | None = None,
) -> Tensor:
    """`x` after `x[index(*i)] = updates[*i]` for each `i` in turn. The index is as in `gather`."""
    _same_type("scatter", [x, updates])
    pattern, positions = _split_index(index, updates.shape, x)
    return emit(prim.Scatter(pattern, combiner), [x, updates, *positions], x.dtype, x.shape)


def nonzero(mask: Tensor) -> Tensor:
    """The row-major offsets of the true elements. Their count is a new symbol."""
    mask = mask.reshape(mask.size)
    ones = mask.astype(INT64)
    [count] = to_dims(ones.sum(), signed=False, hint=sym.estimate(mask.size))
    places = where(mask, scan("add", ones, 0) - 1, count)  # the false ones all go to one spare place
    offsets = scatter(
        full(mask.builder, [count + 1], 0, INT64), arange(mask.builder, mask.size), lambda _: [places]
    )
    return narrow(offsets, 0, 0, count)


def _split_index(
    index: Callable[..., Sequence[Dim | Tensor]], shape: Sequence[Dim], x: Tensor
) -> tuple[tuple[Dim | None, ...], list[Tensor]]:
    items = index(*indexing.axes(shape))
    positions = [broadcast_to(item, shape) for item in items if isinstance(item, Tensor)]
    if len(items) != x.rank or not all(dtypes.is_integer(item.dtype) for item in positions):
        raise InvalidGraph(f"a tensor of rank {x.rank} takes {x.rank} integer indices")
    for item, extent in zip(items, x.shape, strict=True):
        # A bad index is replaced by 0, which must then exist unless there are no indices.
        if isinstance(item, Tensor) and (extent == 0 or sym.divide(sym.product(shape), extent)[1] != 0):
            some = sym.either(sym.at_least(extent, 1), *(sym.equal(size, 0) for size in shape))
            shapes.require(x.builder, some, "an axis of size 0 cannot be indexed")
    return tuple(None if isinstance(item, Tensor) else item for item in items), positions


# Arithmetic.


def apply(function: str, *operands: Operand) -> Tensor:
    """An elementwise function. Operands that are not tensors take the type of those that are."""
    values = operands[1:] if function == "where" else operands
    builder = next(x.builder for x in operands if isinstance(x, Tensor))
    dtype = next((x.dtype for x in values if isinstance(x, Tensor)), INT64)
    tensors = [lift(builder, x, dtype) for x in operands]
    _same_type(function, tensors[-len(values) :])
    if function == "where" and tensors[0].dtype != BOOL:
        raise InvalidGraph(f"a condition must be bool, not {tensors[0].dtype.name}")
    if (function in _ON_BITS and dtypes.is_float(dtype)) or (dtype == BOOL and function not in _ON_BOOLEANS):
        raise InvalidGraph(f'"{function}" does not take {dtype.name}')
    tensors = broadcast(*tensors)
    return emit(
        prim.Elementwise(function),
        tensors,
        BOOL if FUNCTIONS[function].gives_bool else dtype,
        tensors[0].shape,
    )


def cast(x: Tensor, dtype: DType) -> Tensor:
    """As NumPy's `astype`: floats round to nearest even and do not saturate; integers truncate and wrap."""
    return emit(prim.Elementwise("cast"), [x], np.dtype(dtype), x.shape)


def bitcast(x: Tensor, dtype: DType) -> Tensor:
    if dtype.itemsize != x.dtype.itemsize:
        raise InvalidGraph(f"{x.dtype.name} and {dtype.name} differ in size")
    return emit(prim.Elementwise("bitcast"), [x], dtype, x.shape)


def where(condition: Tensor, a: Operand, b: Operand) -> Tensor:
    return apply("where", condition, a, b)


def maximum(a: Operand, b: Operand) -> Tensor:
    return apply("max", a, b)


def minimum(a: Operand, b: Operand) -> Tensor:
    return apply("min", a, b)


def clip(x: Tensor, low: Operand, high: Operand) -> Tensor:
    return minimum(maximum(x, low), high)


def _unary(function: str) -> Callable[[Tensor], Tensor]:
    return lambda x: apply(function, x)


exp, expm1, log, log1p, sqrt = map(_unary, ("exp", "expm1", "log", "log1p", "sqrt"))
tanh, erf, sigmoid, sin, cos = map(_unary, ("tanh", "erf", "sigmoid", "sin", "cos"))
floor, ceil, trunc, rint = map(_unary, ("floor", "ceil", "trunc", "round"))


def reduce(
    kind: prim.Combiner | Literal["argmax", "argmin"], x: Tensor, axes: Axes = None, keepdims: bool = False
) -> Tensor:
    axes = normalize_axes(axes, x.rank)
    shape = [1 if axis in axes else extent for axis, extent in enumerate(x.shape)]
    y = emit(prim.Reduce(kind, axes), [x], INT64 if kind.startswith("arg") else x.dtype, shape)
    return y if keepdims else squeeze(y, axes)


def mean(x: Tensor, axes: Axes = None, keepdims: bool = False) -> Tensor:
    count = sym.product(x.shape[axis] for axis in normalize_axes(axes, x.rank))
    wide = x.astype(dtypes.arithmetic(x.dtype))
    return (wide.sum(axes, keepdims) / count).astype(x.dtype)


def contract(a: Tensor, b: Tensor, batch: Sequence[int] = ()) -> Tensor:
    """The `MatMul` primitive. The operands' shapes must agree as it says."""
    if not (a.dtype.itemsize == b.dtype.itemsize == 1 and dtypes.is_integer(a.dtype)):
        _same_type("matmul", [a, b])
    rows = a.shape[: a.rank - (b.rank - len(batch) - 1)]
    b = conform(b, [*(rows[axis] for axis in batch), *a.shape[len(rows) :], b.shape[-1]], "the right operand")
    dtype = INT32 if dtypes.is_integer(a.dtype) and a.dtype.itemsize == 1 else a.dtype
    return emit(prim.MatMul(tuple(batch)), [a, b], dtype, (*rows, b.shape[-1]))


def matmul(a: Tensor, b: Tensor) -> Tensor:
    if a.rank == 0 or b.rank == 0:
        raise InvalidGraph("a scalar cannot be multiplied as a matrix")
    if b.rank == 1:
        return squeeze(matmul(a, b[:, None]), -1)
    if a.rank == 1:
        return squeeze(matmul(a[None], b), -2)
    depth = shapes.require_equal(
        a.builder, a.shape[-1], b.shape[-2], "the inner sizes of the matrices differ"
    )
    stacks = shapes.broadcast(a.builder, [a.shape[:-2], b.shape[:-2]])
    a = broadcast_to(view(a, replaced(a.shape, -1, depth), lambda *i: i), (*stacks, a.shape[-2], depth))
    b = b[(None,) * (a.rank - b.rank)]
    shared = [axis for axis, extent in enumerate(b.shape[:-2]) if extent == 1]
    batch = [axis for axis in range(len(stacks)) if axis not in shared]
    return contract(
        a, broadcast_to(squeeze(b, shared), (*(stacks[axis] for axis in batch), *b.shape[-2:])), batch
    )


def conv(x: Tensor, w: Tensor, op: prim.Conv, pads_after: Sequence[Dim]) -> Tensor:
    """The `Conv` primitive, channels last."""
    _same_type("conv", [x, w])
    if w.rank != x.rank or op.groups < 1 or sym.mod(w.shape[-1], op.groups) != 0:
        raise InvalidGraph(
            f"weights of shape {list(w.shape)} in {op.groups} groups do not suit {list(x.shape)}"
        )
    x = conform(x, (*x.shape[:-1], w.shape[-2] * op.groups), "the input, counted with channels last,")
    spans = zip(x.shape[1:-1], w.shape[:-2], op.strides, op.dilations, op.pads, pads_after, strict=True)
    space = [
        shapes.checked_size(x.builder, (n + b + a - (k - 1) * d - 1) // s + 1) for n, k, s, d, b, a in spans
    ]
    return emit(op, [x, w], x.dtype, (x.shape[0], *space, w.shape[-1]))


def scan(combiner: prim.Combiner, x: Tensor, axis: int) -> Tensor:
    x = moveaxis(x, axis, -1)
    return moveaxis(emit(prim.Scan(combiner), [x], x.dtype, x.shape), -1, axis)


def argsort(x: Tensor, axis: int, descending: bool = False, count: Dim | None = None) -> Tensor:
    """With `count`, which the caller knows to be in range, only that many of the first."""
    x = moveaxis(x, axis, -1)
    shape = x.shape if count is None else replaced(x.shape, -1, count)
    return moveaxis(emit(prim.Sort(descending), [x], INT64, shape), -1, axis)


# Axes.


def normalize_axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise InvalidGraph(f"axis {axis} is out of range for a tensor of rank {rank}")
    return axis % rank


def normalize_axes(axes: Axes, rank: int) -> tuple[int, ...]:
    """Sorted, and counted from the start. None means all."""
    listed = range(rank) if axes is None else [axes] if isinstance(axes, int) else axes
    return tuple(sorted({normalize_axis(axis, rank) for axis in listed}))


def replaced(items: Sequence[Dim], axis: int, item: Dim) -> tuple[Dim, ...]:
    changed = list(items)
    changed[axis] = item
    return tuple(changed)


def _same_type(what: str, tensors: Sequence[Tensor]) -> None:
    if any(x.dtype != tensors[0].dtype for x in tensors):
        names = dict.fromkeys(x.dtype.name for x in tensors)
        raise InvalidGraph(f"the operands of {what} must have one type, but are {' and '.join(names)}")
