"""Chooses the order in which every tensor is stored.

A stored tensor is always dense in its own shape, so choosing a layout means moving transposes. Each node that
can work in any order adopts the order of its operands in memory, and hands a transpose on to its users. These
cancel where one convolution meets the next, and elsewhere fold into the index of whichever kernel reads them.
"""

from collections.abc import Sequence
from dataclasses import replace

from aotc.ir import Graph, Tensor, indexing, ops
from aotc.ir import primitives as prim
from aotc.ir import symbolic as sym
from aotc.ir.rewrite import rewrite
from aotc.ir.symbolic import Dim

Order = tuple[int, ...]


def choose_layouts(graph: Graph) -> Graph:
    return rewrite(graph, _rule)


def _rule(graph: Graph, old: Tensor, x: Tensor) -> Tensor | None:
    if x.is_constant or type(x.op) is not type(old.op):
        return None
    match x.op:
        case prim.Elementwise() | prim.Concat() | prim.Reduce() if x.op != prim.Elementwise("copy"):
            return _in_order(x, _order_of_operands(x.inputs))
        case prim.Gather() if not x.inputs[0].is_constant:
            return _in_order(x, _order_of_gather(x, x.op))
        case prim.View() if isinstance(x.inputs[0].op, prim.MatMul) and graph.used_once(old.inputs[0]):
            return _product_in_readers_order(x, x.op)
    return None


def _in_order(x: Tensor, order: Order) -> Tensor | None:
    if list(order) == sorted(order):
        return None
    back, shape = indexing.inverse(order), tuple(x.shape[axis] for axis in order)
    op, kept = x.op, 0
    match op:
        case prim.Concat(axis):
            op = prim.Concat(back[axis])
        case prim.Reduce(kind, axes):
            op = prim.Reduce(kind, tuple(sorted(back[axis] for axis in axes)))
        case prim.Gather(index):
            moved = [indexing.axes(shape)[axis] for axis in back]
            op = prim.Gather(tuple(None if i is None else indexing.at([i], x.shape, moved)[0] for i in index))
            kept = 1
    operands = [*x.inputs[:kept], *(ops.transpose(operand, order) for operand in x.inputs[kept:])]
    return ops.transpose(ops.emit(op, operands, x.dtype, shape), back)


def _order_of_operands(operands: Sequence[Tensor]) -> Order:
    """That of the largest operand in memory, and of the latest computed among equals."""

    def weight(x: Tensor) -> tuple[bool, int, bool, int]:
        source = _source(x)
        spanned = [
            n for n, axis in zip(x.shape, x.axes, strict=True) if sym.depends(_offset(x, x.axes), axis)
        ]
        is_computed = not isinstance(source.op, prim.Input | prim.Formula)
        return not x.is_constant, len(spanned), is_computed, source.number

    leader = max(operands, key=weight)
    return _by_stride(_offset(leader, leader.axes), leader.axes)


def _order_of_gather(x: Tensor, op: prim.Gather) -> Order:
    """As if each index that is read rose along the axes on which it varies."""
    operands = iter(x.inputs[1:])
    index: list[Dim] = []
    for item in op.index:
        if item is None:
            offset = _offset(next(operands), x.axes)
            item = sum(axis for axis in x.axes if sym.depends(offset, axis))
        index.append(item)
    return _by_stride(_offset(x.inputs[0], index), x.axes)


def _source(x: Tensor) -> Tensor:
    return x.inputs[0] if isinstance(x.op, prim.View) else x


def _offset(x: Tensor, index: Sequence[Dim]) -> Dim:
    if isinstance(x.op, prim.View):
        index = indexing.at(x.op.index, x.shape, index)
    return indexing.flatten(index, _source(x).shape)


def _by_stride(offset: Dim, axes: Sequence[Dim]) -> Order:
    """The axes from the slowest to the fastest. Those that do not move the offset stay in place."""
    strides = [indexing.typical_stride(offset, axis) for axis in axes]
    moving = iter(
        sorted((axis for axis, stride in enumerate(strides) if stride), key=lambda axis: -strides[axis])
    )
    return tuple(next(moving) if stride else axis for axis, stride in enumerate(strides))


def _product_in_readers_order(view: Tensor, op: prim.View) -> Tensor | None:
    """A product can write its rows in any order for free, as attention's heads need."""
    [product] = view.inputs
    assert isinstance(product.op, prim.MatMul)
    readers = [[k for k, axis in enumerate(view.axes) if sym.depends(i, axis)] for i in op.index]
    rows = [axis for axis in range(product.rank - 1) if readers[axis]]
    moving = iter(sorted(rows, key=lambda axis: readers[axis][0]))
    order = [next(moving) if axis in rows else axis for axis in range(product.rank - 1)]
    if order == sorted(order) or view.size != product.size or view.rank - 1 not in readers[-1]:
        return None
    a, b = product.inputs
    batch = [axis for axis in order if axis in product.op.batch]
    a = ops.transpose(a, [*order, *range(len(order), a.rank)])
    b = ops.transpose(b, [*map(product.op.batch.index, batch), *range(len(batch), b.rank)])
    moved = ops.contract(a, b, [order.index(axis) for axis in batch])
    index = (*(op.index[axis] for axis in order), op.index[-1])
    return ops.emit(replace(op, index=index), [moved], view.dtype, view.shape)
