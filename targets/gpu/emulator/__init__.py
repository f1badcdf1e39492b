"""Executes GPU code on the CPU, behind a library that stands in for HIP and for the CUDA driver."""

import ctypes
import platform
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from aotc.errors import Error
from aotc.targets.gpu.emulator import ptx
from aotc.targets.gpus import GPUS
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


def stand_in_library(target: str = "gfx1031") -> Path:
    """The library for waves as wide as the target's, built on first use for this machine's processor."""
    wave_size = f"-DWAVE_SIZE={GPUS[target].wave_size}"
    folder = Path(__file__).parent
    files = {path.name: path.read_text() for path in folder.iterdir() if path.suffix in (".c", ".h", ".def")}
    sources = sorted(name for name in files if name.endswith(".c"))
    # No source reads this file: it keeps machines that share a cache from sharing -mcpu=native code.
    files["processor.txt"] = processor = _processor_identity()
    # zig takes longer over its compiler-rt than over the emulator, which needs it only to convert f16.
    libraries = ["-lm", "-lpthread", *(["-rtlib=none"] if "f16c" in processor.split() else [])]
    return run_cached("libaotc_emulator.so", ["cc", *_FLAGS, wave_size, *sources, *libraries], files)


@contextmanager
def emulating(target: str) -> Iterator[Path]:
    """The library, in which this thread finds one card of that target for now."""
    path, name = stand_in_library(target), target.encode()
    library = ctypes.CDLL(str(path))
    library.aotc_emulator_translate_with(_TRANSLATOR)
    library.aotc_emulator_assume(name)
    try:
        yield path
    finally:
        library.aotc_emulator_assume(None)


_last = threading.local()  # keeps a translation alive while the emulator loads it


def _translate(text: bytes, reason: int, room: int) -> int | None:
    try:
        _last.code = ptx.code_object(text.decode()).read_bytes()
    except Error as error:
        message = str(error).encode()[: room - 1] + b"\0"
        ctypes.memmove(reason, message, len(message))
        return None
    return ctypes.cast(ctypes.c_char_p(_last.code), ctypes.c_void_p).value


_TRANSLATOR = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p, ctypes.c_size_t)(_translate)


def _processor_identity() -> str:
    try:
        lines = Path("/proc/cpuinfo").read_text().splitlines()
    except OSError:
        return f"{platform.machine()} {platform.processor()} {platform.node()}"
    fields = ("model name", "flags", "CPU part", "Features")
    return "\n".join([platform.machine(), *sorted({line for line in lines if line.startswith(fields)})])
