"""Compiles the code around the kernels, and links a bundle's library."""

import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from aotc.bundle.systems import System, Windows
from aotc.errors import Error
from aotc.targets.catalog import Cpu
from aotc.targets.program import Program
from aotc.targets.toolchain import Files, run_cached, write_files, zig

# Weights up to this size share a run of the compiler, and an entry of the cache, with the code.
_MOST_CACHED_BYTES = 256 << 10
# Optimizing a host program takes over a millisecond for each step, and saves it some nanoseconds. That shows
# only where the steps are many and light.
_STEPS_TO_OPTIMIZE = range(8, 500)
_LIGHT_STEP = 1 << 20  # operations and bytes


@cache
def runtime_sources() -> dict[str, str]:
    folder = Path(__file__).parents[1] / "runtime_c"
    if not folder.is_dir():  # an editable install of a clone without symbolic links
        folder = folder.parents[1] / "runtime_c"
    return {path.name: path.read_text("utf-8") for path in sorted(folder.glob("*.[ch]*"))}


def runtime_units(system: System) -> list[str]:
    """The C files that make up the runtime on a system."""
    shared = (name for name in runtime_sources() if name.endswith(".c") and not name.startswith("system_"))
    return [*shared, *system.runtime_files]


@dataclass(frozen=True)
class Library:
    name: str
    system: System
    baseline: Cpu
    static: bool

    @property
    def file_name(self) -> str:
        return f"lib{self.name}.a" if self.static else self.system.shared_name(self.name)

    @property
    def import_name(self) -> str | None:
        return None if self.static else self.system.import_name(self.name)

    def symbol(self, name: str) -> str:
        """An archive cannot hide symbols, so there each one takes the bundle's name."""
        return f"{self.name}_aotc_{name}" if self.static else f"aotc_{name}"

    def link(self, path: Path, programs: Sequence[Program], sources: Files, scratch: Path) -> None:
        """`sources` has model.c, what it includes, and any weights.c, whose weights.bin is in `scratch`."""
        _check_kernels_differ(programs)
        sources, units = dict(sources), ["model.c"]
        jobs = [partial(self._compile_host, each, i, {}, ()) for i, each in enumerate(programs) if i]
        if "weights.c" in sources and (scratch / "weights.bin").stat().st_size > _MOST_CACHED_BYTES:
            jobs.append(partial(self._compile_weights, sources.pop("weights.c"), scratch))
        elif "weights.c" in sources:
            sources["weights.bin"] = (scratch / "weights.bin").read_bytes()
            units.append("weights.c")
        jobs.append(partial(self._compile_host, programs[0], 0, sources, units))
        with ThreadPoolExecutor() as pool:
            futures = [pool.submit(job) for job in jobs]
            runtime = self.runtime_objects()
        kernels = dict.fromkeys(file for program in programs for file in program.objects)
        objects = [*(future.result() for future in futures), *runtime, *kernels]
        # In a file, since thousands of paths overflow a command line.
        quoted = (file.absolute().as_posix().replace("\\", "\\\\").replace('"', '\\"') for file in objects)
        write_files(scratch, {"objects.txt": "".join(f'"{file}"\n' for file in quoted)})
        if self.static:
            zig("ar", f"--format={self.system.archive_format}", "qcsD", path, "@objects.txt", cwd=scratch)
        else:
            self.system.link_shared(path, "@objects.txt", scratch)

    @property
    def _flags(self) -> list[str]:
        flags = ["-std=gnu11", "-g0", "-fvisibility=hidden", "-fno-stack-protector", "-include", "prefix.h"]
        # Sections let the linker drop the backends that a bundle does not use. In MinGW's form, Microsoft's
        # linker would drop their unwind tables too.
        is_split = not (self.static and isinstance(self.system, Windows))
        return [*flags, "-ffunction-sections", "-fdata-sections"] if is_split else flags

    def runtime_objects(self) -> list[Path]:
        def compile_files(units: Sequence[str], *flags: str) -> Path:
            files = runtime_sources() | _headers(self.name if self.static else None)
            # `zig cc` knows the C library's headers. Any optimization level keeps its sanitizer out.
            compiler = ["cc", "-target", self.system.triple, "-mcpu=baseline", "-Os", "-fPIC", *self._flags]
            command = [*compiler, "-D_GNU_SOURCE", "-D_CRTIMP=", *flags, "-c", "unit.c"]
            return run_cached("runtime.o", command, files | _unit(units), private_cache=True)

        objects = [compile_files(runtime_units(self.system))]
        if isinstance(self.system, Windows):  # an object of its own, which yields to a program's C library
            objects.append(compile_files(["system_windows_support.c"], f"-DIS_DLL={int(not self.static)}"))
        return objects

    def _compile_host(self, program: Program, index: int, others: Files, units: Sequence[str]) -> Path:
        """Starting the compiler costs more than most of these files do, so `units` come along."""
        files = {
            **_headers(self.name if self.static else None),
            **program.host_headers,
            **others,
            "host.c": program.host_source,
            **_unit(["host.c", *units]),
        }
        work = sum(step.flops + step.bytes_moved for step in program.steps)
        optimize = len(program.steps) in _STEPS_TO_OPTIMIZE and work < _LIGHT_STEP * len(program.steps)
        flags = ["-O1" if optimize else "-O0", "-fwrapv", f"-DAOTC_ENTRY={self.symbol(f'entry_{index}')}"]
        return run_cached(
            "host.o", ["clang", *self.baseline.flags, *self._flags, *flags, "-c", "unit.c"], files
        )

    def _compile_weights(self, source: str | bytes, scratch: Path) -> Path:
        write_files(scratch, {"weights.c": source})
        zig("clang", *self.baseline.flags, "-c", "weights.c", "-o", "weights.o", cwd=scratch)
        return scratch / "weights.o"


def _unit(files: Sequence[str]) -> dict[str, str]:
    return {"unit.c": "".join(f'#include "{file}"\n' for file in files)}


@cache
def _headers(prefix: str | None) -> dict[str, str]:
    """The runtime's headers, and prefix.h, which renames what they declare."""
    headers = {name: text for name, text in runtime_sources().items() if name.endswith(".h")}
    names = sorted(set(re.findall(r"\baotc_\w+", "".join(headers.values())))) if prefix else []
    return headers | {"prefix.h": "".join(f"#define {name} {prefix}_{name}\n" for name in names)}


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
