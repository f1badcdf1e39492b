"""A kernel, and a launch of it: what a target makes of a group."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

from aotc.ir import Tensor
from aotc.ir.dtypes import Array
from aotc.ir.symbolic import Dim


@dataclass(frozen=True)
class Weight:
    """An array that the bundle stores. Those with equal keys are one."""

    key: Hashable
    make: Callable[[], Array] = field(compare=False)


@dataclass(frozen=True, eq=False)
class Workspace:
    """Memory that the launches of one group share."""

    nbytes: Dim


@dataclass(frozen=True)
class Fault:
    """Passed as the code that a kernel stores to fail the run with this message."""

    message: str


@dataclass(frozen=True)
class FaultWord:
    """Passed as the address at which to store such a code."""


Argument = Tensor | Weight | Workspace | Fault | FaultWord | Dim


@dataclass(frozen=True)
class Kernel:
    symbol: str  # made from the source, so that equal kernels are one
    kind: str
    source: str


@dataclass(frozen=True)
class Launch:
    kernel: Kernel
    arguments: tuple[Argument, ...]
    when: Dim = 1  # of a group's launches, those whose condition holds run, in order
    groups: Dim = 1  # on a GPU, the number of workgroups
    threads: int = 1  # and the threads in each
    helpers: tuple[Kernel, ...] = ()  # functions that it calls, which other kernels share
