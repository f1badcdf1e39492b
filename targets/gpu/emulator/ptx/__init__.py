"""Translates PTX, an instruction at a time, into code for gfx1031, whose waves are as wide as a warp.

So the emulator's checks apply to the very PTX that a bundle ships. It knows nothing of NVIDIA's own compiler.
"""

import os
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from aotc.errors import Error
from aotc.targets.gpu import amd
from aotc.targets.gpu.emulator.ptx.instructions import name_in_c, translate_instruction

_FLAGS = ("-O1", "-ffp-contract=off", "-fno-strict-aliasing", "-fno-math-errno", "-fwrapv", "-w")
_ENTRY = re.compile(r"\.visible \.entry (\w+)\(([^)]*)\)\s*\.maxntid (\d+)[^{]*{(.*?)^}", re.S | re.M)
_STATEMENT = re.compile(r"\s*([{}]|[\w$]+:|[^;]+;)")
_VARIABLE = re.compile(r"\.(global|shared|local) \.align (\d+) \.[bu](\d+)\s+([\w$]+)(\[\d+\])?( = .*)?;")
_REGISTERS = re.compile(r"\.reg \.(\w+)\s+([%\w]+)(?:<(\d+)>)?;")
_SPACES = {"global": "static GLOBAL", "shared": "static SHARED UNINITIALIZED", "local": ""}


def code_object(ptx: str) -> Path:
    headers = {"ptx.h": Path(__file__).with_name("ptx.h").read_text(encoding="utf-8")}
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        objects = pool.map(lambda c: amd.compile_object(c, "gfx1031", headers, _FLAGS), kernels_in_c(ptx))
        return amd.link_code_object(list(objects))


def kernels_in_c(ptx: str) -> Iterator[str]:
    ptx = re.sub(r"//.*", "", ptx)
    outside = [match[0] for match in _VARIABLE.finditer(_ENTRY.sub("", ptx))]
    for name, parameters, threads, body in _ENTRY.findall(ptx):
        used = [text for text in outside if _VARIABLE.findall(text)[0][3] in body]
        declared = [f"b{bits} {own}" for bits, own in re.findall(r"\.[ub](\d+).* (\w+)", parameters)]
        lines = [_statement(text) for text in (*used, *_STATEMENT.findall(body))]
        opening = f"KERNEL({threads}) {name}({', '.join(declared)}) {{"
        yield "\n".join(['#include "ptx.h"', opening, "b32 misaligned = 0;", *lines, "}"])


def _statement(text: str) -> str:
    if text in "{}":
        return text
    if text.endswith(":"):
        return f"{name_in_c(text[:-1])}:;"
    if text.startswith(".pragma"):
        return ""
    if match := _VARIABLE.fullmatch(text):
        space, alignment, bits, name, length, values = match.groups("")
        values = values if length or not values else f" = {{{values[3:]}}}"
        return f"{_SPACES[space]} _Alignas({alignment}) b{bits} {name_in_c(name)}{length or '[1]'}{values};"
    if match := _REGISTERS.fullmatch(text):
        kind, name = re.sub(r"^[a-z](\d+)$", r"b\1", match[1]), name_in_c(match[2])
        return f"{kind} {', '.join(f'{name}{n}' for n in range(int(match[3]))) if match[3] else name};"
    try:
        return translate_instruction(text[:-1])
    except (KeyError, ValueError, IndexError):
        raise Error(f"this PTX instruction is not emulated: {' '.join(text.split())}") from None
