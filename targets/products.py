"""A `MatMul` group as templates see it: `batches` products of `rows` x `depth` by `depth` x `columns`."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property

from aotc.ir import Tensor, dtypes, evaluate, indexing
from aotc.ir import primitives as prim
from aotc.ir import symbolic as sym
from aotc.ir.dtypes import Array, DType
from aotc.ir.indexing import Index, Shape
from aotc.ir.symbolic import Dim
from aotc.passes.groups import Group
from aotc.targets.kernel import Weight


@dataclass(frozen=True)
class Runs:
    """The left operand read in place: each row is `taps` runs of `length` adjacent elements of `source`.

    A matrix has one tap. A convolution has one for each position of its window, and those in the padding are
    not valid: they hold `fill`.
    """

    source: Tensor
    taps: Dim
    length: Dim
    fill: float
    locate: Callable[[Dim, Dim, Dim], tuple[Dim, Dim]]  # from batch, row and tap to validity and offset


class Product:
    def __init__(self, group: Group) -> None:
        self.group = group
        [self.node] = group.anchors
        assert isinstance(self.node.op, prim.MatMul)
        self.a, self.b = self.node.inputs
        self.batch_axes = self.node.op.batch
        leading = self.node.shape[:-1]
        self.batch_shape: Shape = tuple(leading[axis] for axis in self.batch_axes)
        self.row_shape: Shape = tuple(n for axis, n in enumerate(leading) if axis not in self.batch_axes)
        self.depth_shape: Shape = self.a.shape[len(leading) :]
        self.batches, self.rows, self.depth = map(
            sym.product, (self.batch_shape, self.row_shape, self.depth_shape)
        )
        self.columns = self.node.shape[-1]
        self.dtype: DType = dtypes.arithmetic(self.node.dtype)  # that of the sums

    def a_index(self, batch: Dim, row: Dim, k: Dim) -> Index:
        return (*self._leading(batch, row), *indexing.unflatten(k, self.depth_shape))

    def b_index(self, batch: Dim, k: Dim, column: Dim) -> Index:
        return (
            *indexing.unflatten(batch, self.batch_shape),
            *indexing.unflatten(k, self.depth_shape),
            column,
        )

    def output_index(self, batch: Dim, row: Dim, column: Dim) -> Index:
        """Of the group's output, which may be a reshape of the product."""
        return same_offset((*self._leading(batch, row), column), self.node.shape, self.group.output.shape)

    def _leading(self, batch: Dim, row: Dim) -> Index:
        batches, rows = (
            iter(indexing.unflatten(batch, self.batch_shape)),
            iter(indexing.unflatten(row, self.row_shape)),
        )
        return tuple(next(batches if axis in self.batch_axes else rows) for axis in range(self.node.rank - 1))

    @cached_property
    def runs(self) -> Runs | None:
        """How to read the left operand in place, if it is in memory."""
        view = self.a.op if isinstance(self.a.op, prim.View) and self.a not in self.group.inputs else None
        source = self.a.inputs[0] if view else self.a
        if source not in self.group.inputs and not isinstance(source.op, prim.Constant):
            return None
        view = view or prim.View(self.a.axes)

        def element(batch: Dim, row: Dim, k: Dim) -> tuple[Dim, Dim]:
            valid, *index = indexing.at([view.valid, *view.index], self.a.shape, self.a_index(batch, row, k))
            return valid, indexing.flatten(index, source.shape)

        batch, row = sym.index("batch", self.batches), sym.index("row", self.rows)
        lengths = [sym.product(self.depth_shape[axis:]) for axis in range(len(self.depth_shape))]
        divided = element(batch, row, sym.index("k", self.depth))[1]
        lengths += [atom.args[1] for atom in sym.atoms(divided) if atom.kind == "mod"]
        for length in lengths:
            taps, rest = sym.divide(self.depth, length)
            k = sym.index("k", length)
            valid, offset = element(batch, row, sym.index("tap", taps) * length + k)
            if rest == 0 and not sym.depends(valid, k) and (length == 1 or indexing.stride(offset, k) == 1):
                return Runs(
                    source, taps, length, view.fill, lambda b, r, tap, n=length: element(b, r, tap * n)
                )  # type: ignore[misc]
        return None

    @property
    def has_weights(self) -> bool:
        """Whether the right operand is stored in the bundle as it is, and so can be packed at build time."""
        source = self.b.inputs[0] if isinstance(self.b.op, prim.View) else self.b
        return (
            self.b.is_constant
            and isinstance(source.op, prim.Constant)
            and sym.estimate(self.b.size) <= 4 * sym.estimate(source.size)
        )

    def packed_weights(self, layout: Hashable, pack: Callable[[Array], Array]) -> Weight:
        """`pack` takes the right operand as batches x depth x columns. `layout` tells its results apart."""
        shape = indexing.typical((self.batches, self.depth, self.columns))
        return Weight((self.b, shape, layout), lambda: pack(evaluate.constant_value(self.b).reshape(shape)))


def same_offset(index: Index, shape: Shape, other: Shape) -> Index:
    return index if shape == other else indexing.unflatten(indexing.flatten(index, shape), other)
