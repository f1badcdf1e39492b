"""Convolutions in which each channel has a filter of its own."""

import itertools
import math
from dataclasses import dataclass

from aotc.ir import Tensor, dtypes
from aotc.ir import symbolic as sym
from aotc.passes.convs import is_depthwise
from aotc.passes.groups import Group
from aotc.targets.catalog import Cpu
from aotc.targets.images import ImageConv
from aotc.targets.kernel import Launch
from aotc.targets.printer import Printer
from aotc.targets.products import InPlace
from aotc.targets.rendering import render_launch

_MOST_PRODUCTS = 700  # in a patch, where they are unrolled
_LARGEST_UNFETCHED = 25  # a larger window reads more lines at once than the processor will fetch ahead
_LARGEST_WINDOW = 169


@dataclass(frozen=True)
class DepthwiseSchedule:
    """The patch of outputs whose sums are in registers."""

    rows: int
    columns: int


def applies(conv: Tensor) -> bool:
    is_float = dtypes.arithmetic(conv.dtype) == dtypes.FLOAT32
    fits = is_float and is_depthwise(conv) and not conv.inputs[0].is_constant and ImageConv.fits(conv)
    return fits and math.prod(ImageConv(conv).window) <= _LARGEST_WINDOW


def schedules(cpu: Cpu, conv: Tensor) -> list[DepthwiseSchedule]:
    image = ImageConv(conv)
    taps = math.prod(image.window)
    height, width = (max(sym.estimate(extent), 1) for extent in (image.height, image.width))

    def fits(s: DepthwiseSchedule) -> bool:
        registers = s.rows * (s.columns + image.window[1]) + 2
        is_unrollable = s.rows * s.columns * taps <= _MOST_PRODUCTS
        return (
            s.rows <= height
            and s.columns <= width
            and is_unrollable
            and (s.rows == 1 or registers <= cpu.vector_registers)
        )

    def instructions(s: DepthwiseSchedule) -> float:
        loads = len(_reads(image, 0, s.rows)) * len(_reads(image, 1, s.columns)) + taps
        return -(-height // s.rows) * -(-width // s.columns) * (s.rows * s.columns * (taps + 4) + loads + 4)

    patches = itertools.starmap(DepthwiseSchedule, itertools.product((1, 2), range(1, 9)))
    return sorted(filter(fits, patches), key=instructions)[:8]


def _reads(image: ImageConv, axis: int, outputs: int) -> dict[int, list[tuple[int, int]]]:
    """Along one axis of a patch: each position that it reads, with the outputs and taps that use it."""
    uses: dict[int, list[tuple[int, int]]] = {}
    for output, tap in itertools.product(range(outputs), range(image.window[axis])):
        uses.setdefault(output * image.strides[axis] + tap * image.dilations[axis], []).append((output, tap))
    return dict(sorted(uses.items()))


def lower(cpu: Cpu, group: Group, schedule: DepthwiseSchedule, is_banded: bool) -> Launch:
    image = ImageConv(group.anchors[0], group.output)
    place = InPlace.of(group, image.x)
    assert place
    # Only the positions that padding usually reaches are tested, and the others once for a whole patch.
    reads = _reads(image, 1, schedule.columns)
    last = (image.width - 1) * image.strides[1] + (image.window[1] - 1) * image.dilations[1]
    overhang = last - image.pads[1] - image.x.shape[-2] + 1
    before, after = (
        n if isinstance(n, int) else sym.estimate(n) + image.strides[1] - 1 for n in (image.pads[1], overhang)
    )
    return render_launch(
        "cpu/templates/depthwise.c.j2",
        Printer(group),
        image=image,
        source=place.source,
        s=schedule,
        reads_down=_reads(image, 0, schedule.rows),
        reads_across={schedule.columns: reads, 1: _reads(image, 1, 1)},
        untested=[j for j in reads if before <= j <= max(reads) - after],
        lanes=cpu.vector_bytes // 4,
        cost=group.element_cost,
        is_banded=is_banded,
        is_streamed=math.prod(image.window) > _LARGEST_UNFETCHED,
    )
