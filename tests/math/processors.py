"""Calls the functions on arrays: on this processor, on Arm under qemu and on gfx1031 under the emulator."""

import ctypes
import platform
import shutil
import subprocess
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from numpy._core._multiarray_umath import __cpu_features__

from tests.emulator import hip
from tests.math.harness import FUNCTIONS, GPUS, PROCESSORS, compile_c, library, link, loops

# Between them: with and without FMA, rounding instructions and half conversions.
AVAILABLE = {
    "x86-64": platform.machine() == "x86_64",
    "x86-64-v3": __cpu_features__["AVX2"],
    "armv8": platform.machine() == "aarch64" or shutil.which("qemu-aarch64"),
    "gfx1031": True,
}
on_each_processor = pytest.mark.parametrize(
    "processor",
    [
        pytest.param(name, marks=pytest.mark.skipif(not available, reason=f"nothing here runs {name}"))
        for name, available in AVAILABLE.items()
    ],
)


def call(processor, name, *operands):
    function = FUNCTIONS[name]
    arrays = [np.ascontiguousarray(x, function.operand) for x in np.broadcast_arrays(*operands)]
    y, a, b = np.zeros(arrays[0].shape, function.result), arrays[0], arrays[-1]
    if processor == "gfx1031":
        kernel = hip.create("hipModuleGetFunction", gpu_module(), f"map_{name}".encode())
        hip.launch(kernel, np.int32(y.size), y, a, b, grid=(-(-y.size // 256),), block=(256,))
    elif processor == "armv8" and platform.machine() != "aarch64":
        request = np.int32([list(FUNCTIONS).index(name), y.size, a.nbytes, y.nbytes])
        data = b"".join(x.tobytes() for x in (request, a, b))
        done = subprocess.run(["qemu-aarch64", arm_program()], input=data, capture_output=True, check=True)
        y.flat = np.frombuffer(done.stdout, y.dtype, y.size)
    else:
        getattr(native_library(processor), f"map_{name}")(y.size, *(x.ctypes for x in (y, a, b)))
    return y


@cache
def native_library(processor):
    return ctypes.CDLL(str(library(PROCESSORS[processor])))


@cache
def gpu_module():
    return hip.create("hipModuleLoadData", library(GPUS["gfx1031"]).read_bytes())


@cache
def arm_program():
    table = "".join(f"void map_{name}(int, void *, void *, void *);\n" for name in FUNCTIONS)
    table += f"void (*const loops[])(int, void *, void *, void *) = {{map_{', map_'.join(FUNCTIONS)}}};\n"
    source = table + Path(__file__).with_name("arm_driver.c").read_text()
    return link([loops(PROCESSORS["armv8"]), compile_c(source, "driver.o", *PROCESSORS["armv8"], "-c")])
