"""A mock of the amdgpu kernel driver, under which the real HIP runtime sees one gfx1031.

Modules load and launches are queued, but no GPU code executes, so results mean nothing. x86-64 only.
AOTC_HIP_LIBRARY chooses another version of HIP than the system's.
"""

import ctypes.util
import platform
import re
from pathlib import Path

import pytest

from aotc.targets.toolchain import run_cached
from tests.amd_mock.topology import write_topology

needs_hip = pytest.mark.skipif(
    platform.machine() != "x86_64" or not ctypes.util.find_library("amdhip64"),
    reason="needs the HIP runtime on x86-64 (Debian's libamdhip64-5)",
)


def mock_environment(folder, integrated=False):
    """The variables under which a new process sees the card. The mock keeps its files in `folder`."""
    source = Path(__file__).with_name("kfd.c").read_text()
    command = ["cc", "-target", "x86_64-linux-gnu.2.17", "-Os", "-g0", "-shared", "-fPIC", "kfd.c"]
    write_topology(folder / "topology", integrated)
    return {
        "LD_PRELOAD": str(run_cached("libmock_kfd.so", command, {"kfd.c": source})),
        "MOCK_KFD_TOPOLOGY": str(folder / "topology"),
        "MOCK_KFD_CARDS": "2" if integrated else "1",
        "MOCK_KFD_LOG": "1",
        "HSA_ENABLE_SDMA": "0",  # the mock has no copy engine, so HIP copies with kernels of its own
    }


def dispatches(stderr):
    """The workgroup size, thread count and first eight arguments of each launch, HIP's own among them."""
    lines = re.findall(r"^dispatch workgroup=(\d+) grid=(\d+) arguments=(.*)$", stderr, re.MULTILINE)
    return [(int(size), int(grid), [int(word, 16) for word in words.split()]) for size, grid, words in lines]


def cards_with_queues(stderr):
    return {int(card) for card in re.findall(r"^queue card=(\d+)$", stderr, re.MULTILINE)}
