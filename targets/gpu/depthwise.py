"""Depthwise convolutions."""

from aotc.ir import Tensor, dtypes, indexing
from aotc.ir import primitives as prim
from aotc.ir import symbolic as sym
from aotc.passes.convs import is_depthwise
from aotc.passes.groups import Group
from aotc.targets.catalog import Gpu
from aotc.targets.gpu import machine
from aotc.targets.gpu.generic import render_tasks
from aotc.targets.gpu.printer import GpuPrinter, vector_width
from aotc.targets.kernel import Launch
from aotc.targets.products import same_offset

_MOST_TAPS = 11  # in a row of the window, all of which are in registers at once
_UNROLLED_TAPS = 9


def has_template(conv: Tensor) -> bool:
    assert isinstance(conv.op, prim.Conv)
    window = conv.inputs[1].shape[:-2]
    is_small = indexing.is_static(window) and sym.estimate(window[-1]) <= _MOST_TAPS
    return is_depthwise(conv) and is_small and dtypes.arithmetic(conv.dtype) == dtypes.FLOAT32


def lower(gpu: Gpu, group: Group) -> Launch:
    [conv] = group.anchors
    assert isinstance(conv.op, prim.Conv)
    *window, taps = indexing.typical(conv.inputs[1].shape[:-2])
    width = vector_width(conv.shape[-1])
    # A longer run loads less, but leaves fewer threads.
    vectors = sym.estimate(conv.size) // width
    run = next(n for n in (4, 2, 1) if n == 1 or vectors // n >= machine.threads_to_fill(gpu))
    reads = [
        [n * conv.op.strides[-1] + tap * conv.op.dilations[-1] for tap in range(taps)] for n in range(run)
    ]
    space = (*conv.shape[:-2], sym.ceildiv(conv.shape[-2], run), sym.floordiv(conv.shape[-1], width))
    return render_tasks(
        "depthwise",
        GpuPrinter(group),
        sym.product(space),
        conv=conv,
        space=space,
        width=width,
        run=run,
        window=window,
        taps=taps,
        is_unrolled=sym.estimate(sym.product(window)) * taps <= _UNROLLED_TAPS,
        offsets=sorted({offset for offsets in reads for offset in offsets}),
        same_offset=same_offset,
    )
