"""The GPUs that a bundle can be built for."""

import re
from dataclasses import dataclass, replace
from typing import Literal


@dataclass(frozen=True)
class Generation:
    """What the schedules need to know of a compute unit, which NVIDIA calls a multiprocessor."""

    name: str
    vendor: Literal["AMD", "NVIDIA"]
    wave_size: int
    simds: int
    lanes: int  # fp32 multiply-adds in a cycle
    registers: int = 1024  # that a SIMD has for each lane of a wave
    most_waves: int = 16  # on a SIMD
    lds_bytes: int = 64 << 10
    group_lds_bytes: int = 64 << 10  # the most that one workgroup may declare
    pool: int = 1  # how many units share their SIMDs and their LDS
    dots: frozenset[int] = frozenset({2, 4})  # elements in a word, for each dot instruction
    matrix_rate: int = 0  # fp16 multiply-adds in a cycle on the matrix units that we use
    matrix_copies: int = 1  # how many lanes must hold each of their operands


@dataclass(frozen=True)
class Gpu:
    """The figures are those of the largest, or else the commonest, card with the chip."""

    name: str
    generation: Generation
    compute_units: int
    gigahertz: float
    gigabytes_per_second: int

    @property
    def vendor(self) -> str:
        return self.generation.vendor

    @property
    def wave_size(self) -> int:
        return self.generation.wave_size

    @property
    def lds_bytes(self) -> int:
        return self.generation.group_lds_bytes


_GCN = Generation("GCN5", "AMD", 64, simds=4, lanes=64, registers=256, most_waves=10)
_CDNA2 = replace(_GCN, name="CDNA2", registers=512, most_waves=8, matrix_rate=512)
_CDNA3 = replace(_CDNA2, name="CDNA3", matrix_rate=1024)
_RDNA2 = Generation("RDNA2", "AMD", 32, simds=2, lanes=64, pool=2)
_RDNA1 = replace(_RDNA2, name="RDNA1", most_waves=20)
_RDNA3 = replace(_RDNA2, name="RDNA3", matrix_rate=256, matrix_copies=2)
_RDNA3_5 = replace(_RDNA3, name="RDNA3.5")
_RDNA4 = replace(_RDNA2, name="RDNA4", registers=1536, matrix_rate=512)


def _nvidia(name: str, lanes: int, most_waves: int, lds_kib: int, matrix_rate: int) -> Generation:
    unit = Generation(name, "NVIDIA", 32, 4, lanes, 512, most_waves, lds_kib << 10, group_lds_bytes=48 << 10)
    return replace(unit, dots=frozenset({4}), matrix_rate=matrix_rate)


_ALL = (
    Gpu("gfx900", replace(_GCN, dots=frozenset()), 64, 1.55, 484),
    Gpu("gfx906", _GCN, 60, 1.75, 1024),
    Gpu("gfx90a", _CDNA2, 104, 1.7, 1638),
    Gpu("gfx942", _CDNA3, 304, 2.1, 5300),
    Gpu("gfx1010", replace(_RDNA1, dots=frozenset()), 40, 1.9, 448),
    Gpu("gfx1011", _RDNA1, 40, 1.6, 512),
    Gpu("gfx1012", _RDNA1, 22, 1.85, 224),
    Gpu("gfx1030", _RDNA2, 80, 2.25, 512),
    Gpu("gfx1031", _RDNA2, 40, 2.58, 384),
    Gpu("gfx1032", _RDNA2, 32, 2.59, 256),
    Gpu("gfx1033", _RDNA2, 8, 1.6, 88),
    Gpu("gfx1034", _RDNA2, 16, 2.8, 144),
    Gpu("gfx1035", _RDNA2, 12, 2.2, 77),
    Gpu("gfx1036", _RDNA2, 2, 2.2, 77),
    Gpu("gfx1100", replace(_RDNA3, registers=1536), 96, 2.5, 960),
    Gpu("gfx1101", replace(_RDNA3, registers=1536), 60, 2.43, 624),
    Gpu("gfx1102", _RDNA3, 32, 2.65, 288),
    Gpu("gfx1103", _RDNA3, 12, 2.7, 90),
    Gpu("gfx1150", _RDNA3_5, 16, 2.9, 120),
    Gpu("gfx1151", replace(_RDNA3_5, registers=1536), 40, 2.9, 256),
    Gpu("gfx1152", _RDNA3_5, 8, 3.0, 120),
    Gpu("gfx1153", _RDNA3_5, 4, 2.8, 120),
    Gpu("gfx1200", _RDNA4, 32, 3.1, 320),
    Gpu("gfx1201", _RDNA4, 64, 2.97, 640),
    Gpu("sm_70", _nvidia("Volta", 64, 16, 96, 0), 80, 1.53, 900),
    Gpu("sm_75", _nvidia("Turing", 64, 8, 64, 256), 40, 1.6, 320),
    Gpu("sm_80", _nvidia("Ampere", 64, 16, 164, 1024), 108, 1.41, 1555),
    Gpu("sm_86", _nvidia("Ampere", 128, 12, 100, 256), 82, 1.7, 936),
    Gpu("sm_87", _nvidia("Ampere", 128, 12, 164, 512), 16, 1.3, 205),
    Gpu("sm_89", _nvidia("Ada", 128, 12, 100, 256), 128, 2.52, 1008),
    Gpu("sm_90", _nvidia("Hopper", 128, 16, 228, 1024), 132, 1.98, 3350),
    Gpu("sm_100", _nvidia("Blackwell", 128, 16, 228, 1024), 148, 1.9, 8000),
    Gpu("sm_120", _nvidia("Blackwell", 128, 12, 100, 256), 170, 2.4, 1792),
)
GPUS = {gpu.name: gpu for gpu in _ALL}

