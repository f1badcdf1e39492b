"""Einstein summation, as a chain of matrix products."""

from dataclasses import dataclass

from aotc.frontend.registry import operator
from aotc.ir import Tensor, ops, shapes
from aotc.ir import symbolic as sym
from aotc.ir.shapes import InvalidGraph
from aotc.ir.symbolic import Dim


@dataclass(frozen=True)
class _Term:
    tensor: Tensor
    labels: list[str]

    def arranged(self, order: list[str]) -> Tensor:
        """With the axes in that order, summed over all the others."""
        others = [label for label in self.labels if label not in order]
        moved = ops.transpose(self.tensor, [self.labels.index(label) for label in order + others])
        return moved.sum(range(len(order), moved.rank))


@operator("Einsum")
def einsum(*operands: Tensor, equation: str) -> Tensor:
    left, arrow, right = equation.replace(" ", "").partition("->")
    inputs = [_labels(text, x.rank) for text, x in zip(left.split(","), operands, strict=True)]
    sizes: dict[str, Dim] = {}
    for labels, x in zip(inputs, operands, strict=True):
        for label, size in zip(labels, x.shape, strict=True):
            [sizes[label]] = shapes.broadcast(x.builder, [(sizes.get(label, 1),), (size,)])
    if not arrow:
        right = "..." + "".join(
            sorted(label for label in sizes if label.isalpha() and left.count(label) == 1)
        )
    spread = sum(not label.isalpha() for label in sizes) if "..." in right else 0
    output = _labels(right, len(right.replace("...", "")) + spread)
    if len(set(output) & sizes.keys()) != len(output):
        raise InvalidGraph(f'the output of "{equation}" has a repeated or unknown label')
    result, *pending = [_diagonal(x, labels, sizes) for x, labels in zip(operands, inputs, strict=True)]
    while pending:
        term = pending.pop(0)
        result = _product(result, term, {*output, *(label for later in pending for label in later.labels)})
    return result.arranged(output).astype(operands[0].dtype)


def _labels(text: str, rank: int) -> list[str]:
    """The axes that "..." stands for get negative numbers as labels, so that they line up from the right."""
    head, dots, tail = text.partition("...")
    count = rank - len(head) - len(tail)
    if count < 0 or (count and not dots) or not all(map(str.isalpha, head + tail)):
        raise InvalidGraph(f'"{text}" does not label a tensor of rank {rank}')
    return [*head, *map(str, range(-count, 0)), *tail]


def _diagonal(x: Tensor, labels: list[str], sizes: dict[str, Dim]) -> _Term:
    """The operand at full size, with one axis for each distinct label."""
    x, distinct = ops.broadcast_to(x, [sizes[label] for label in labels]), list(dict.fromkeys(labels))
    shape = [sizes[label] for label in distinct]
    return _Term(ops.view(x, shape, lambda *i: [i[distinct.index(label)] for label in labels]), distinct)


def _product(a: _Term, b: _Term, needed: set[str]) -> _Term:
    rows = [label for label in a.labels if label in needed]
    batch = [label for label in rows if label in b.labels]
    inner = [label for label in a.labels if label in b.labels and label not in needed]
    columns = [label for label in b.labels if label in needed and label not in rows]
    left, right = a.arranged(rows + inner), b.arranged(batch + inner + columns)
    depth, width = left.shape[len(rows) :], right.shape[len(batch + inner) :]
    if inner:
        left = left.reshape(*left.shape[: len(rows)], sym.product(depth))
        right = right.reshape(*right.shape[: len(batch)], sym.product(depth), sym.product(width))
        y = ops.contract(left, right, [rows.index(label) for label in batch]).reshape(
            *left.shape[:-1], *width
        )
    else:
        y = left[(..., *[None] * len(columns))] * ops.unsqueeze(
            right, [i for i, r in enumerate(rows) if r not in batch]
        )
    return _Term(y.astype(left.dtype), rows + columns)
