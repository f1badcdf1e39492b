"""The search: which kernel gets the next trial, and what each trial found."""

import math
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass

import numpy as np

from aotc.ir import primitives as prim
from aotc.ir import symbolic as sym
from aotc.ir.dtypes import Array
from aotc.targets.steps import flops
from aotc.tuning import surrogate
from aotc.tuning.jobs import Device, Method, Outcome
from aotc.tuning.measuring import Job, measure, release
from aotc.tuning.naming import fingerprint
from aotc.tuning.plans import Plan, Task
from aotc.tuning.records import EMULATOR, Record, Records
from aotc.tuning.trials import CACHE_BYTES, check_for, write_trial
from aotc.tuning.workers import Workers, outcome_of

LEAST_GAIN = 0.02  # any less is not told from noise
_BATCH = 6  # new schedules in a trial
_TIMING_SECONDS = 0.15
_BALLAST_BYTES = (1 << 18, CACHE_BYTES)  # the least is there to wake the threads
_HANG_SECONDS, _HANG_FACTOR = 10, 300  # a trial's limit: these seconds, and so many of the default's runs
_GRACE_SECONDS = 30  # past the deadline, after which the workers are taken to be gone
_EMULATED_FLOPS = 5e7  # a second, at the worst
_LUCK = 0.02  # how far one trial may flatter a schedule
_MOST_FAILURES = 4  # of a kernel that has had no success


@dataclass(frozen=True)
class _Batch:
    task: Task
    numbers: Sequence[int]  # of the schedules. The default runs before them.


