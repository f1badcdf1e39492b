"""Turns a template and a printer into a kernel."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import jinja2

from aotc.cache import digest
from aotc.ir import elementwise, indexing
from aotc.ir import symbolic as sym
from aotc.ir.symbolic import Dim
from aotc.targets import scalars
from aotc.targets.kernel import Kernel, Launch
from aotc.targets.printer import Printer

# An FMA comes only from one expression, never from two statements: the printer's `x * scale` must be the same
# number where its maximum is taken and where that maximum is subtracted.
C_FLAGS = (
    "-O3",
    "-ffp-contract=on",
    "-fno-math-errno",
    "-fno-strict-aliasing",
    "-Wno-pass-failed",
    "-Werror=uninitialized",
)

_FOLDER = Path(__file__).parent
_PLACEHOLDER = "AOTC_KERNEL_SYMBOL"


def render_launch(
    template: str,
    printer: Printer,
    *,
    when: Dim = 1,
    groups: Dim = 1,
    threads: int = 1,
    helpers: Sequence[Kernel] = (),
    **context: Any,
) -> Launch:
    """The template gets the printer as `code`, its `dim` and `operand` as filters, its name as `symbol`."""
    kernel = render_kernel(template, code=printer, threads=threads, helpers=helpers, **context)
    arguments = tuple(parameter.argument for parameter in printer.parameters)
    return Launch(kernel, arguments, when, groups, threads, tuple(helpers))


def render_kernel(template: str, **context: Any) -> Kernel:
    source = indented(_environment().get_template(template).render(symbol=_PLACEHOLDER, **context))
    kind = Path(template).name.partition(".")[0]
    symbol = f"aotc_{kind}_{digest([source, *headers().values()])[:12]}"
    return Kernel(symbol, kind, source.replace(_PLACEHOLDER, symbol))


def tagged(launch: Launch, flags: Sequence[str]) -> Launch:
    """With symbols that tell it apart from the same source compiled with other flags."""

    def rename(text: str) -> str:
        return re.sub(r"\b(aotc_[a-z_]+_)([0-9a-f]{12})", lambda m: m[1] + digest([m[2], *flags])[:12], text)

    kernel, *helpers = (
        Kernel(rename(k.symbol), k.kind, rename(k.source)) for k in (launch.kernel, *launch.helpers)
    )
    return replace(launch, kernel=kernel, helpers=tuple(helpers))


def indented(source: str) -> str:
    """Indents by the braces, so that neither templates nor hooks need know how deep they are."""
    lines, depth = [""], 0
    for line in map(str.strip, source.splitlines()):
        if line.startswith("}") and not lines[-1]:
            lines.pop()
        if line or (lines[-1] and not lines[-1].endswith("{")):
            margin = 0 if line.startswith("#") else depth - line.startswith("}")
            lines.append("    " * margin + line if line else "")
        depth += line.endswith("{") - line.startswith("}")
    return "\n".join(lines).strip() + "\n"


@cache
def headers() -> dict[str, str]:
    """What kernels may include, by file name."""
    files = [*sorted((_FOLDER / "include").glob("*.h")), _FOLDER.parent / "runtime_c" / "kernel.h"]
    return {file.name: file.read_text(encoding="utf-8") for file in files}


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_FOLDER),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        extensions=["jinja2.ext.do"],
    )
    environment.filters["dim"] = jinja2.pass_context(lambda context, value: context["code"].dim(value))
    environment.filters["operand"] = jinja2.pass_context(
        lambda context, value: context["code"].operand(value)
    )
    environment.globals.update(sym=sym, indexing=indexing, scalars=scalars, identity=elementwise.identity)
    return environment
