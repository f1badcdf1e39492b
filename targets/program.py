"""A model compiled for one target: all that a bundle needs to know of it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from aotc.targets.catalog import Target


@dataclass(frozen=True)
class Step:
    """One place where the host program calls or launches a kernel."""

    kernel: str  # its symbol
    kind: str  # the template that made it
    nodes: tuple[str, ...]  # the ONNX nodes in it
    flops: int  # at the example inputs' sizes, as are all the sizes here
    bytes_moved: int  # weights aside
    group: int = 0  # the launches of a fused group share this number, and each has the whole group's work
    reads: tuple[int, ...] = ()  # the groups whose outputs it uses
    inputs: tuple[str, ...] = ()  # and the model's inputs
    output: str = ""  # its type and shape
    # The arena's slot, if it has one, and the bytes of its output and then of each workspace.
    buffers: tuple[tuple[int | None, int], ...] = ()
    weights: tuple[int, ...] = ()  # their numbers
    gathers: bool = False  # from a table, so that it reads only a part of its weights


@dataclass(frozen=True)
class Program:
    target: Target
    # Includes "program.h", and defines `aotc_status AOTC_ENTRY(aotc_run *run)`. The packer defines that
    # macro, and compiles this for the baseline processor.
    host_source: str
    host_headers: Mapping[str, str]  # what else it includes, by file name
    kernel_sources: Mapping[str, str]  # by file name, for reading
    objects: tuple[Path, ...]  # CPU: the kernels, to be linked in. Their symbols are weak and hidden.
    code_object: Path | None  # GPU: the kernels, to be embedded
    gpu_kernels: tuple[str, ...]  # their symbols, as `aotc_launch` numbers them
    # Each makes its array when called, so that packed copies need not all be in memory at once.
    weights: tuple[Callable[[], NDArray[Any]], ...]
    blocks: int  # how many `aotc_reserve` is given
    faults: tuple[str, ...]
    steps: tuple[Step, ...]
