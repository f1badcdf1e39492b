"""A model of how long a launch takes. It chooses schedules, and gives the profile its estimate.

The rates of each card (targets/gpus.py) are published figures. Those here are assumptions that no card has
confirmed.
"""

from dataclasses import dataclass

from aotc.targets.gpus import Gpu

LDS_BYTES_PER_CYCLE = 128  # of a compute unit
_CACHE_BYTES_PER_CYCLE = 24  # that the shared caches give each compute unit
_MEMORY_LATENCY = 500  # cycles
_LAUNCH_SECONDS = 2.5e-6
_STALLS = 0.4  # cycles that a wave loses for each that it issues, unless another wave fills them
_UNHIDDEN = 0.1  # how much of the other resources' time fails to overlap with the scarcest one's
_WORTH_FILLING = 1 << 24  # multiply-adds; anything less is over in about the time of its launch
_REGISTER_GRANULE = 16


@dataclass(frozen=True)
class Work:
    groups: int
    waves_per_group: int
    registers: int
    lds_bytes: int
    # Of one wave.
    issue_cycles: float  # on a SIMD that is as wide as the wave
    lds_cycles: float
    cache_bytes: float
    round_trips: float  # how often it must wait for a load before it starts the next
    # Of the launch, with each byte counted once.
    memory_bytes: int


def waves_to_fill(gpu: Gpu) -> int:
    """Twice the lanes, so that one wave runs while another waits."""
    return max(2 * gpu.generation.lanes // gpu.wave_size, gpu.generation.simds) * gpu.compute_units


def threads_to_fill(gpu: Gpu) -> int:
    return waves_to_fill(gpu) * gpu.wave_size


def is_thin(gpu: Gpu, work: Work, multiply_adds: int) -> bool:
    """The model knows little of latency, so large work must also bring enough waves to hide it."""
    return work.groups * work.waves_per_group < waves_to_fill(gpu) and multiply_adds >= _WORTH_FILLING


def resident_groups(gpu: Gpu, waves_per_group: int, registers: int, lds_bytes: int) -> float:
    """How many workgroups a compute unit holds at once."""
    unit, granules = gpu.generation, max(-(-registers // _REGISTER_GRANULE), 1)
    waves = unit.pool * unit.simds * min(unit.registers // (granules * _REGISTER_GRANULE), unit.most_waves)
    return max(min(waves // waves_per_group, unit.pool * unit.lds_bytes // max(lds_bytes, 1)), 1) / unit.pool


def seconds(gpu: Gpu, work: Work) -> float:
    """The time of the busiest compute unit's scarcest resource, or of memory."""
    unit, groups = gpu.generation, -(-work.groups // gpu.compute_units)
    resident = min(resident_groups(gpu, work.waves_per_group, work.registers, work.lds_bytes), groups)
    waves = groups * work.waves_per_group
    side_by_side = max(resident * work.waves_per_group / unit.simds, 1)
    issue_cycles = work.issue_cycles * unit.wave_size * unit.simds / unit.lanes
    cycles = (
        -(-waves // unit.simds) * issue_cycles * (1 + _STALLS / side_by_side),
        waves * work.lds_cycles,
        waves * work.cache_bytes / _CACHE_BYTES_PER_CYCLE,
        groups / resident * work.round_trips * _MEMORY_LATENCY,
        work.memory_bytes / gpu.gigabytes_per_second * gpu.gigahertz,
    )
    return _LAUNCH_SECONDS + (max(cycles) + _UNHIDDEN * (sum(cycles) - max(cycles))) / (gpu.gigahertz * 1e9)
