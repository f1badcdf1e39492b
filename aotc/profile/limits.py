"""Measures how fast this machine can multiply and read, with loops that do nothing else."""

import ctypes
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from aotc.errors import Error
from aotc.targets import catalog
from aotc.targets.toolchain import run_cached

_TRIALS = 6
_TRIAL_SECONDS = 0.005
_MEMORY = 512 << 20  # more than any one core's caches hold
_FOOTPRINTS = tuple(_MEMORY >> shift for shift in range(0, 15, 2))
_STREAMS = (1, 4)  # which is faster depends on the level
_PAGE = 4096


@dataclass(frozen=True)
class Limits:
    flops_per_second: float  # of fp32 multiply-adds, which count as two
    bandwidths: Mapping[int, float]  # bytes read per second, by how many are read over and over

    @property
    def memory_bytes_per_second(self) -> float:
        return self.bandwidths[max(self.bandwidths)]

    def bandwidth(self, footprint: int) -> float:
        """Of the fastest level of cache or memory that holds this many bytes."""
        nearest = min(self.bandwidths, key=lambda size: max(size, footprint) / max(min(size, footprint), 1))
        return max(rate for size, rate in self.bandwidths.items() if size >= nearest)

    def floor(self, flops: float, bytes_read: int = 0) -> float:
        """The least seconds for these operations, and for reading this many bytes in every run."""
        return max(flops / self.flops_per_second, bytes_read / self.bandwidth(bytes_read))


@cache
def measure(target: str = "cpu", threads: int = 1) -> Limits:
    """With the instructions of a CPU target that this machine has. It takes about a second."""
    [cpu] = catalog.resolve(target)
    if not (isinstance(cpu, catalog.Cpu) and catalog.runs_here(cpu)):
        raise Error(f"this machine's processor is no {target}, so that target's limits cannot be measured")
    sums = cpu.vector_registers * 3 // 4
    probes = _probes(cpu, sums)
    memory = np.ones((_MEMORY + _PAGE) // 4, np.float32)
    start = memory.ctypes.data + -memory.ctypes.data % _PAGE

    def read_rate(footprint: int, streams: int) -> float:
        share = max(footprint // threads // _PAGE, 1) * _PAGE

        def read(thread: int, rounds: int) -> None:
            probes.read_streams(start + thread * share, rounds, share, streams)

        return share * _rounds_per_second(read, threads)

    def multiply(thread: int, rounds: int) -> None:
        probes.multiply_add(start + thread * _PAGE, rounds)

    bandwidths = {size: max(read_rate(size, streams) for streams in _STREAMS) for size in _FOOTPRINTS}
    peak = max(_rounds_per_second(multiply, threads) for _ in range(_TRIALS))  # clocks wander
    return Limits(2 * sums * (cpu.vector_bytes // 4) * peak, bandwidths)


def _probes(cpu: catalog.Cpu, sums: int) -> ctypes.CDLL:
    flags = [*cpu.flags, "-O2", "-ffp-contract=on", f"-DVECTOR_BYTES={cpu.vector_bytes}", f"-DSUMS={sums}"]
    source = Path(__file__).with_name("probes.c")
    code = run_cached("probes.o", ["clang", *flags, "-c", source.name], {source.name: source.read_bytes()})
    link = ["cc", "-target", cpu.triple, "-Os", "-shared", "-nostdlib", "-rtlib=none", code.name]
    probes = ctypes.CDLL(str(run_cached("probes.so", link, {code.name: code.read_bytes()})))
    probes.multiply_add.argtypes = (ctypes.c_void_p, ctypes.c_int64)
    probes.read_streams.argtypes = (ctypes.c_void_p, *[ctypes.c_int64] * 3)
    return probes


def _rounds_per_second(work: Callable[[int, int], None], threads: int) -> float:
    """The best rate of all the threads together. `work` takes a thread's number and its rounds."""
    together = threading.Barrier(threads)

    def span(thread: int, rounds: int) -> tuple[float, float]:
        together.wait()
        start = time.perf_counter()
        work(thread, rounds)
        return start, time.perf_counter()

    with ThreadPoolExecutor(threads) as pool:

        def trial(rounds: int) -> float:
            starts, ends = zip(*pool.map(span, range(threads), [rounds] * threads), strict=True)
            return float(max(ends) - min(starts))

        rounds = 1
        while (seconds := min(trial(rounds), trial(rounds))) < _TRIAL_SECONDS / 4:
            rounds *= 4
        rounds = max(round(rounds * _TRIAL_SECONDS / seconds), 1)
        return threads * rounds / min(trial(rounds) for _ in range(_TRIALS))