class Search:
    """`shares` has the seconds that the model spends in each task, and `device` names where."""

    def __init__(self, plan: Plan, shares: dict[Task, float], records: Records, device: str) -> None:
        self.shares, self.trials = shares, 0
        self.ratios: dict[Task, dict[int, list[float]]] = {task: {} for task in shares}
        self._plan, self._records, self._device = plan, records, device
        self._refused: dict[Task, set[int]] = {task: set() for task in shares}
        self._started: dict[Task, set[int]] = {task: set() for task in shares}
        self._suspects: deque[_Batch] = deque()
        self._batches = Counter[Task]()
        for task in shares:
            self._learn(task, (record for record in records.of(task.key) if record.device == device))
            self._batches[task] = len(self._started[task]) // _BATCH
        constants = {
            node for group in plan.groups for node in group.nodes if isinstance(node.op, prim.Constant)
        }
        self._ballast = int(np.clip(sum(sym.estimate(x.nbytes) for x in constants), *_BALLAST_BYTES))

    @property
    def is_exhaustive(self) -> bool:
        return all(len(self.ratios[t].keys() | self._refused[t]) == len(t.schedules) - 1 for t in self.shares)

    @property
    def failures(self) -> int:
        return sum(map(len, self._refused.values()))

    def ratio(self, task: Task, number: int) -> float:
        return float(np.exp(np.mean(np.log(self.ratios[task][number])))) if number else 1.0

    def leaders(self, task: Task) -> list[int]:
        """The schedules that beat the default, the surest first."""
        tried = {n: len(ratios) for n, ratios in self.ratios[task].items() if n not in self._refused[task]}
        better = [number for number in tried if self.ratio(task, number) < 1 - LEAST_GAIN]
        return sorted(better, key=lambda number: self.ratio(task, number) + _LUCK / math.sqrt(tried[number]))

    def seconds_saved(self) -> float:
        return sum(self.shares[t] * (1 - self.ratio(t, n)) for t in self.shares for n in self.leaders(t)[:1])

    def run(self, workers: Workers, device: Device, deadline: float, report: Callable[[], None]) -> None:
        """Until the deadline, or until all has been tried. Each trial is on record as soon as it ends."""
        running: dict[Future[Outcome], tuple[_Batch, Sequence[slice], float]] = {}
        usual = 0.0  # how long a trial takes
        while True:
            report()
            while time.monotonic() + usual < deadline and len(running) < workers.width():
                if not (batch := self._next_batch()):
                    break
                start, (job, spans) = time.monotonic(), self._job(batch, device)
                running[workers.executor.submit(measure, job)] = batch, spans, start
            patience = deadline + _GRACE_SECONDS + usual - time.monotonic()
            if not running or patience < 0:
                break
            for future in wait(running, min(patience, 1), FIRST_COMPLETED).done:
                batch, spans, start = running.pop(future)
                usual += (time.monotonic() - start - usual) / 2
                if outcome := outcome_of(future):
                    self._absorb(batch, spans, outcome)
        for future in running:
            future.cancel()

    def _next_batch(self) -> _Batch | None:
        """Each kernel gets trials in proportion to its share of the model's time."""
        if self._suspects:
            return self._suspects.popleft()
        open_tasks = [
            task
            for task, started in self._started.items()
            if len(started) < len(task.schedules) - 1
            and (self.ratios[task] or len(self._refused[task]) < _MOST_FAILURES)
        ]
        if not open_tasks:
            return None
        task = max(open_tasks, key=lambda task: self.shares[task] / (1 + self._batches[task]))
        fresh = surrogate.propose(task, self.ratios, self._started[task], _BATCH)
        self._started[task].update(fresh)
        self._batches[task] += 1
        # The leader is compiled already, so a second opinion of it is cheap. The emulator has only one.
        return _Batch(task, [*fresh, *self.leaders(task)[: 0 if self._device == EMULATOR else 1]])

    def _job(self, batch: _Batch, device: Device) -> tuple[Job, Sequence[slice]]:
        task, group = batch.task, batch.task.groups[0]
        schedules = [None, *(task.schedules[number] for number in batch.numbers)]
        trial = write_trial(self._plan, group, schedules, 0 if device.emulate else self._ballast)
        each = self.shares[task] / len(task.groups) * _HANG_FACTOR
        if device.emulate:
            each = sym.estimate(flops(group) + group.output.size * group.element_cost) / _EMULATED_FLOPS
        method = Method(device, _TIMING_SECONDS, _HANG_SECONDS + each * len(schedules), {}, check_for(group))
        return Job(self._plan.backend, trial.signature, [trial.sources], method, release()), trial.spans

    def _absorb(self, batch: _Batch, spans: Sequence[slice], outcome: Outcome) -> None:
        task, device = batch.task, outcome.device or self._device
        if (outcome.problem or any(outcome.wrong)) and len(batch.numbers) > 1:
            # Any of them may be the cause, and may have written over the others.
            self._suspects.extend(_Batch(task, [number]) for number in batch.numbers)
            return
        records, default = [], fingerprint(task.descriptions[0])
        for position, number in enumerate(batch.numbers, 1):
            subject = task.key, device, task.descriptions[number], default
            if outcome.problem:
                records.append(Record("failed", *subject, problem=outcome.problem[:200]))
            elif outcome.wrong[position]:
                records.append(Record("wrong", *subject, problem=outcome.wrong[position]))
            else:
                usual, own = (outcome.steps[0][:, spans[k]].sum(1) for k in (0, position))
                records.append(Record("measured", *subject, *paired(own, usual)))
                if device == EMULATOR:
                    self.shares[task] = float(usual[0]) * len(task.groups)
        self._records.add(records)
        self._learn(task, records)
        self.trials += len(records)

    def _learn(self, task: Task, records: Iterable[Record]) -> None:
        default = fingerprint(task.descriptions[0])
        for record in records:
            number = task.number_of(record.schedule)
            if not number or record.default != default or record.result == "chosen":
                continue
            self._started[task].add(number)
            if record.result == "measured" and record.seconds and record.default_seconds:
                self.ratios[task].setdefault(number, []).append(record.seconds / record.default_seconds)
            else:
                self._refused[task].add(number)


def paired(own: Array, usual: Array) -> tuple[float, float]:
    """A schedule's seconds and the default's, from rounds in which they ran side by side."""
    own, usual = np.maximum(own, 1e-9), np.maximum(usual, 1e-9)
    typical = float(np.median(usual))
    return float(f"{typical * np.median(own / usual):.4g}"), float(f"{typical:.4g}")
