"""Turns a GPU template into a launch."""

from functools import cache
from pathlib import Path
from typing import Any

from aotc.ir.symbolic import Dim
from aotc.targets import rendering
from aotc.targets.gpu.printer import element_of, vector_width
from aotc.targets.kernel import Launch
from aotc.targets.printer import Printer


def render(name: str, printer: Printer, groups: Dim, threads: int, when: Dim = 1, **context: Any) -> Launch:
    template = f"gpu/templates/{name}.c.j2"
    context |= {"element_of": element_of, "vector_width": vector_width}
    return rendering.render_launch(template, printer, groups=groups, threads=threads, when=when, **context)


@cache
def headers() -> dict[str, str]:
    """What GPU kernels may include, by file name."""
    files = sorted((Path(__file__).parent / "include").glob("*.h"))
    return rendering.headers() | {file.name: file.read_text(encoding="utf-8") for file in files}
