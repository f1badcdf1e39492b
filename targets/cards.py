"""The GPUs in this machine, and what keeps a bundle from using them."""

import ctypes
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

TOPOLOGY = Path("/sys/devices/virtual/kfd/kfd/topology")
_KFD = Path("/dev/kfd")
_ON_WINDOWS = sys.platform == "win32"
_NO_DEVICE = 100
_HIP_COMPUTE_UNITS, _CUDA_COMPUTE_UNITS, _CUDA_MAJOR, _CUDA_MINOR = 63, 16, 75, 76


@dataclass(frozen=True)
class Card:
    target: str  # as the chip is called, whether or not we have a target for it
    compute_units: int
    name: str = ""


@dataclass(frozen=True)
class Survey:
    """One vendor's cards, in its driver's order."""

    vendor: str
    cards: Sequence[Card]
    problem: str = ""  # why a bundle would not open on them, and the remedy


def survey() -> list[Survey]:
    return [_amd(), _nvidia()]


def installed_cards(topology: Path = TOPOLOGY) -> list[Card]:
    """AMD's, from Linux. It needs no HIP library, and HSA_OVERRIDE_GFX_VERSION does not disguise them."""
    cards = []
    for path in sorted(topology.glob("nodes/*/properties"), key=lambda path: int(path.parent.name)):
        try:
            words = path.read_text().split()
        except PermissionError:  # a card that this container was not given
            continue
        node = dict(zip(words[::2], map(int, words[1::2]), strict=True))
        if version := node.get("gfx_target_version"):  # processors are nodes too
            name = f"gfx{version // 10000}{version // 100 % 100:x}{version % 100:x}"
            cards.append(Card(name, node["simd_count"] // node["simd_per_cu"]))
    return cards


def _amd() -> Survey:
    """Cards are as HIP shows them to a bundle. Where it shows none, they are as Linux lists them."""
    if _ON_WINDOWS:
        names = ["amdhip64_7.dll", "amdhip64_6.dll", "amdhip64.dll"]
        own = os.environ.get("HIP_PATH")
        folders = [*([Path(own, "bin")] if own else []), Path()]
        problem = "no HIP library loads. Install or update the Radeon driver."
    else:
        names = [f"libamdhip64.so.{version}" for version in (7, 6, 5)]
        own = os.environ.get("ROCM_PATH")
        folders = [*([Path(own, "lib")] if own else []), Path(), Path("/opt/rocm/lib")]
        problem = "no HIP library loads. Install libamdhip64-5, hip-runtime-amd or ROCm."
    places = [str(folder / name) for folder in folders for name in names]
    for hip in _libraries("AOTC_HIP_LIBRARY", places, "hipGetDeviceCount"):
        if cards := [_hip_card(hip, number) for number in range(_integer(hip.hipGetDeviceCount))]:
            return Survey("AMD", cards)
        problem = "HIP finds no card. Check the amdgpu driver and HIP_VISIBLE_DEVICES."
    if _KFD.exists() and not os.access(_KFD, os.R_OK | os.W_OK):
        problem = "this user cannot open /dev/kfd. Join the render group, and log in again."
    return Survey("AMD", installed_cards(), problem)


def _hip_card(hip: ctypes.CDLL, number: int) -> Card:
    """The properties' layout differs between versions, but in each one later string starts with "gfx"."""
    properties = ctypes.create_string_buffer(4096)
    hip.hipGetDeviceProperties(properties, number)
    chip = "gfx" + properties.raw[256:].partition(b"gfx")[2].split(b"\0")[0].split(b":")[0].decode()
    units = _integer(hip.hipDeviceGetAttribute, _HIP_COMPUTE_UNITS, number)
    pool = 2 if len(chip) == len("gfx1031") else 1  # on RDNA, HIP counts pairs of compute units
    return Card(chip, units * pool, properties.value.decode(errors="replace"))


def _nvidia() -> Survey:
    for cuda in _libraries("AOTC_CUDA_LIBRARY", ["nvcuda.dll" if _ON_WINDOWS else "libcuda.so.1"], "cuInit"):
        if (error := cuda.cuInit(0)) not in (0, _NO_DEVICE):
            return Survey("NVIDIA", [], f"the driver does not start (error {error}). Check nvidia-smi.")
        cards = [_cuda_card(cuda, number) for number in range(_integer(cuda.cuDeviceGetCount))]
        return Survey("NVIDIA", cards, "" if cards else "the driver finds no card. Check nvidia-smi.")
    return Survey("NVIDIA", [], "the CUDA library does not load. NVIDIA's driver brings it.")


def _cuda_card(cuda: ctypes.CDLL, number: int) -> Card:
    device, name = _integer(cuda.cuDeviceGet, number), ctypes.create_string_buffer(256)
    cuda.cuDeviceGetName(name, len(name), device)
    major, minor, units = (
        _integer(cuda.cuDeviceGetAttribute, attribute, device)
        for attribute in (_CUDA_MAJOR, _CUDA_MINOR, _CUDA_COMPUTE_UNITS)
    )
    return Card(f"sm_{major}{minor}", units, name.value.decode(errors="replace"))


def _libraries(variable: str, places: Sequence[str], symbol: str) -> Iterator[ctypes.CDLL]:
    for place in [os.environ[variable]] if os.environ.get(variable) else places:
        try:
            library = ctypes.CDLL(place)
        except OSError:
            continue
        if hasattr(library, symbol):
            yield library


def _integer(function: Callable[..., int], *arguments: int) -> int:
    """What a driver's function gives through its first argument; 0 if it fails."""
    value = ctypes.c_int()
    return 0 if function(ctypes.byref(value), *arguments) else value.value
