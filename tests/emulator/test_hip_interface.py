"""Devices, modules, memory and streams, as a HIP program sees them."""

from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_int, c_size_t, c_void_p, create_string_buffer, memmove, string_at

import numpy as np
import pytest

from tests.emulator.hip import HipError, Module, call, code_object, create, download, launch, library, upload

ADD = "KERNEL add(GLOBAL int *data, int amount) { data[GROUP * 32 + THREAD] += amount; }"
MULTIPROCESSOR_COUNT = 63


@pytest.fixture
def devices(monkeypatch):
    yield lambda names: monkeypatch.setenv("AOTC_EMULATOR_DEVICES", names)
    monkeypatch.undo()
    call("hipSetDevice", 0)


def status(function, *arguments, **options):
    with pytest.raises(HipError) as caught:
        function(*arguments, **options)
    return caught.value.status


def describe(ordinal):
    name = create_string_buffer(64)
    call("hipDeviceGetName", name, len(name), create("hipDeviceGet", ordinal, kind=c_int))
    return name.value.decode(), create(
        "hipDeviceGetAttribute", MULTIPROCESSOR_COUNT, ordinal, kind=c_int
    ).value


def test_the_default_is_one_gfx1031():
    call("hipInit", 0)
    assert create("hipGetDeviceCount", kind=c_int).value == 1
    assert describe(0) == ("Emulated gfx1031", 40)
    assert create("hipRuntimeGetVersion", kind=c_int).value // 10_000_000 == 6
    assert status(call, "hipSetDevice", 1) == 101


def test_no_card(devices):
    devices("")
    count = c_int(7)
    assert (library().hipGetDeviceCount(byref(count)), count.value) == (100, 0)
    assert status(create, "hipMalloc", c_size_t(4)) == 100


@pytest.mark.parametrize("names", ["gfx1031:", "gfx1031:0", ",", "gfx1031 gfx1030"])
def test_a_malformed_device_list(devices, names):
    devices(names)
    with pytest.raises(HipError, match="AOTC_EMULATOR_DEVICES"):
        call("hipInit", 0)


def test_two_cards_keep_their_code_and_memory_apart(devices):
    devices("gfx1036:2,gfx1031:40")
    assert [describe(0), describe(1)] == [("Emulated gfx1036", 2), ("Emulated gfx1031", 40)]
    assert status(Module, ADD) == 209
    integrated, on_first = Module(ADD, processor="gfx1036"), upload(np.zeros(32, "i4"))
    launch(integrated["add"], on_first, np.int32(1))
    assert download(on_first, np.zeros(32, "i4")).all()
    call("hipSetDevice", 1)
    assert create("hipGetDevice", kind=c_int).value == 1
    assert status(launch, integrated["add"], on_first, np.int32(1)) == 101
    with pytest.raises(HipError, match="memory on device 0"):
        launch(Module(ADD)["add"], on_first, np.int32(1))


def test_code_loads_on_a_gfx1030_once_its_machine_number_says_so(devices):
    devices("gfx1030")
    image = bytearray(code_object(ADD).read_bytes())
    assert status(create, "hipModuleLoadData", bytes(image)) == 209
    image[48] = 0x36
    assert create("hipModuleLoadData", bytes(image))


def test_a_library_executes_waves_of_one_width(devices):
    devices("gfx906")
    assert status(Module, ADD) == 209
    assert status(Module, ADD, processor="gfx906") == 801


def test_damaged_images():
    image = code_object(ADD).read_bytes()
    assert status(create, "hipModuleLoadData", b"not a code object") == 200
    assert (
        status(create, "hipModuleLoadData", image.replace(b"amdhsa.kernels\x91", b"amdhsa.kernels\x9f"))
        == 200
    )
    assert status(create, "hipModuleLoadData", image.replace(b"add.kd\0", b"odd.kd\0")) == 200


def test_stale_handles():
    module, stream = Module(ADD), create("hipStreamCreate")
    function = module["add"]
    assert status(module.__getitem__, "subtract") == 500
    call("hipStreamDestroy", stream)
    assert status(launch, function, np.zeros(32, "i4"), np.int32(1), stream=stream) == 400
    call("hipModuleUnload", module.handle)
    assert status(launch, function, np.zeros(32, "i4"), np.int32(1)) == 400
    assert status(call, "hipModuleUnload", module.handle) == 400


def test_transfers_on_a_stream():
    size, stream = c_size_t(128), create("hipStreamCreate")
    pinned, first, second = (
        create("hipHostMalloc", size, 0),
        create("hipMalloc", size),
        create("hipMalloc", size),
    )
    memmove(pinned, np.arange(32, dtype="i4").tobytes(), 128)
    launch(Module(ADD)["add"], pinned, np.int32(100), stream=stream)
    call("hipMemcpyHtoDAsync", first, pinned, size, stream)
    call("hipMemsetD8Async", c_void_p(first.value + 120), 0xFF, c_size_t(8), stream)
    call("hipMemcpyDtoDAsync", second, first, size, stream)
    call("hipMemcpyDtoHAsync", pinned, second, size, stream)
    call("hipStreamSynchronize", stream)
    call("hipDeviceSynchronize")
    assert np.frombuffer(string_at(pinned, 128), "i4").tolist() == [*range(100, 130), -1, -1]
    assert status(call, "hipFree", pinned) == 1
    call("hipHostFree", pinned)


def test_bad_transfers_and_allocations():
    pointer = upload(np.zeros(4, "i4"))
    assert status(download, pointer, np.zeros(5, "i4")) == 1
    assert status(call, "hipMemsetD8", pointer, 0, c_size_t(17)) == 1
    assert status(call, "hipMemcpyHtoD", pointer, pointer, c_size_t(4)) == 1
    assert status(create, "hipMalloc", c_size_t(13 << 30)) == 2
    call("hipFree", pointer)
    assert status(call, "hipFree", pointer) == 1


def test_addresses_are_reused_without_disturbing_live_memory():
    kept = upload(np.arange(4))
    for _ in range(70_000):
        call("hipFree", create("hipMalloc", c_size_t(1)))
    assert download(kept, np.zeros(4, int)).tolist() == [0, 1, 2, 3]


def test_threads_share_the_library():
    add = Module(ADD)["add"]

    def work(amount):
        data = np.zeros(32 * 8, "i4")
        for _ in range(20):
            launch(add, data, np.int32(amount), grid=(8,))
        return set(data.tolist())

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(8))) == [{20 * amount} for amount in range(8)]
