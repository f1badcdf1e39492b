"""Drives the stand-in library as a HIP program would."""

import ctypes
from ctypes import byref, c_char_p, c_size_t, c_void_p
from functools import cache

import numpy as np

from aotc.targets.gpu.amd import compile_object, link_code_object
from aotc.targets.gpu.emulator import stand_in_library

PRELUDE = """
typedef signed char int8; typedef short int16; typedef int int32; typedef long int64;
typedef unsigned char uint8; typedef unsigned short uint16;
typedef unsigned uint32; typedef unsigned long uint64;
typedef _Float16 float16; typedef float float32; typedef double float64;
#define VECTOR(type, n) type __attribute__((ext_vector_type(n)))
#define KERNEL __attribute__((amdgpu_kernel, visibility("default"), amdgpu_flat_work_group_size(1, 256))) void
#define GLOBAL __attribute__((address_space(1)))
#define LDS static __attribute__((address_space(3), loader_uninitialized))
#define THREAD __builtin_amdgcn_workitem_id_x()
#define GROUP __builtin_amdgcn_workgroup_id_x()
#define BARRIER() (__builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup"), __builtin_amdgcn_s_barrier(), \\
                   __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup"))
"""


class HipError(Exception):
    def __init__(self, status):
        super().__init__(library().hipGetErrorString(status).decode())
        self.status = status


@cache
def library():
    hip = ctypes.CDLL(stand_in_library())
    hip.hipGetErrorString.restype = c_char_p
    return hip


def call(name, *arguments):
    if status := getattr(library(), name)(*arguments):
        raise HipError(status)


def create(name, *arguments, kind=c_void_p):
    """The value that a function returns through its first argument."""
    result = kind()
    call(name, byref(result), *arguments)
    return result


def code_object(*sources, processor="gfx1031"):
    return link_code_object([compile_object(PRELUDE + source, processor) for source in sources])


def upload(array):
    pointer = create("hipMalloc", c_size_t(array.nbytes))
    call("hipMemcpyHtoD", pointer, c_void_p(array.ctypes.data), c_size_t(array.nbytes))
    return pointer


def download(pointer, array):
    call("hipMemcpyDtoH", c_void_p(array.ctypes.data), pointer, c_size_t(array.nbytes))
    return array


def launch(function, *arguments, grid=(1,), block=(32,), lds=0, stream=None):
    """Arrays go to the device and come back; NumPy scalars and pointers are passed by value."""
    arrays = {i: upload(value) for i, value in enumerate(arguments) if isinstance(value, np.ndarray)}
    values = [
        ctypes.create_string_buffer(bytes(memoryview(arrays.get(i, x)))) for i, x in enumerate(arguments)
    ]
    parameters = (c_void_p * len(values))(*map(ctypes.addressof, values)) if values else None
    try:
        sizes = (*grid, 1, 1)[:3] + (*block, 1, 1)[:3]
        call("hipModuleLaunchKernel", function, *sizes, lds, stream, parameters, None)
        for i, pointer in arrays.items():
            download(pointer, arguments[i])
    finally:
        for pointer in arrays.values():
            call("hipFree", pointer)


class Module:
    def __init__(self, *sources, processor="gfx1031"):
        self.path = code_object(*sources, processor=processor)
        self.handle = create("hipModuleLoadData", self.path.read_bytes())

    def __getitem__(self, name):
        return create("hipModuleGetFunction", self.handle, name.encode())
