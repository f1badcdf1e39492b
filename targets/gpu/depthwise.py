"""Depthwise convolutions."""

from dataclasses import dataclass

from aotc.ir import Tensor, dtypes, indexing
from aotc.ir import primitives as prim
from aotc.ir import symbolic as sym
from aotc.passes.convs import is_depthwise
from aotc.passes.groups import Group
from aotc.targets.gpu import machine
from aotc.targets.gpu.generic import render_tasks
from aotc.targets.gpu.printer import GpuPrinter, vector_width
from aotc.targets.gpus import Gpu
from aotc.targets.kernel import Launch
from aotc.targets.products import same_offset

_MOST_TAPS = 11  # in a row of the window, all of which are in registers at once
_UNROLLED_TAPS = 9


@dataclass(frozen=True)
class DepthwiseSchedule:
    run: int  # outputs that a thread takes along the last axis of space


def has_template(conv: Tensor) -> bool:
    assert isinstance(conv.op, prim.Conv)
    window = conv.inputs[1].shape[:-2]
    is_small = indexing.is_static(window) and sym.estimate(window[-1]) <= _MOST_TAPS
    return is_depthwise(conv) and is_small and dtypes.arithmetic(conv.dtype) == dtypes.FLOAT32


def schedules(gpu: Gpu, group: Group) -> list[DepthwiseSchedule]:
    """A longer run loads less, but leaves fewer threads."""
    [conv] = group.anchors
    vectors = sym.estimate(conv.size) // vector_width(conv.shape[-1])
    runs = sorted((4, 2, 1), key=lambda run: run > 1 and vectors // run < machine.threads_to_fill(gpu))
    return [DepthwiseSchedule(run) for run in runs]


def lower(gpu: Gpu, group: Group, schedule: DepthwiseSchedule | None = None) -> list[Launch]:
    [conv] = group.anchors
    assert isinstance(conv.op, prim.Conv)
    *window, taps = indexing.typical(conv.inputs[1].shape[:-2])
    width, run = vector_width(conv.shape[-1]), (schedule or schedules(gpu, group)[0]).run
    reads = [
        [n * conv.op.strides[-1] + tap * conv.op.dilations[-1] for tap in range(taps)] for n in range(run)
    ]
    space = (*conv.shape[:-2], sym.ceildiv(conv.shape[-2], run), sym.floordiv(conv.shape[-1], width))
    launch = render_tasks(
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
    return [launch]
