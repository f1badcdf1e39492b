"""Runs a chain of kernels a band of lines at a time. bands.c.j2 has the loop, which all chains share."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from aotc.ir import symbolic as sym
from aotc.passes.bands import Bands
from aotc.targets.kernel import Argument, Kernel, Launch
from aotc.targets.rendering import render_kernel

_ALTERNATIVES = 4  # for each stage


@dataclass(frozen=True)
class BandsSchedule:
    band_bytes: int  # for what a band passes on
    stage: int = -1  # the one, if any, that departs from its default
    departure: Any = None

    def of_stage(self, number: int) -> Any:
        return self.departure if number == self.stage else None


def schedules(stages: Sequence[Sequence[Any]], cache_bytes: int) -> list[BandsSchedule]:
    """Takes each stage's own."""
    sizes = [BandsSchedule(cache_bytes * eighths // 8) for eighths in (4, 2, 6, 10, 1)]
    departures = [
        (rank, n, each)
        for n, own in enumerate(stages)
        for rank, each in enumerate(own[1 : 1 + _ALTERNATIVES])
    ]
    departures.sort(key=lambda departure: departure[0])
    return [*sizes, *(BandsSchedule(sizes[0].band_bytes, number, each) for _, number, each in departures)]


def lower(
    chain: Bands, launches: Sequence[Launch], granules: Sequence[int], schedule: BandsSchedule
) -> Launch:
    passed_on = [stage.output for stage in chain.stages[:-1]]
    arguments: dict[Argument, int] = {}

    def given(argument: Argument) -> str:
        return f"args[{arguments.setdefault(argument, len(arguments))}]"

    def size(value: sym.Dim) -> str:
        return str(value) if isinstance(value, int) else f"{given(value)}.size"

    def source(argument: Argument) -> int:
        """The stage whose window this is, if any."""
        return next((number for number, x in enumerate(passed_on) if x is argument), -1)

    kernel = render_kernel(
        "cpu/templates/banded.c.j2",
        chain=chain,
        stages=list(zip(chain.stages, launches, granules, strict=True)),
        band_bytes=schedule.band_bytes,
        driver=_driver(),
        given=given,
        size=size,
        source=source,
    )
    helpers = [each for launch in launches for each in (*launch.helpers, launch.kernel)]
    return Launch(kernel, tuple(arguments), helpers=(*dict.fromkeys(helpers), _driver()))


@cache
def _driver() -> Kernel:
    return render_kernel("cpu/templates/bands.c.j2")
