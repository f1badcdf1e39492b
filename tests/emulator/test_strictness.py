"""Mistakes that hardware lets pass, or punishes only now and then."""

from ctypes import c_size_t, c_void_p

import numpy as np
import pytest

from aotc.targets.gpu.amd import link_code_object
from aotc.targets.toolchain import run_cached
from tests.emulator.hip import HipError, Module, call, create, download, launch, upload


@pytest.fixture(scope="module")
def module():
    return Module("""
        KERNEL read(GLOBAL int *in, GLOBAL int *out, int shift) { out[THREAD] = in[(int)THREAD + shift]; }
        KERNEL write(GLOBAL int *out, int shift) { out[(int)THREAD + shift] = 1; }
        KERNEL read_scalar(GLOBAL const int *restrict in, GLOBAL int *restrict out, int at) { *out = in[at]; }
        KERNEL misaligned(GLOBAL char *data) {
            __atomic_fetch_add((GLOBAL int *)(data + 1), 1, __ATOMIC_RELAXED);
        }
        KERNEL write_arguments(int value) {
            *(GLOBAL int *)(long)__builtin_amdgcn_kernarg_segment_ptr() = value;
        }
        KERNEL lds(GLOBAL int *out, int writers, int shift) {
            LDS int tile[32];
            if (THREAD < writers - GROUP) tile[THREAD] = THREAD;
            BARRIER();
            out[THREAD] = tile[THREAD + shift];
        }
        KERNEL scratch(GLOBAL int *out, int at) {
            volatile int values[100];
            values[at] = 1;
            *out = values[at];
        }
        KERNEL race(GLOBAL int *out) {
            LDS volatile int tile[256];
            tile[THREAD] = 0;
            BARRIER();
            tile[THREAD] = 1;
            out[THREAD] = tile[(THREAD + 32) % 256];
        }
        KERNEL unknown(int reached) { if (reached) __asm__ volatile("v_cubeid_f32 v0, v0, v0, v0" ::: "v0"); }
        KERNEL trap(void) { __builtin_trap(); }
    """)


def integers(count=32):
    return np.zeros(count, "i4")


def test_a_fault_says_what_and_where(module):
    with pytest.raises(HipError) as caught:
        launch(module["read"], integers(), integers(), np.int32(1))
    assert caught.value.status == 700
    caught.match(
        r"read of 4 bytes outside any allocation, at 0x\w+ \(offset 128 from an allocation of 128 bytes\)"
    )
    caught.match(
        r"in kernel read at pc 0x\w+ \(global_load_dword v\d+, .* // \w{8} \w{8}\), workgroup \(0, 0, 0\)"
    )


@pytest.mark.parametrize("shift", [-1, 1, 1 << 20])
def test_write_outside_an_allocation(module, shift):
    with pytest.raises(HipError, match="write of 4 bytes outside any allocation"):
        launch(module["write"], integers(), np.int32(shift))


def test_scalar_read_outside_an_allocation(module):
    with pytest.raises(HipError, match=r"outside any allocation.*s_load_dword"):
        launch(module["read_scalar"], integers(), integers(), np.int32(32))


def test_inactive_lanes_touch_nothing(module):
    out = integers(5)
    launch(module["write"], out, np.int32(0), block=(5,))
    assert out.all()


def test_freed_null_and_host_pointers(module):
    freed, host = upload(integers()), integers()
    call("hipFree", freed)
    for pointer in (freed, c_void_p(), c_void_p(host.ctypes.data)):
        with pytest.raises(HipError, match="outside any allocation"):
            launch(module["read"], pointer, integers(), np.int32(0))


def test_misaligned_atomic(module):
    with pytest.raises(HipError, match="misaligned atomic"):
        launch(module["misaligned"], integers())


def test_arguments_are_read_only(module):
    with pytest.raises(HipError, match="write to read-only memory"):
        launch(module["write_arguments"], np.int32(1))


def test_lds_must_be_written_by_this_workgroup(module):
    launch(module["lds"], integers(), np.int32(32), np.int32(0))
    with pytest.raises(HipError, match=r"uninitialized LDS at offset 124.*workgroup \(1, 0, 0\)"):
        launch(module["lds"], integers(), np.int32(32), np.int32(0), grid=(2,))


@pytest.mark.parametrize("shift", [-1, 1])
def test_read_outside_lds(module, shift):
    with pytest.raises(HipError, match="outside the workgroup's 128 bytes"):
        launch(module["lds"], integers(), np.int32(32), np.int32(shift))


def test_write_outside_scratch(module):
    with pytest.raises(HipError, match="outside the lane's"):
        launch(module["scratch"], integers(), np.int32(200))


def test_a_missing_barrier_shows_and_the_seed_decides_how(module, monkeypatch):
    def outcome(seed):
        monkeypatch.setenv("AOTC_EMULATOR_SEED", str(seed))
        launch(module["race"], out := integers(256), block=(256,))
        return out.tobytes()

    outcomes = [outcome(seed) for seed in range(8)]
    assert len(set(outcomes)) > 4
    assert outcome(3) == outcomes[3]


def test_an_unknown_opcode_faults_when_it_is_reached(module):
    launch(module["unknown"], np.int32(0))
    with pytest.raises(HipError, match=r"unknown opcode.*in kernel unknown.*D5440000"):
        launch(module["unknown"], np.int32(1))


def test_trap(module):
    with pytest.raises(HipError, match="the kernel trapped"):
        launch(module["trap"])


@pytest.mark.parametrize(
    ("geometry", "message"),
    [
        ({"block": (257,)}, "at most 256, not 257"),
        ({"block": (16, 16, 2)}, "at most 256, not 512"),
        ({"grid": (0,)}, "cannot run as 0x1x1"),
        ({"grid": (1 << 27,)}, "cannot run as"),
        ({"lds": 65536}, r"128 \+ 65536 bytes of LDS"),
    ],
)
def test_launch_that_contradicts_the_metadata(module, geometry, message):
    with pytest.raises(HipError, match=message):
        launch(module["lds"], integers(), np.int32(32), np.int32(0), **geometry)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "takes workgroups of 8x4x1, not 32x1x1"),
        (["-mwavefrontsize64"], "is wave64"),
        (["-cl-denorms-are-zero"], "flushes denormals"),
        (["-mcode-object-version=6"], "has version 6, not 4"),
    ],
)
def test_kernels_built_another_way(flags, message):
    """In OpenCL, because C cannot ask for an exact workgroup size."""
    target = ["--target=amdgcn-amd-amdhsa", "-mcpu=gfx1031", "-mcode-object-version=4", "-nogpulib"]
    source = "kernel __attribute__((reqd_work_group_size(8, 4, 1))) void empty(void) {}"
    command = ["clang", *target, *flags, "-cl-no-stdinc", "-O1", "-c", "kernel.cl"]
    image = link_code_object([run_cached("kernel.o", command, {"kernel.cl": source})]).read_bytes()
    with pytest.raises(HipError, match=message):
        function = create("hipModuleGetFunction", create("hipModuleLoadData", image), b"empty")
        launch(function, block=(8, 4) if flags else (32,))


def test_missing_arguments(module):
    with pytest.raises(HipError, match="argument 0 of kernel write is missing"):
        launch(module["write"])


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_fresh_memory_is_nan(dtype):
    pointer = create("hipMalloc", c_size_t(64 * np.dtype(dtype).itemsize))
    assert np.isnan(download(pointer, np.zeros(64, dtype))).all()
    call("hipFree", pointer)
