"""Times several runtimes fairly, in one process."""

import statistics
import time
from collections.abc import Callable, Mapping

ROUNDS = 5
_WARM_UP = 0.2  # of a turn
_LONGEST_WAIT = 2.0  # for other threads to go idle; some may be the application's, and never will


def side_by_side(runners: Mapping[str, Callable[[], object]], seconds: float) -> Mapping[str, float]:
    """Each runner's median time for a call, from about `seconds` of calls in all.

    They take turns, so that a change in the machine's speed reaches all alike. A turn starts once the last
    runner's threads have stopped spinning, and its first calls, which wake its own, are not counted.
    """
    turn = seconds / (ROUNDS * len(runners))
    samples: dict[str, list[float]] = {name: [] for name in runners}
    for _ in range(ROUNDS):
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


def _time_calls(run: Callable[[], object], seconds: float) -> list[float]:
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while not times or time.perf_counter() < deadline:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return times
