"""Shares memory between buffers whose lifetimes do not overlap, whatever their sizes turn out to be."""

import bisect
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Lifetime:
    first: int  # the step that writes the buffer
    last: int  # the last step that reads it
    typical_bytes: int


def assign_slots(buffers: Sequence[Lifetime]) -> list[int]:
    """A slot for each buffer. The host sizes each for its largest buffer, and puts them end to end.

    Large buffers go first, so that small ones fill slots that are there anyway.
    """
    slots: list[list[tuple[int, int]]] = []
    assigned = [0] * len(buffers)
    for number in sorted(range(len(buffers)), key=lambda number: -buffers[number].typical_bytes):
        span = (buffers[number].first, buffers[number].last)
        assigned[number] = next((slot for slot, busy in enumerate(slots) if _is_free(busy, span)), len(slots))
        if assigned[number] == len(slots):
            slots.append([])
        bisect.insort(slots[assigned[number]], span)
    return assigned


def _is_free(busy: list[tuple[int, int]], span: tuple[int, int]) -> bool:
    after = bisect.bisect(busy, span)
    return (after == 0 or busy[after - 1][1] < span[0]) and (after == len(busy) or span[1] < busy[after][0])
