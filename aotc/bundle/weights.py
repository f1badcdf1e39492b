"""Lays out all the programs' weights in one file."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from aotc.cache import digest
from aotc.progress import Progress
from aotc.targets.program import Program

ALIGNMENT = 64
# Linux keeps a file in huge pages, and maps it so, where each is written in one call.
HUGE_PAGE = 2 << 20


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
    with path.open("wb", buffering=2 * HUGE_PAGE) as file:
        for program in programs:
            extents.append([])
            for make in program.weights:
                data = np.ascontiguousarray(make()).reshape(-1).view(np.uint8).data
                key = hashlib.sha256(data).digest()
                if key not in stored:
                    stored[key] = Extent(file.tell(), data.nbytes, key.hex())
                    _append(file, data)
                    _append(file, memoryview(bytes(-data.nbytes % ALIGNMENT)))
                extents[-1].append(stored[key])
                progress("Packing weights", done := done + 1, total)
        return Layout(extents, file.tell(), digest([*stored, repr(extents)]))


def _append(file: BinaryIO, data: memoryview) -> None:
    while data.nbytes >= (room := HUGE_PAGE - file.tell() % HUGE_PAGE):
        file.write(data[:room])
        file.flush()
        data = data[room:]
    file.write(data)
