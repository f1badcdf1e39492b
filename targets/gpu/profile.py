"""Counts what a bundle's launches do under the emulator, and estimates how long a card would take."""

import ctypes
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Protocol

from aotc.errors import Error
from aotc.targets import catalog
from aotc.targets.gpu import machine
from aotc.targets.gpu.emulator import stand_in_library


@dataclass(frozen=True)
class Counts:
    """Sums over a launch's waves, in the order of `Counts` in emulator/counters.h."""

    alu_instructions: int
    lds_instructions: int
    memory_instructions: int
    scalar_instructions: int
    barriers: int
    issue_cycles: int
    lds_cycles: int
    lds_conflict_cycles: int
    bytes_loaded: int
    bytes_stored: int
    sector_bytes: int
    distinct_bytes: int
    matrix_instructions: int
    round_trips: int


@dataclass(frozen=True)
class LaunchProfile(Counts):
    kernel: str
    kind: str
    nodes: tuple[str, ...]
    workgroups: int
    waves: int
    vector_instructions: int  # the ALU, LDS and memory ones
    coalescing: float  # bytes asked for over `sector_bytes`, at most 1
    registers: int
    lds_bytes: int
    scratch_bytes: int
    occupancy: float  # the waves that a SIMD can hold
    compute_units_filled: int
    estimated_seconds: float  # by a model; no card was timed


class _Manifest(Protocol):
    @property
    def kernels(self) -> Mapping[str, Sequence[Mapping[str, Any]]]: ...


class EmulatedModel(Protocol):
    """What `aotc.load(path, emulate=True)` returns."""

    @property
    def target(self) -> str: ...

    @property
    def manifest(self) -> _Manifest: ...

    def run(self, output_names: None, input_feed: Mapping[str, Any]) -> object: ...


Observer = ctypes.CFUNCTYPE(
    None, ctypes.c_char_p, ctypes.c_uint64, *[ctypes.c_uint32] * 4, ctypes.POINTER(ctypes.c_uint64)
)


def profile(model: EmulatedModel, inputs: Mapping[str, Any]) -> list[LaunchProfile]:
    """Runs the model once, and gives an entry for each launch, in order."""
    gpu = catalog.resolve(model.target)[0]
    if not isinstance(gpu, catalog.Gpu):
        raise Error(f"{model.target} is no GPU, so the emulator has nothing to count")
    if gpu.vendor != "AMD":
        raise Error(
            f"the emulator cannot count for {gpu.name}, whose machine code NVIDIA's driver makes\n"
            "  Profile it on the card, without --emulate."
        )
    steps, reports = list(model.manifest.kernels[model.target]), list[tuple[Any, ...]]()

    def observe(symbol: bytes, *report: Any) -> None:
        reports.append((symbol.decode(), *report[:-1], Counts(*report[-1][: len(fields(Counts))])))

    emulator, observer = ctypes.CDLL(str(stand_in_library(gpu.name))), Observer(observe)
    emulator.aotc_emulator_observe(observer)
    try:
        model.run(None, inputs)
    finally:
        emulator.aotc_emulator_observe(None)

    launches = []
    for symbol, *report in reports:
        # Kernels are shared, so a launch is the next step that has its kernel; a loop comes round again.
        position = next(n for n, step in enumerate(steps) if step["kernel"] == symbol)
        launches.append(_describe(gpu, steps[position], *report))
        steps = steps[position + 1 :] + steps[: position + 1]
    return launches


def _describe(
    gpu: catalog.Gpu,
    step: Mapping[str, Any],
    groups: int,
    threads: int,
    registers: int,
    lds_bytes: int,
    scratch_bytes: int,
    counts: Counts,
) -> LaunchProfile:
    waves_per_group = -(-threads // gpu.wave_size)
    waves = groups * waves_per_group
    matrix_cycles = 16**3 * gpu.generation.lanes / gpu.wave_size / (gpu.generation.matrix_rate or 1)
    work = machine.Work(
        groups=groups,
        waves_per_group=waves_per_group,
        registers=registers,
        lds_bytes=lds_bytes,
        issue_cycles=(counts.issue_cycles + counts.matrix_instructions * matrix_cycles) / waves,
        lds_cycles=counts.lds_cycles / waves,
        cache_bytes=counts.sector_bytes / waves,
        round_trips=counts.round_trips / waves,
        memory_bytes=counts.distinct_bytes,
    )
    resident = machine.resident_groups(gpu, waves_per_group, registers, lds_bytes)
    return LaunchProfile(
        **vars(counts),
        kernel=step["kernel"],
        kind=step["kind"],
        nodes=tuple(step["nodes"]),
        workgroups=groups,
        waves=waves,
        vector_instructions=counts.alu_instructions + counts.lds_instructions + counts.memory_instructions,
        coalescing=min((counts.bytes_loaded + counts.bytes_stored) / max(counts.sector_bytes, 1), 1),
        registers=registers,
        lds_bytes=lds_bytes,
        scratch_bytes=scratch_bytes,
        occupancy=resident * waves_per_group / gpu.generation.simds,
        compute_units_filled=min(groups, gpu.compute_units),
        estimated_seconds=machine.seconds(gpu, work),
    )
