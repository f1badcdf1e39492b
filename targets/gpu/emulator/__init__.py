"""Executes gfx103x code objects on the CPU, behind a library that stands in for the HIP runtime."""

import platform
from pathlib import Path

from aotc.targets.toolchain import run_cached

_FLAGS = (
    "-std=gnu23",
    "-O2",
    "-g0",
    "-mcpu=native",
    "-D_GNU_SOURCE",
    "-ffp-contract=off",  # an instruction fuses only where the hardware does
    "-fno-math-errno",
    "-fno-strict-aliasing",
    "-fwrapv",
    "-fvisibility=hidden",
    "-Wno-pass-failed",  # lanes that call libm are not vectorized
    "-fPIC",
    "-shared",
    "-Wl,-z,defs",
)


def stand_in_library() -> Path:
    """A shared library with HIP's module API, built on first use for this machine's processor."""
    folder = Path(__file__).parent
    files = {path.name: path.read_text() for path in folder.iterdir() if path.suffix in (".c", ".h", ".def")}
    sources = sorted(name for name in files if name.endswith(".c"))
    # No source reads this file: it keeps machines that share a cache from sharing -mcpu=native code.
    files["processor.txt"] = processor = _processor_identity()
    # zig takes longer over its compiler-rt than over the emulator, which needs it only to convert f16.
    libraries = ["-lm", "-lpthread", *(["-rtlib=none"] if "f16c" in processor.split() else [])]
    return run_cached("libaotc_emulator.so", ["cc", *_FLAGS, *sources, *libraries], files)


def _processor_identity() -> str:
    try:
        lines = Path("/proc/cpuinfo").read_text().splitlines()
    except OSError:
        return f"{platform.machine()} {platform.processor()} {platform.node()}"
    fields = ("model name", "flags", "CPU part", "Features")
    return "\n".join([platform.machine(), *sorted({line for line in lines if line.startswith(fields)})])
