"""Tunes a build from start to end: profile, search, confirm, record."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real

import numpy as np

from aotc.errors import Error
from aotc.ir import symbolic as sym
from aotc.ir.dtypes import Array
from aotc.progress import Progress
from aotc.signature import Signature
from aotc.targets.catalog import Gpu, Target
from aotc.targets.gpu.emulator import stand_in_library
from aotc.targets.steps import flops, tensor_bytes
from aotc.tuning.jobs import Device, NoDevice
from aotc.tuning.naming import fingerprint
from aotc.tuning.plans import Plan, Task
from aotc.tuning.records import EMULATOR, Record, Records, log
from aotc.tuning.search import Search, paired
from aotc.tuning.whole_model import Picks, RunFailed, WholeModel, confirm, play_off
from aotc.tuning.workers import open_workers

_CONFIRMING_SHARE = 0.05  # of the budget, for timing in each of the model's runs after the search
_PLAY_OFF_SHARE = 0.3  # the most that all of those may take, if there is to be a play-off
_LEAST_SEARCH_SHARE = 0.25  # however long the model takes to link, or no search would ever advance
_GPU_FLOPS, _GPU_BYTES, _GPU_LAUNCH = 1e13, 3e11, 3e-6  # only to rank kernels that are not yet emulated


@dataclass(frozen=True)
class Options:
    seconds: float | None
    scheduler: str | None
    device: Device

    def check(self, targets: Sequence[Target]) -> None:
        if self.seconds is None:
            if self.scheduler is not None or self.device != Device():
                options = "--scheduler, --emulate, --threads and --device"
                raise Error(f"{options} say where to tune\n  Add --tune SECONDS.")
        elif not isinstance(self.seconds, Real) or not 0 < self.seconds < math.inf:
            raise Error(f"the time to tune for is {self.seconds!r}\n  Give a number of seconds above 0.")
        elif self.device.emulate and not any(isinstance(target, Gpu) for target in targets):
            raise Error("only a GPU can be emulated\n  Add a target such as gfx1031.")


def tune(
    plans: Sequence[Plan],
    signature: Signature,
    inputs: Mapping[str, Array],
    records: Records,
    options: Options,
    progress: Progress,
) -> None:
    """Adds to the records. The targets share the time, and one whose device is missing passes on its part."""
    assert options.seconds is not None
    records.add([])  # fails now if it ever will
    left, missing = float(options.seconds), []
    with open_workers(options.scheduler) as workers:
        for position, plan in enumerate(plans):
            target = plan.backend.target
            if not plan.tasks:
                log.info(f"{target.name}: no kernel of this model has a choice of schedules")
                continue
            device = replace(options.device, emulate=options.device.emulate and isinstance(target, Gpu))
            if not device.emulate:  # any build compiles these, so the budget does not pay for them
                plan.program({}, progress)
            elif options.scheduler is None:
                stand_in_library()
            start, model = time.monotonic(), WholeModel(plan, signature, inputs, workers, device)
            try:
                _Session(model, records, left / (len(plans) - position), progress).run()
            except NoDevice as problem:
                missing.append(f"{target.name} cannot be tuned here: {problem}")
            left -= time.monotonic() - start
    if len(missing) == len(plans):
        remedy = "  Tune on another machine with --scheduler, or estimate an AMD card's times with --emulate."
        raise Error("\n".join([*missing, remedy]))
    for note in missing:
        log.warning(note)


class _Session:
    """One target's part."""

    def __init__(self, model: WholeModel, records: Records, seconds: float, progress: Progress) -> None:
        self._model, self._records, self._seconds, self._progress = model, records, max(seconds, 0), progress
        self._name, self._start = model.plan.backend.target.name, time.monotonic()

    def run(self) -> None:
        (self._estimate if self._model.device.emulate else self._measure)()

    def _report(self, stage: str) -> None:
        total = math.ceil(self._seconds)
        self._progress(f"Tuning for {self._name}: {stage}", min(int(self._elapsed), total), total)

    @property
    def _elapsed(self) -> float:
        return time.monotonic() - self._start

    def _search(self, shares: dict[Task, float], rest: float, device: str, seconds: float) -> Search:
        """`rest` is the model's time outside the tasks."""
        search = Search(self._model.plan, shares, self._records, device)

        def report() -> None:
            gain = search.seconds_saved() / (sum(shares.values()) + rest)
            self._report(f"{search.trials} trials, {gain:.1%} less time so far")

        search.run(self._model.workers, self._model.device, self._start + seconds, report)
        return search

    def _measure(self) -> None:
        self._report("profiling")
        try:
            device, [usual] = self._model.time([{}], min(self._seconds / 100, 0.3))
        except RunFailed as problem:
            remedy = (
                "" if self._model.inputs else "\n  If made-up inputs do not suit it, give --inputs FILE.npz."
            )
            raise Error(f"the model cannot be timed on {self._name}: {problem}{remedy}") from None
        shares = {task: share for task, times in usual.tasks.items() if (share := float(np.median(times)))}
        rest = max(float(np.median(usual.total)) - sum(shares.values()), 1e-9)
        # Each variant of the model will cost about what this one did.
        each, timing = self._elapsed, self._seconds * _CONFIRMING_SHARE
        has_play_off = 5 * each + 2 * timing < _PLAY_OFF_SHARE * self._seconds
        reserve = 4 * each + 2 * timing if has_play_off else 2 * each + timing
        end = max(self._seconds - reserve, self._elapsed + self._seconds * _LEAST_SEARCH_SHARE)
        search = self._search(shares, rest, device, end)

        self._report("checking the winners in the whole model")
        finalists = {task: self._finalists(search, task) for task in shares}
        first, second = ({t: ns[place] for t, ns in finalists.items() if ns[place:]} for place in (0, 1))
        picks, ratio, limit = first, 1.0, 30 + 20 * each + 2 * timing
        try:
            if has_play_off and second:
                _, [usual, *times] = self._model.time([{}, first, second], timing, limit)
                picks = play_off(usual, [first, second], times)
            if picks:
                _, [usual, own] = self._model.time([{}, picks], timing, limit)
                picks, ratio = confirm(usual, picks, own)
        except RunFailed as problem:
            log.warning(f"{self._name}: the winners are not used, as the model failed with them: {problem}")
            return
        times_of = {task: paired(own.tasks[task], usual.tasks[task]) for task in picks}
        self._record(first, picks, device, times_of)
        before = float(np.median(usual.total)) * 1e3
        result = f"{before:.3g} ms before, {before * ratio:.3g} ms after ({1 - ratio:.1%} less)"
        self._summarize(search, picks, device, result)

    def _finalists(self, search: Search, task: Task) -> list[int]:
        """An earlier search's choice keeps its place until it is beaten inside the model."""
        verdict, leaders = self._records.verdict(task.key), search.leaders(task)
        holder = task.number_of(verdict.schedule) if verdict and verdict.device != EMULATOR else None
        return list(dict.fromkeys([*leaders[:1], *filter(None, [holder]), *leaders[1:]]))

    def _estimate(self) -> None:
        """The emulator's estimates repeat exactly and add up, so the whole model would say no more."""
        guesses = {
            group: _GPU_LAUNCH
            + sym.estimate(flops(group)) / _GPU_FLOPS
            + sym.estimate(tensor_bytes(group)) / _GPU_BYTES
            for group in self._model.plan.groups
        }
        shares = {task: sum(guesses.pop(group) for group in task.groups) for task in self._model.plan.tasks}
        search = self._search(shares, sum(guesses.values()), EMULATOR, self._seconds)
        picks = {task: number for task in shares for number in search.leaders(task)[:1]}
        times = {task: (shares[task] * search.ratio(task, n), shares[task]) for task, n in picks.items()}
        self._record(picks, picks, EMULATOR, times)
        before = sum(share for task, share in shares.items() if search.ratios[task])
        gain = search.seconds_saved() / (before or 1)
        self._summarize(
            search, picks, "the emulator", f"the kernels tried take {gain:.1%} less, by its estimate"
        )

    def _record(
        self, tasks: Picks, picks: Picks, device: str, times: Mapping[Task, tuple[float, float]]
    ) -> None:
        self._records.add(
            Record(
                "chosen",
                task.key,
                device,
                task.descriptions[picks[task]] if task in picks else None,
                fingerprint(task.descriptions[0]),
                times[task][0] / len(task.groups) if task in picks else None,
                times[task][1] / len(task.groups) if task in picks else None,
            )
            for task in tasks
        )

    def _summarize(self, search: Search, picks: Picks, device: str, result: str) -> None:
        extent = ", and every schedule is tried" if search.is_exhaustive else ""
        log.info(
            f"{self._name}: {search.trials} trials in {self._elapsed:.0f} s on {device}{extent}\n"
            f"  {len(picks)} of {len(search.shares)} kernels beat their defaults: {result}"
        )
        if search.failures:
            log.warning(
                f"{self._name}: {search.failures} schedules failed or were wrong; see {self._records.path}"
            )
