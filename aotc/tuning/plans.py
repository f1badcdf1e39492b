"""A model planned for one target, with each group's schedule still open."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from aotc.ir import Graph
from aotc.ir import symbolic as sym
from aotc.passes.groups import Group
from aotc.progress import Progress
from aotc.targets.backend import Backend, build_planned, groups_in
from aotc.targets.kernel import Launch
from aotc.targets.program import Program
from aotc.tuning.naming import described, fingerprint, key_of
from aotc.tuning.records import EMULATOR, Key, Records, log

Description = dict[str, Any]
Choices = Mapping[Key, Description | None]


@dataclass(frozen=True, eq=False)
class Task:
    """Groups that have one structure, and so are tuned as one."""

    key: Key
    groups: Sequence[Group]
    schedules: Sequence[Any]  # of the first group; the default leads

    @cached_property
    def descriptions(self) -> list[Description]:
        return list(map(described, self.schedules))

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {fingerprint(description): number for number, description in enumerate(self.descriptions)}

    def number_of(self, description: Description | None) -> int | None:
        return self._numbers.get(fingerprint(description))


class Plan:
    def __init__(self, backend: Backend, graph: Graph) -> None:
        self.backend = backend
        self.graph, self.steps = backend.plan(graph)
        self.groups = list(groups_in(self.steps))
        self._lowered: dict[tuple[Group, Any], list[Launch]] = {}

    @cached_property
    def keys(self) -> dict[Group, Key]:
        anchored = [group for group in self.groups if group.anchors and sym.estimate(group.output.size) > 0]
        return {group: key_of(group, self.backend.target) for group in anchored}

    @cached_property
    def tasks(self) -> list[Task]:
        alike: dict[Key, list[Group]] = {}
        for group, key in self.keys.items():
            alike.setdefault(key, []).append(group)
        tasks = [Task(key, groups, self.backend.schedules(groups[0])) for key, groups in alike.items()]
        return [task for task in tasks if len(task.schedules) > 1]

    def launches(self, group: Group, schedule: Any = None) -> list[Launch]:
        if 0 in group.output.shape:
            return []
        if (group, schedule) not in self._lowered:
            self._lowered[group, schedule] = self.backend.lower(group, schedule)
        return self._lowered[group, schedule]

    def program(self, schedules: Mapping[Group, Any], progress: Progress) -> Program:
        def lower(group: Group) -> list[Launch]:
            return self.launches(group, schedules.get(group))

        return build_planned(self.graph, self.steps, lower, self.backend, progress)

    def schedules(self, choices: Choices) -> dict[Group, Any]:
        """A group takes only a schedule that it has now: these depend on the release, and on its weights."""
        found = {}
        for group, key in self.keys.items() if choices else ():
            if wanted := choices.get(key):
                matches = (each for each in self.backend.schedules(group) if described(each) == wanted)
                if (schedule := next(matches, None)) is not None:
                    found[group] = schedule
        return found

    def recorded_schedules(self, records: Records) -> dict[Group, Any]:
        verdicts = {key: v for key in (self.keys.values() if records else ()) if (v := records.verdict(key))}
        found = self.schedules({key: verdict.schedule for key, verdict in verdicts.items()})
        used, name = {self.keys[group] for group in found}, self.backend.target.name
        if used:
            estimated = sum(verdicts[key].device == EMULATOR for key in used)
            label = f" ({estimated} by the emulator's estimate)" if estimated else ""
            log.info(f"{name}: {len(used)} kernels take tuned schedules{label} from {records.path}")
        if stale := sum(bool(verdict.schedule) for key, verdict in verdicts.items() if key not in used):
            log.warning(f"{name}: {stale} records name schedules that these kernels lack; tune them again")
        return found
