"""Lays out all the programs' weights in one file."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from aotc.cache import digest
from aotc.progress import Progress
from aotc.targets.program import Program

ALIGNMENT = 64


class Extent(NamedTuple):
    offset: int
    bytes: int
    key: str  # a hash of the contents


@dataclass(frozen=True)
class Layout:
    extents: list[list[Extent]]  # by program
    bytes: int
    digest: str


def write_weights(path: Path, programs: Sequence[Program], progress: Progress) -> Layout:
    """Writes each distinct weight once, with only one in memory at a time."""
    stored: dict[bytes, Extent] = {}
    extents: list[list[Extent]] = []
    done, total = 0, sum(len(program.weights) for program in programs)
    # A large buffer, so that the system can keep the file in huge pages.
    with path.open("wb", buffering=4 << 20) as file:
        for program in programs:
            extents.append([])
            for make in program.weights:
                data = np.ascontiguousarray(make()).reshape(-1).view(np.uint8).data
                key = hashlib.sha256(data).digest()
                if key not in stored:
                    stored[key] = Extent(file.tell(), data.nbytes, key.hex())
                    file.write(data)
                    file.write(bytes(-data.nbytes % ALIGNMENT))
                extents[-1].append(stored[key])
                progress("Packing weights", done := done + 1, total)
        return Layout(extents, file.tell(), digest([*stored, repr(extents)]))
