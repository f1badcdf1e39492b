"""Compiles the code around the kernels, and links a bundle's library."""

import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from aotc.errors import Error
from aotc.targets.catalog import Cpu
from aotc.targets.program import Program
from aotc.targets.toolchain import Files, run_cached, write_files, zig

_OLDEST_GLIBC = "2.17"
# Optimizing takes over a millisecond for each, to save nanoseconds that only a small model notices.
_MOST_STEPS_TO_OPTIMIZE = 500
# Sections let the linker drop the backends that a bundle does not use.
_FLAGS = ("-std=gnu11", "-g0", "-fvisibility=hidden", "-ffunction-sections", "-fdata-sections")


@cache
def runtime_sources() -> dict[str, str]:
    folder = Path(__file__).parents[1] / "runtime_c"
    if not folder.is_dir():  # an editable install of a clone without symbolic links
        folder = folder.parents[1] / "runtime_c"
    return {path.name: path.read_text("utf-8") for path in sorted(folder.glob("*.[ch]"))}


@dataclass(frozen=True)
class Library:
    name: str
    baseline: Cpu
    static: bool

    system_libraries = ("-lpthread", "-ldl", "-lm")  # what a program that links the archive needs

    @property
    def file_name(self) -> str:
        return f"lib{self.name}.{'a' if self.static else 'so'}"

    def link(self, path: Path, programs: Sequence[Program], sources: Files, scratch: Path) -> None:
        """`sources` has model.c and what it includes. The files that it embeds are in `scratch`."""
        _check_kernels_differ(programs)
        with ThreadPoolExecutor() as pool:
            jobs = [
                pool.submit(self._compile_model, sources, scratch),
                pool.submit(self._compile_runtime),
                *(pool.submit(self._compile_host, program, index) for index, program in enumerate(programs)),
            ]
        kernels = dict.fromkeys(file for program in programs for file in program.objects)
        objects = [*(job.result() for job in jobs), *kernels]
        # In a file, since thousands of paths overflow a command line.
        quoted = (file.absolute().as_posix().replace("\\", "\\\\").replace('"', '\\"') for file in objects)
        write_files(scratch, {"objects.txt": "".join(f'"{file}"\n' for file in quoted)})
        if self.static:
            zig("ar", "qcsD", path, "@objects.txt", cwd=scratch)
        else:
            options = f"-Wl,-soname,{self.file_name},--gc-sections,-z,defs"
            zig(*self._hosted_compiler, "-shared", "-s", options, "@objects.txt", "-o", path, cwd=scratch)

    @property
    def _hosted_compiler(self) -> list[str]:
        """The driver that knows the C library. Any optimization level keeps it from building a sanitizer."""
        return ["cc", "-target", f"{self.baseline.triple}.{_OLDEST_GLIBC}", "-mcpu=baseline", "-Os"]

    @property
    def _bare_compiler(self) -> list[str]:
        return ["clang", *self.baseline.flags, *_FLAGS, "-include", "prefix.h"]

    def _headers(self) -> dict[str, str]:
        """The runtime's headers, and prefix.h, which every part of a library includes first."""
        headers = {name: text for name, text in runtime_sources().items() if name.endswith(".h")}
        # An archive cannot hide symbols, so there each one takes the bundle's name.
        names = sorted(set(re.findall(r"\baotc_\w+", "".join(headers.values())))) if self.static else []
        return headers | {"prefix.h": "".join(f"#define {name} {self.name}_{name}\n" for name in names)}

    def entry(self, index: int) -> str:
        """The symbol of host program number `index`."""
        return f"{self.name}_aotc_entry_{index}" if self.static else f"aotc_entry_{index}"

    def _compile_runtime(self) -> Path:
        sources = runtime_sources()
        units = ["prefix.h", *(name for name in sources if name.endswith(".c"))]
        files = sources | self._headers() | {"runtime.c": "".join(f'#include "{unit}"\n' for unit in units)}
        return run_cached(
            "runtime.o", [*self._hosted_compiler, *_FLAGS, "-fPIC", "-D_GNU_SOURCE", "-c", "runtime.c"], files
        )

    def _compile_host(self, program: Program, index: int) -> Path:
        files = {**self._headers(), **program.host_headers, "host.c": program.host_source}
        level = "-O1" if len(program.steps) <= _MOST_STEPS_TO_OPTIMIZE else "-O0"
        flags = [level, "-fwrapv", f"-DAOTC_ENTRY={self.entry(index)}"]
        return run_cached("host.o", [*self._bare_compiler, *flags, "-c", "host.c"], files)

    def _compile_model(self, sources: Files, scratch: Path) -> Path:
        """Not through the cache, since it holds the weights."""
        write_files(scratch, {**self._headers(), **sources})
        zig(*self._bare_compiler, "-O1", "-c", "model.c", "-o", "model.o", cwd=scratch)
        return scratch / "model.o"


def _check_kernels_differ(programs: Sequence[Program]) -> None:
    """The linker keeps one kernel of each name, which would give a processor another's instructions."""
    owners: dict[str, Cpu] = {}
    for program in programs:
        if isinstance(target := program.target, Cpu):
            for step in program.steps:
                if (owner := owners.setdefault(step.kernel, target)).flags != target.flags:
                    raise Error(
                        f"targets {owner.name} and {target.name} both have a kernel {step.kernel}, "
                        "which is a fault in aotc\n  Build a bundle for each."
                    )
