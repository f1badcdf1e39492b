"""Convolutions and pooling."""

from collections.abc import Sequence

from aotc.frontend.registry import operator
from aotc.ir import Tensor, dtypes, ops
from aotc.ir import primitives as prim


@operator("Conv")
def conv(
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    *,
    dilations: Sequence[int] = (),
    group: int = 1,
    kernel_shape: Sequence[int] = (),
    pads: Sequence[int] = (),
    strides: Sequence[int] = (),
) -> Tensor:
    rank = x.rank - 2
    pads = pads or [0] * 2 * rank
    op = prim.Conv(tuple(strides or [1] * rank), tuple(dilations or [1] * rank), tuple(pads[:rank]), group)
    y = ops.conv(ops.moveaxis(x, 1, -1), w.transpose(*range(2, w.rank), 1, 0), op, pads[rank:])
    return ops.moveaxis(y if bias is None else y + bias, -1, 1)


@operator("MaxPool")
def max_pool(
    x: Tensor,
    *,
    kernel_shape: Sequence[int],
    pads: Sequence[int],
    strides: Sequence[int],
    ceil_mode: int = 0,
    dilations: Sequence[int] = (),
) -> Tensor:
    rank = x.rank - 2
    space = [
        (x.shape[2 + a] + pads[a] + pads[rank + a] - kernel_shape[a]) // strides[a] + 1 for a in range(rank)
    ]
    windows = ops.padded_view(
        x,
        [*x.shape[:2], *space, *kernel_shape],
        lambda *i: [*i[:2], *(i[2 + a] * strides[a] + i[2 + rank + a] - pads[a] for a in range(rank))],
        dtypes.extremes(x.dtype)[0],
    )
    return windows.max(range(-rank, 0))


@operator("GlobalAveragePool")
def global_average_pool(x: Tensor) -> Tensor:
    return x.mean(range(2, x.rank), keepdims=True)
