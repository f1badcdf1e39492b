"""Times the whole model: to see where its time goes, and to hold the search's winners to their promise."""

from collections.abc import Mapping, Sequence
from concurrent.futures import wait
from dataclasses import dataclass

import numpy as np

from aotc.errors import Error
from aotc.ir.dtypes import Array
from aotc.passes.groups import Group
from aotc.signature import Signature
from aotc.targets.backend import write_sources
from aotc.tuning.jobs import Device, Method
from aotc.tuning.measuring import Job, measure, release
from aotc.tuning.plans import Plan, Task
from aotc.tuning.search import LEAST_GAIN, paired
from aotc.tuning.workers import Workers, outcome_of

Picks = Mapping[Task, int]  # the number of a schedule for some tasks
_LIMIT_SECONDS = 600


class RunFailed(Error):
    """The model, as a whole, gave no times."""


@dataclass(frozen=True)
class Times:
    """Seconds in each round."""

    tasks: Mapping[Task, Array]
    total: Array


@dataclass(frozen=True)
class WholeModel:
    plan: Plan
    signature: Signature
    inputs: Mapping[str, Array]
    workers: Workers
    device: Device

    def time(
        self, variants: Sequence[Picks], seconds: float, limit: float = _LIMIT_SECONDS
    ) -> tuple[str, list[Times]]:
        """The device's name, and the variants' times, side by side."""
        plan, sources, spans = self.plan, [], []
        for picks in variants:
            schedules = plan.schedules({task.key: task.descriptions[n] for task, n in picks.items()})
            launches = {group: plan.launches(group, schedules.get(group)) for group in plan.groups}
            sources.append(write_sources(plan.graph, plan.steps, launches, plan.backend))
            ends = np.cumsum([len(own) for own in launches.values()])
            spans.append(
                {g: range(end - len(launches[g]), end) for g, end in zip(launches, ends, strict=True)}
            )
        job = Job(
            plan.backend, self.signature, sources, Method(self.device, seconds, limit, self.inputs), release()
        )
        future = self.workers.executor.submit(measure, job)
        if not wait([future], 2 * limit).done or not (outcome := outcome_of(future)):
            future.cancel()
            raise RunFailed("no worker finished it")
        if outcome.problem:
            raise RunFailed(outcome.problem)
        results = zip(spans, outcome.steps, outcome.totals, strict=True)
        return outcome.device, [Times(self._by_task(own, steps), total) for own, steps, total in results]

    def _by_task(self, spans: Mapping[Group, range], steps: Array) -> dict[Task, Array]:
        return {task: steps[:, [k for g in task.groups for k in spans[g]]].sum(1) for task in self.plan.tasks}


def play_off(usual: Times, variants: Sequence[Picks], times: Sequence[Times]) -> dict[Task, int]:
    """For each task, the pick that was fastest inside the model, if it beat the default."""
    best: dict[Task, tuple[float, int]] = {}
    for picks, own in zip(variants, times, strict=True):
        for task, number in picks.items():
            seconds, default = paired(own.tasks[task], usual.tasks[task])
            if seconds / default < best.get(task, (1 - LEAST_GAIN,))[0]:
                best[task] = seconds / default, number
    return {task: number for task, (_, number) in best.items()}


def confirm(usual: Times, picks: Picks, own: Times) -> tuple[dict[Task, int], float]:
    """The picks that hold, and the model's time with them over its time without.

    None holds if the model is no faster: a kernel may gain at the cost of those around it.
    """
    kept = play_off(usual, [picks], [own])
    dropped = sum((own.tasks[task] - usual.tasks[task] for task in picks if task not in kept), np.zeros(1))
    seconds, default = paired(own.total - dropped, usual.total)
    return (kept, seconds / default) if kept and seconds < default else ({}, 1.0)
