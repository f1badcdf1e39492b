"""Convolutions in which each channel has a filter of its own."""

from dataclasses import dataclass, replace

from aotc.ir import Tensor, dtypes
from aotc.ir import symbolic as sym
from aotc.passes.convs import is_depthwise
from aotc.passes.groups import Group
from aotc.targets.catalog import Cpu
from aotc.targets.images import ImageConv
from aotc.targets.kernel import Launch
from aotc.targets.printer import Printer
from aotc.targets.rendering import render_launch

_MOST_CHANNELS, _RING_BYTES = 48, 24 << 10
_LONGEST_FILTER = 63  # along a row, where it is unrolled


@dataclass(frozen=True)
class DepthwiseSchedule:
    pixels: int  # of one row, in registers
    channels: int
    band_rows: int
    band_columns: int


def applies(conv: Tensor) -> bool:
    is_float = dtypes.arithmetic(conv.dtype) == dtypes.FLOAT32
    return (
        is_float
        and is_depthwise(conv)
        and ImageConv.fits(conv)
        and ImageConv(conv).window[1] <= _LONGEST_FILTER
    )


def default_schedule(cpu: Cpu, image: ImageConv) -> DepthwiseSchedule:
    lanes, height, width = (
        cpu.vector_bytes // 4,
        max(sym.estimate(image.height), 1),
        max(sym.estimate(image.width), 1),
    )
    pixels = min((8, 7, 6), key=lambda count: -(-width // count) * (count + 1))
    choices = [n for n in range(_MOST_CHANNELS, 0, -8) if n % lanes == 0]
    channels = min(choices, key=lambda n: -(-image.outputs // n) * (n + 8 * (n % 16 != 0) + 8))
    # The ring of rows should stay in the first-level cache.
    ring_bytes = image.window[0] * image.strides[1] * channels * 4
    runs = min(max(_RING_BYTES // (ring_bytes * pixels), 2), 16)
    across = -(-width // (runs * pixels))
    runs = -(-width // (across * pixels)) if isinstance(image.width, int) or across > 1 else runs
    return DepthwiseSchedule(
        pixels, channels, -(-height // -(-height // 32)) if height > 16 else 16, runs * pixels
    )


def schedules(cpu: Cpu, conv: Tensor) -> list[DepthwiseSchedule]:
    default = default_schedule(cpu, ImageConv(conv))
    widths = [replace(default, channels=count) for count in (16, 32, 48, 64, 96)]
    bands = [replace(each, band_columns=runs * each.pixels) for each in widths for runs in (2, 4, 8)]
    return list(dict.fromkeys([default, *widths, *bands]))


def lower(cpu: Cpu, group: Group, schedule: DepthwiseSchedule) -> Launch:
    image = ImageConv(group.anchors[0], group.output)
    # Each pixel of a padded row is loaded once, and added to every output whose window holds it.
    slides: dict[int, list[tuple[int, int]]] = {}
    for out in range(schedule.pixels):
        for tap in range(image.window[1]):
            slides.setdefault(out * image.strides[1] + tap * image.dilations[1], []).append((out, tap))
    return render_launch(
        "cpu/templates/depthwise.c.j2",
        Printer(group),
        image=image,
        s=schedule,
        slides=sorted(slides.items()),
        lanes=cpu.vector_bytes // 4,
        cost=group.element_cost,
    )
