import ctypes
import itertools
import re

import pytest

import aotc
from aotc.bundle.library import runtime_sources
from aotc.targets.gpu.emulator import stand_in_library
from aotc.targets.toolchain import run_cached
from tests.runtime.programs import affine_bundle, assert_affine

# Passes each call on to the emulator, but for number `doomed`. No function has over 11 arguments.
PROXY = """
#include <dlfcn.h>
int calls, doomed, error;
void *real;
#define ARGUMENTS(T) T a, T b, T c, T d, T e, T f, T g, T h, T i, T j, T k
#define PASS_ON(name, can_fail) long name(ARGUMENTS(long)) { \\
    if (can_fail && ++calls == doomed) return error; \\
    return ((long (*)(ARGUMENTS(long)))dlsym(real, #name))(ARGUMENTS()); }
"""
INVALID_VALUE, OUT_OF_MEMORY = 1, 2


@pytest.fixture
def driver(monkeypatch):
    names = re.findall(r"X\(\w+, (hip\w+)", runtime_sources()["gpu_driver.h"])
    source = PROXY + "".join(f"PASS_ON({name}, {int(name != 'hipGetErrorString')})\n" for name in names)
    path = run_cached("proxy.so", ["cc", "-Os", "-shared", "-fPIC", "proxy.c"], {"proxy.c": source})
    monkeypatch.setenv("AOTC_HIP_LIBRARY", str(path))
    proxy = ctypes.CDLL(path)
    ctypes.c_void_p.in_dll(proxy, "real").value = ctypes.CDLL(stand_in_library())._handle
    return [ctypes.c_int.in_dll(proxy, name) for name in ("calls", "doomed", "error")]


@pytest.mark.parametrize("code", [INVALID_VALUE, OUT_OF_MEMORY])
def test_each_call_fails_in_turn(tmp_path, driver, code):
    calls, doomed, error = driver
    bundle, error.value, failures = affine_bundle(tmp_path / "out", "gfx1031"), code, 0
    for number in itertools.count(1):
        calls.value, doomed.value, model = 0, number, None
        for batch in (2, 2, 2, 2, 50):  # a run that repeats is recorded, and then replayed
            try:
                model = model or aotc.load(bundle)
                assert_affine(model, batch)
            except aotc.Error:
                failures += 1
                assert_affine(model := model or aotc.load(bundle), batch)
        del model
        if calls.value < number:
            break
    assert failures > 20
