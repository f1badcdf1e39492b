"""Times several runtimes fairly, in one process."""

import hashlib
import statistics
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor

ROUNDS = 5
_WARM_UP = 0.2  # of a turn
_LONGEST_WAIT = 2.0  # for other threads to go idle; some may be the application's, and never will


def side_by_side(
    runners: Mapping[str, Callable[[], object]], seconds: float, rounds: int = ROUNDS
) -> Mapping[str, float]:
    """Each runner's median time for a call, from about `seconds` of calls in all.

    They take turns, so that a change in the machine's speed reaches all alike. A turn starts once the last
    runner's threads have stopped spinning, and its first calls, which wake its own, are not counted.
    """
    turn = seconds / (rounds * len(runners))
    samples: dict[str, list[float]] = {name: [] for name in runners}
    for _ in range(rounds):
        for name, run in runners.items():
            wait_for_idle_threads()
            _time_calls(run, turn * _WARM_UP)
            samples[name] += _time_calls(run, turn * (1 - _WARM_UP))
    return {name: statistics.median(times) for name, times in samples.items()}


def wait_for_idle_threads() -> None:
    """Returns once this process has used next to no processor time for a moment."""
    moment = 0.012  # longer than the tick at which systems account for running threads
    deadline = time.perf_counter() + _LONGEST_WAIT
    while time.perf_counter() < deadline:
        before = time.process_time()
        time.sleep(moment)
        if time.process_time() - before < moment / 20:
            return


def is_busy(threads: int) -> bool:
    """Whether other programs keep this one from running that many threads at once."""
    moment, block = 0.05, bytes(1 << 20)

    def share_of_a_core(_: int) -> float:
        start, used = time.perf_counter(), time.thread_time()
        while (elapsed := time.perf_counter() - start) < moment:
            hashlib.sha256(block)  # releases the GIL
        return (time.thread_time() - used) / elapsed

    wait_for_idle_threads()
    with ThreadPoolExecutor(threads) as pool:
        # Twice, since new threads may start on one core.
        return all(min(pool.map(share_of_a_core, range(threads))) < 0.8 for _ in range(2))


def _time_calls(run: Callable[[], object], seconds: float) -> list[float]:
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while not times or time.perf_counter() < deadline:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return times
