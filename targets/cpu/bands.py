"""Runs a chain of kernels a band of lines at a time. bands.c.j2 has the loop, which all chains share."""

from collections.abc import Sequence
from functools import cache

from aotc.ir import symbolic as sym
from aotc.passes.bands import Bands
from aotc.targets.kernel import Argument, Kernel, Launch
from aotc.targets.rendering import render_kernel


def lower(chain: Bands, launches: Sequence[Launch], granules: Sequence[int], band_bytes: int) -> Launch:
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
        band_bytes=band_bytes,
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
