"""What a worker is asked to measure, and what it answers. Both cross between machines."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aotc.errors import Error


class NoDevice(Error):
    """The worker cannot run this target at all."""


@dataclass(frozen=True)
class Device:
    emulate: bool = False
    threads: int | None = None
    number: int | None = None


@dataclass(frozen=True)
class Check:
    """Each output must agree with the first."""

    tolerance: float  # of the largest value
    rounds: bool  # integer outputs come from floats, so a few may differ by one


@dataclass(frozen=True)
class Method:
    device: Device
    seconds: float  # to spend on timing, about
    limit: float  # after which a kernel is taken to hang
    inputs: Mapping[str, NDArray[Any]]  # any others are made up
    check: Check | None = None


@dataclass(frozen=True)
class Request:
    """For the process that runs the bundles."""

    bundles: Sequence[Path]
    method: Method


@dataclass(frozen=True)
class Outcome:
    device: str
    problem: str = ""  # why there are no times
    # For each bundle, the seconds by round and step, and those of a whole run by round.
    steps: Sequence[NDArray[np.float64]] = ()
    totals: Sequence[NDArray[np.float64]] = ()
    wrong: Sequence[str] = ()  # for each output, how it fails the check, if it does