_PRODUCTS_BY_CHIP = {
    "gfx900": "rxvega56 rxvega64 mi25",
    "gfx906": "vii mi50 mi60",
    "gfx90a": "mi210 mi250 mi250x",
    "gfx942": "mi300a mi300x mi325x",
    "gfx1010": "rx5600xt rx5700 rx5700xt",
    "gfx1011": "prov520",
    "gfx1012": "rx5500 rx5500xt",
    "gfx1030": "rx6800 rx6800xt rx6900xt rx6950xt prow6800",
    "gfx1031": "rx6700 rx6700xt rx6750xt rx6700m rx6800m",
    "gfx1032": "rx6600 rx6600xt rx6650xt rx6600m prow6600",
    "gfx1033": "steamdeck",
    "gfx1034": "rx6400 rx6500xt",
    "gfx1035": "660m 680m",
    "gfx1100": "rx7900gre rx7900xt rx7900xtx prow7800 prow7900",
    "gfx1101": "rx7700xt rx7800xt prow7700",
    "gfx1102": "rx7600 rx7600xt",
    "gfx1103": "740m 760m 780m",
    "gfx1150": "880m 890m",
    "gfx1151": "8050s 8060s",
    "gfx1152": "840m 860m",
    "gfx1200": "rx9060 rx9060xt",
    "gfx1201": "rx9070 rx9070gre rx9070xt",
    "sm_70": "v100 titanv",
    "sm_75": "t4 gtx1650 gtx1660 rtx2060 rtx2070 rtx2080 rtx2080ti",
    "sm_80": "a30 a100",
    "sm_86": "a10 a40 rtx3050 rtx3060 rtx3060ti rtx3070 rtx3070ti rtx3080 rtx3080ti rtx3090 rtx3090ti",
    "sm_87": "jetsonorin",
    "sm_89": "l4 l40 l40s rtx4060 rtx4060ti rtx4070 rtx4070ti rtx4080 rtx4090",
    "sm_90": "h100 h200 gh200",
    "sm_100": "b200 gb200",
    "sm_120": "rtx5060 rtx5060ti rtx5070 rtx5070ti rtx5080 rtx5090",
}
PRODUCTS = {product: chip for chip, products in _PRODUCTS_BY_CHIP.items() for product in products.split()}


def product_key(name: str) -> str:
    """A card's name as `PRODUCTS` has it: "rx6700xt" for "AMD Radeon RX 6700 XT"."""
    return re.sub(r"[\s_-]|amd|radeon|instinct|nvidia|geforce|tesla", "", name.lower())


def target_for(chip: str) -> str | None:
    """The best target for a card. PTX also runs on every later chip."""
    if not chip.startswith("sm_"):
        return chip if chip in GPUS else None
    earlier = [name for name in GPUS if name.startswith("sm_") and int(name[3:]) <= int(chip[3:])]
    return earlier[-1] if earlier else None
