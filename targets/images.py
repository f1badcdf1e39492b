"""A `Conv` group of one or two spatial axes as templates see it: a single axis is one row of an image.

Indices are in the C variables `image`, `row`, `column` and `channel`.
"""

from aotc.ir import Tensor, indexing
from aotc.ir import primitives as prim
from aotc.ir import symbolic as sym
from aotc.ir.indexing import Index
from aotc.ir.symbolic import Dim
from aotc.targets.products import same_offset

_ANYWHERE = 2**40  # the range of a position that may lie beyond the image


class ImageConv:
    def __init__(self, node: Tensor, output: Tensor | None = None) -> None:
        assert isinstance(node.op, prim.Conv) and node.rank in (3, 4)
        self.node, self._output = node, output or node
        self.x, self.w = node.inputs
        self._missing = missing = 4 - node.rank
        self.strides, self.dilations = (1,) * missing + node.op.strides, (1,) * missing + node.op.dilations
        self.pads: tuple[Dim, ...] = (0,) * missing + node.op.pads
        self.window = (1,) * missing + indexing.typical(self.w.shape[:-2])
        self.images, self.width = node.shape[0], node.shape[-2]
        self.height = 1 if missing else node.shape[1]
        self.channels, self.outputs = indexing.typical((self.x.shape[-1], node.shape[-1]))

    @staticmethod
    def fits(node: Tensor) -> bool:
        return node.rank in (3, 4) and indexing.is_static(node.inputs[1].shape)

    def input_index(self, channel: Dim) -> tuple[Dim, Index]:
        """Whether `row` and `column`, which count the padding, are inside the input, and the index there."""
        padded = [
            sym.index(name, _ANYWHERE) - pad for name, pad in zip(("row", "column"), self.pads, strict=True)
        ]
        space = list(zip(padded[self._missing :], self.x.shape[1:-1], strict=True))
        inside = sym.product(sym.within(position, extent) for position, extent in space)
        return inside, (
            sym.index("image", self.images),
            *(0 if n == 1 else position for position, n in space),
            channel,
        )

    def output_index(self) -> Index:
        names = (
            ("image", "row", "column", "channel") if self.node.rank == 4 else ("image", "column", "channel")
        )
        return same_offset(tuple(map(sym.index, names, self.node.shape)), self.node.shape, self._output.shape)
