"""Sequences and optionals."""

from aotc.frontend import values
from aotc.frontend.arguments import dim, sizes
from aotc.frontend.operators.movement import pieces
from aotc.frontend.registry import Node, inline, operator
from aotc.frontend.values import Listed, Stacked, TensorSequence, Value
from aotc.ir import Builder, Tensor, control, ops, shapes
from aotc.ir import symbolic as sym
from aotc.ir.dtypes import INT64
from aotc.ir.shapes import InvalidGraph
from aotc.ir.symbolic import Dim

inline("SequenceMap")


@operator("SequenceEmpty")
def empty(*, dtype: int = 1) -> Listed:
    return Listed(())


@operator("SequenceConstruct")
def construct(*items: Tensor) -> Listed:
    return Listed(items)


@operator("SequenceLength")
def length(sequence: TensorSequence, *, node: Node) -> Tensor:
    return ops.from_dims(node.builder, [sequence.length], ())


def _place(builder: Builder, position: Dim, length: Dim, end: Dim) -> Dim:
    """Counted from the start, and checked to be before `end`."""
    place = sym.select(sym.less(position, 0), position + length, position)
    shapes.require(builder, sym.within(place, end), "a sequence of {} has no position {}", length, position)
    return place


@operator("SequenceAt")
def item_at(sequence: TensorSequence, position: Tensor) -> Tensor:
    place = _place(position.builder, dim(position), sequence.length, sequence.length)
    if isinstance(sequence, Listed) and isinstance(place, int):
        return sequence.items[place]
    sequence = values.stacked(sequence)
    item = ops.item(sequence.data, place)
    for axis, extents in enumerate(sequence.extents):
        if extents:
            item = ops.narrow(item, axis, 0, *ops.to_dims(ops.item(extents, place), signed=False))
    return item


def _spliced(sequence: TensorSequence, start: Dim, stop: Dim, *new: Tensor) -> TensorSequence:
    """With `new` in place of the items from `start` up to `stop`."""
    if isinstance(sequence, Listed) and isinstance(start, int) and isinstance(stop, int):
        return Listed((*sequence.items[:start], *new, *sequence.items[stop:]))
    if sequence == Listed(()):
        return Listed(new)
    old, middle = values.stacked(sequence), [values.stacked(Listed((x,))) for x in new]
    return values.joined([old.part(0, start), *middle, old.part(stop, old.length - stop)])


@operator("SequenceInsert")
def insert(sequence: TensorSequence, item: Tensor, position: Tensor | None = None) -> TensorSequence:
    count = sequence.length
    place = _place(item.builder, dim(position), count, count + 1) if position else count
    return _spliced(sequence, place, place, item)


@operator("SequenceErase")
def erase(sequence: TensorSequence, position: Tensor | None = None, *, node: Node) -> TensorSequence:
    place = _place(node.builder, dim(position or -1), sequence.length, sequence.length)
    return _spliced(sequence, place, place + 1)


@operator("SplitToSequence")
def split_to_sequence(
    x: Tensor, split: Tensor | None = None, *, axis: int = 0, keepdims: int = 1
) -> TensorSequence:
    axis = ops.normalize_axis(axis, x.rank)
    total = x.shape[axis]
    if split and split.rank and isinstance(split.size, int):
        return Listed(tuple(pieces(x, axis, sizes(split))))
    if split and split.rank:
        shapes.require(x.builder, control.condition_of(split.min() >= 0), "a piece has a negative length")
        shapes.require_equal(x.builder, dim(split.sum()), total, "the pieces do not add up to the axis")
        lengths, [longest] = split.astype(INT64), ops.to_dims(ops.maximum(split.max(), 0), signed=False)
        starts = ops.scan("add", lengths, 0) - lengths
        data = ops.take(x, ops.minimum(starts[:, None] + ops.arange(x.builder, longest), total - 1), axis)
    else:
        longest = dim(split or 1)
        shapes.require(x.builder, sym.at_least(longest, 1), "the pieces' length must be positive")
        count = sym.ceildiv(total, longest)
        lengths = ops.formula(x.builder, [count], lambda i: sym.minimum(total - i * longest, longest))
        shape = (*x.shape[:axis], count, longest, *x.shape[axis + 1 :])
        data = ops.padded_view(
            x, shape, lambda *i: (*i[:axis], i[axis] * longest + i[axis + 1], *i[axis + 2 :])
        )
    data = ops.moveaxis(data, axis, 0)
    if not split and not keepdims:
        return Stacked(ops.squeeze(data, axis + 1), (None,) * (x.rank - 1))
    is_ragged = lengths.size * longest != total
    return Stacked(data, tuple(lengths if is_ragged and other == axis else None for other in range(x.rank)))


@operator("ConcatFromSequence")
def concat_from_sequence(sequence: TensorSequence, *, axis: int, new_axis: int = 0) -> Tensor:
    if sequence.length == 0:
        raise InvalidGraph("an empty sequence cannot be joined")
    if isinstance(sequence, Listed):
        return (ops.stack if new_axis else ops.concat)(sequence.items, axis)
    data, builder = sequence.data, sequence.data.builder
    axis = ops.normalize_axis(axis, data.rank - 1 + new_axis)
    for other, extents in enumerate(sequence.extents):
        if extents and (new_axis or other != axis):
            are_equal = control.condition_of(extents.min() >= data.shape[other + 1])
            shapes.require(builder, are_equal, f"the joined tensors differ along axis {other}")
    data = ops.moveaxis(data, 0, axis)
    if new_axis:
        return data
    count, longest = data.shape[axis : axis + 2]
    data = data.reshape(*data.shape[:axis], count * longest, *data.shape[axis + 2 :])
    if extents := sequence.extents[axis]:
        return ops.take(data, ops.nonzero(ops.arange(builder, longest) < extents[:, None]), axis)
    return data


@operator("Optional")
def optional(element: Value = None, *, type: object = None) -> Value:
    return element


@operator("OptionalHasElement")
def has_element(optional: Value = None, *, node: Node) -> Tensor:
    return ops.constant(node.builder, optional is not None)


@operator("OptionalGetElement")
def element(optional: Value) -> Value:
    if optional is None:
        raise InvalidGraph("the optional is empty")
    return optional
