"""A model of how long a launch takes on RDNA2. It chooses schedules, and gives the profile its estimate.

The rates are the RX 6700 XT's. The clock and the memory's rate are published figures; the others are
assumptions that no card has confirmed.
"""

from dataclasses import dataclass

from aotc.targets.catalog import Gpu

CLOCK = 2.58e9
SIMDS = 2  # in a compute unit
LDS_BYTES_PER_CYCLE = 128  # of a compute unit
_CACHE_BYTES_PER_CYCLE = 24  # that the shared caches give each compute unit
_MEMORY_BYTES_PER_SECOND = 384e9
_MEMORY_LATENCY = 500  # cycles
_LAUNCH_SECONDS = 2.5e-6
_STALLS = 0.4  # cycles that a wave loses for each that it issues, unless another wave fills them
_UNHIDDEN = 0.1  # how much of the other resources' time fails to overlap with the scarcest one's
_WORTH_FILLING = 1 << 24  # multiply-adds; anything less is over in about the time of its launch
_REGISTERS, _REGISTER_GRANULE, _MOST_WAVES = 1024, 16, 16  # of a SIMD


@dataclass(frozen=True)
class Work:
    groups: int
    waves_per_group: int
    registers: int
    lds_bytes: int
    # Of one wave.
    issue_cycles: float
    lds_cycles: float
    cache_bytes: float
    round_trips: float  # how often it must wait for a load before it starts the next
    # Of the launch, with each byte counted once.
    memory_bytes: int


def waves_to_fill(gpu: Gpu) -> int:
    """Two for each SIMD, so that one runs while the other waits."""
    return 2 * SIMDS * gpu.compute_units


def threads_to_fill(gpu: Gpu) -> int:
    return waves_to_fill(gpu) * gpu.wave_size


def is_thin(gpu: Gpu, work: Work, multiply_adds: int) -> bool:
    """The model knows little of latency, so large work must also bring enough waves to hide it."""
    return work.groups * work.waves_per_group < waves_to_fill(gpu) and multiply_adds >= _WORTH_FILLING


def resident_groups(gpu: Gpu, waves_per_group: int, registers: int, lds_bytes: int) -> float:
    """How many workgroups a compute unit holds at once. Two units pool their SIMDs and their LDS."""
    granules = max(-(-registers // _REGISTER_GRANULE), 1)
    waves = 2 * SIMDS * min(_REGISTERS // (granules * _REGISTER_GRANULE), _MOST_WAVES)
    return max(min(waves // waves_per_group, 2 * gpu.lds_bytes // max(lds_bytes, 1)), 1) / 2


def seconds(gpu: Gpu, work: Work) -> float:
    """The time of the busiest compute unit's scarcest resource, or of memory."""
    groups = -(-work.groups // gpu.compute_units)
    resident = min(resident_groups(gpu, work.waves_per_group, work.registers, work.lds_bytes), groups)
    waves = groups * work.waves_per_group
    side_by_side = max(resident * work.waves_per_group / SIMDS, 1)
    cycles = (
        -(-waves // SIMDS) * work.issue_cycles * (1 + _STALLS / side_by_side),
        waves * work.lds_cycles,
        waves * work.cache_bytes / _CACHE_BYTES_PER_CYCLE,
        groups / resident * work.round_trips * _MEMORY_LATENCY,
        work.memory_bytes / _MEMORY_BYTES_PER_SECOND * CLOCK,
    )
    return _LAUNCH_SECONDS + (max(cycles) + _UNHIDDEN * (sum(cycles) - max(cycles))) / CLOCK
