"""The runtime's idea of each driver call, against whichever of the vendors' headers are installed."""

import os
from pathlib import Path

import pytest

from aotc.bundle.library import runtime_sources
from aotc.targets.toolchain import write_files, zig

CHECK = """
#include "gpu_driver.h"

// Two types are passed alike if they have one size and are not floats; so must be what they point at.
template <class T> struct pointee { static constexpr int bytes = 0; };
template <class T> struct pointee<T *> {
    static constexpr int size() { if constexpr (requires { sizeof(T); }) return sizeof(T); else return 0; }
    static constexpr int bytes = size();
};
template <class A, class B> constexpr bool alike = sizeof(A) == sizeof(B) && !__is_floating_point(B) &&
    (pointee<A>::bytes == 0 || pointee<A>::bytes == pointee<B>::bytes);
template <class R, class... Ours, class... Theirs>
constexpr bool agree(int (*)(Ours...), R (*)(Theirs...)) { return (alike<Ours, Theirs> && ...); }
constexpr bool agree(auto, int) { return true; }
constexpr int _ = 0;

#define CHECK(name, hip, cuda, ...) static_assert(agree((int (*)(__VA_ARGS__))0, THEIRS(hip, cuda)), #name);
GPU_FUNCTIONS(CHECK)
"""
CONSTANTS = {
    "GPU_STREAM_NON_BLOCKING": ("hipStreamNonBlocking", "CU_STREAM_NON_BLOCKING"),
    "GPU_EVENT_UNTIMED": ("hipEventDisableTiming", "CU_EVENT_DISABLE_TIMING"),
    "GPU_CAPTURE_RELAXED": ("hipStreamCaptureModeRelaxed", "CU_STREAM_CAPTURE_MODE_RELAXED"),
    "GPU_OUT_OF_MEMORY": ("hipErrorOutOfMemory", "CUDA_ERROR_OUT_OF_MEMORY"),
    "GPU_DEINITIALIZED": ("hipErrorDeinitialized", "CUDA_ERROR_DEINITIALIZED"),
    "GPU_NO_DEVICE": ("hipErrorNoDevice", "CUDA_ERROR_NO_DEVICE"),
    "GPU_BAD_MEMORY": ("hipErrorECCNotCorrectable", "CUDA_ERROR_ECC_UNCORRECTABLE"),
    "GPU_ILLEGAL_ADDRESS": ("hipErrorIllegalAddress", "CUDA_ERROR_ILLEGAL_ADDRESS"),
    "GPU_TIMED_OUT": ("hipErrorLaunchTimeOut", "CUDA_ERROR_LAUNCH_TIMEOUT"),
    "GPU_CONTEXT_DESTROYED": ("hipErrorContextIsDestroyed", "CUDA_ERROR_CONTEXT_IS_DESTROYED"),
    "GPU_LAUNCH_FAILED": ("hipErrorLaunchFailure", "CUDA_ERROR_LAUNCH_FAILED"),
    "HIP_COMPUTE_UNITS": ("hipDeviceAttributeMultiprocessorCount", None),
    "CUDA_COMPUTE_UNITS": (None, "CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT"),
    "CUDA_MAJOR": (None, "CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR"),
    "CUDA_MINOR": (None, "CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR"),
    "CUDA_STUB_LIBRARY": (None, "CUDA_ERROR_STUB_LIBRARY"),
    "CUDA_PTX_TOO_NEW": (None, "CUDA_ERROR_UNSUPPORTED_PTX_VERSION"),
}
VENDORS = [
    ("hip", "hip/hip_runtime_api.h", [os.environ.get("ROCM_PATH"), "/opt/rocm", "/usr"]),
    ("cuda", "cuda.h", [os.environ.get("CUDA_HOME"), "/usr/local/cuda", "/usr"]),
]


@pytest.mark.parametrize("vendor", [0, 1], ids=["hip", "cuda"])
def test_each_call_and_constant(tmp_path, vendor):
    name, header, roots = VENDORS[vendor]
    folders = [Path(root, "include") for root in roots if root and Path(root, "include", header).exists()]
    if not folders:
        pytest.skip(f"needs {header}")
    flags = ["-D__HIP_PLATFORM_AMD__", "-D__HIP_DISABLE_CPP_FUNCTIONS__", f"-I{folders[0]}"]
    equal = [
        f"static_assert((int){ours} == (int){theirs[vendor]});"
        for ours, theirs in CONSTANTS.items()
        if theirs[vendor]
    ]
    source = [f"#include <{header}>", f"#define THEIRS(hip, cuda) {name}", CHECK, *equal]
    write_files(tmp_path, {"check.cpp": "\n".join(source), **runtime_sources()})
    zig(
        "c++",
        "-std=c++20",
        "-w",
        "-Wno-invalid-specialization",
        "-D_Bool=bool",
        *flags,
        "-c",
        "check.cpp",
        cwd=tmp_path,
    )
