"""A group of reductions as templates see it: for each row, one pass along it for each, and one to store."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

from aotc.ir import Tensor, dtypes, elementwise, indexing
from aotc.ir import primitives as prim
from aotc.ir import symbolic as sym
from aotc.ir.indexing import Index, Shape
from aotc.passes.groups import Group
from aotc.targets import scalars
from aotc.targets.printer import Block, Printer
from aotc.targets.products import same_offset

_WORTH_KEEPING = 6  # instructions; anything cheaper is computed again in each pass


@dataclass(frozen=True)
class Pass:
    node: Tensor
    kind: str
    keeps: tuple[Tensor, ...]  # values that it computes and that later passes need again

    @property
    def operand(self) -> Tensor:
        return self.node.inputs[0]

    @property
    def is_arg(self) -> bool:
        return self.kind.startswith("arg")

    @property
    def type(self) -> str:
        """Of the running value."""
        return scalars.value_type(self.operand.dtype)

    @property
    def initial(self) -> str:
        dtype = self.operand.dtype
        return scalars.literal(elementwise.identity(self.kind, dtype), dtypes.arithmetic(dtype))

    def combine(self, total: str, value: str) -> str:
        return scalars.call(
            self.kind.removeprefix("arg"), [total, value], self.operand.dtype, self.operand.dtype
        )

    def beats(self, value: str, best: str) -> str:
        """For the arg kinds: whether a later value replaces the best so far. The first NaN wins."""
        better = f"{value} {'>' if self.kind == 'argmax' else '<'} {best}"
        is_float = dtypes.is_float(self.operand.dtype)
        return f"({better} || ({value} != {value} && {best} == {best}))" if is_float else f"({better})"

    def accumulate(self, block: Block, index: Index, total: str) -> str:
        """The new total. A sum of products is one expression, which the C compiler makes an FMA."""
        x = self.operand
        is_product = (
            x.op == prim.Elementwise("mul") and x not in block.given and not block.printer.in_memory(x)
        )
        if self.kind == "add" and is_product and dtypes.is_float(x.dtype):
            return f"{total} + {block.value(x.inputs[0], index)} * {block.value(x.inputs[1], index)}"
        return self.combine(total, block.value(x, index))


class Reduction:
    def __init__(self, group: Group) -> None:
        self.group = group
        first = group.anchors[0]
        assert isinstance(first.op, prim.Reduce)
        self.axes, self.shape = first.op.axes, first.inputs[0].shape
        self.row_shape: Shape = tuple(n for axis, n in enumerate(self.shape) if axis not in self.axes)
        self.reduced_shape: Shape = tuple(self.shape[axis] for axis in self.axes)
        self.rows, self.length = sym.product(self.row_shape), sym.product(self.reduced_shape)
        # Whether the output has an element for each of the operand's, as a norm's has; else one for each row.
        self.is_full = group.output.size != first.size

    def index(self, row: Index, position: Index) -> Index:
        """Of the reductions' operands, from an index into `row_shape` and one into `reduced_shape`."""
        rows, positions = iter(row), iter(position)
        return tuple(next(positions if axis in self.axes else rows) for axis in range(len(self.shape)))

    def output_index(self, row: Index, position: Index = ()) -> Index:
        index, shape = (self.index(row, position), self.shape) if self.is_full else (row, self.row_shape)
        return same_offset(index, shape, self.group.output.shape)

    def probe(self, printer: Printer, row: Index, position: Index) -> None:
        """Prints all the passes for one element, to see how they go through memory."""
        given = dict.fromkeys(self.group.anchors, "total")
        for anchor in self.group.anchors:
            printer.load(anchor.inputs[0], self.index(row, position), "{}", given)
        printer.store(self.output_index(row, position), given)

    @cached_property
    def is_along_memory(self) -> bool:
        """Whether the operands' neighbours in memory are in one row, rather than in neighbouring rows."""
        printer = Printer(self.group)
        row, position = indexing.axes(self.row_shape, "row"), indexing.axes(self.reduced_shape, "position")
        self.probe(printer, row, position)
        offsets = [access.offset for access in printer.accesses if access.tensor is not self.group.output]

        def scattered(index: Index) -> int:
            last = next((variable for variable in reversed(index) if variable != 0), None)
            return (
                len(offsets) + 1
                if last is None
                else sum(indexing.typical_stride(o, last) > 1 for o in offsets)
            )

        return (scattered(position), sym.estimate(self.reduced_shape[-1]) < 8) < (scattered(row), True)

    @cached_property
    def passes(self) -> list[Pass]:
        ends = [*(anchor.inputs[0] for anchor in self.group.anchors), self.group.output]
        passes, kept = [], set[Tensor]()
        for number, anchor in enumerate(self.group.anchors):
            assert isinstance(anchor.op, prim.Reduce)
            here = set(self._pointwise(ends[number], kept.__contains__))
            shared = [
                x for end in ends[number + 1 :] for x in self._pointwise(end, here.__contains__) if x in here
            ]
            keeps = [
                x for x in dict.fromkeys(shared) if x not in kept and self._cost(x, kept) >= _WORTH_KEEPING
            ]
            passes.append(Pass(anchor, anchor.op.kind, tuple(keeps)))
            kept.update(keeps)
        return passes

    def _pointwise(self, end: Tensor, stop: Callable[[Tensor], bool]) -> Iterator[Tensor]:
        """The nodes that `end` needs at its own index."""
        found = [end]
        for x in found:
            if x.shape == self.shape and x not in self.group.inputs:
                yield x
                if isinstance(x.op, prim.Elementwise) and not stop(x):
                    found.extend(operand for operand in x.inputs if operand not in found)

    def _cost(self, x: Tensor, kept: set[Tensor]) -> int:
        costs = {prim.Gather: 3, prim.Concat: 3}
        nodes = list(self._pointwise(x, kept.__contains__))
        functions = [n.op.function for n in nodes if isinstance(n.op, prim.Elementwise) and n not in kept]
        return sum(elementwise.FUNCTIONS[f].cost for f in functions) + sum(
            costs.get(type(n.op), 0) for n in nodes
        )
