"""The AMD cards in this machine, as the kernel's driver lists them."""

from dataclasses import dataclass
from pathlib import Path

TOPOLOGY = Path("/sys/devices/virtual/kfd/kfd/topology")


@dataclass(frozen=True)
class Card:
    target: str
    compute_units: int


def installed_cards(topology: Path = TOPOLOGY) -> list[Card]:
    """In HIP's order. It needs no HIP library, and HSA_OVERRIDE_GFX_VERSION does not disguise them."""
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
