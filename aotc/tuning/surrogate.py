"""Guesses which schedules are worth a trial, from the cost model's order and the trials so far.

A schedule is seen as its changes from the default. The logarithm of its time, over the default's, is a
Gaussian process in which each change has one effect that all kernels share and one that is the kernel's own.
So what one kernel's trials teach serves the next.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from aotc.ir.dtypes import Array
from aotc.tuning.plans import Description, Task

# Standard deviations, as parts of the default's time.
_SHARED, _OWN, _UNEXPLAINED = 0.04, 0.06, 0.03
_DOUBT_A_RANK = 0.015  # for each e-fold of the place in the cost model's order
_WORST = 0.4  # how much slower than that is of no interest, and would drown the rest
_OPTIMISM = 1.0
_MOST_REMEMBERED = 400  # trials of other kernels

Ratios = Mapping[int, Sequence[float]]  # by the schedule's number, its time over the default's in each trial


def propose(task: Task, ratios: Mapping[Task, Ratios], excluded: Collection[int], count: int) -> list[int]:
    """Untried schedules: at first the cost model's best, and then those that may well be the fastest."""
    untried = [number for number in range(1, len(task.schedules)) if number not in excluded]
    own = [(task, number) for number in ratios[task]]
    others = [(other, number) for other in ratios if other is not task for number in ratios[other]]
    seen = [*others[-_MOST_REMEMBERED:], *own]
    if not seen or len(untried) <= count:
        return untried[:count]

    points = [*seen, *((task, number) for number in untried)]
    features = _features([_changes(each.descriptions[n], each.descriptions[0]) for each, n in points])
    kernels = np.array([id(each) for each, _ in points])
    covariance = features @ features.T * (_SHARED**2 + _OWN**2 * (kernels[:, None] == kernels))
    covariance += np.eye(len(points)) * _UNEXPLAINED**2
    prior = _DOUBT_A_RANK * np.log1p([number for _, number in points])
    observed = np.minimum([np.mean(np.log(ratios[each][number])) for each, number in seen], _WORST)

    known = len(seen)
    weights = np.linalg.solve(covariance[:known, :known], covariance[:known, known:])
    mean = prior[known:] + (observed - prior[:known]) @ weights
    doubt = covariance[known:, known:] - covariance[known:, :known] @ weights
    picked: list[int] = []
    while len(picked) < count:
        hopes = mean - _OPTIMISM * np.sqrt(np.maximum(np.diag(doubt), 0))
        hopes[picked] = np.inf
        best = len(picked) if not own and len(picked) < count // 2 else int(np.argmin(hopes))
        picked.append(best)
        # A trial of it will settle the changes that it shares with others.
        doubt -= np.outer(doubt[best], doubt[best]) / doubt[best, best]
    return [untried[position] for position in picked]


def _changes(schedule: Description, default: Description) -> list[tuple[Any, ...]]:
    """Each changed field counts by its new value and, if it is a number, by its direction."""
    changes: list[tuple[Any, ...]] = []
    for name, value in schedule.items():
        if value != (usual := default.get(name)):
            changes.append((schedule["type"], name, "=", value))
            if isinstance(value, int | float) and isinstance(usual, int | float):
                changes.append((schedule["type"], name, ">", value > usual))
    return changes


def _features(rows: Sequence[Sequence[tuple[Any, ...]]]) -> Array:
    columns = {change: k for k, change in enumerate(dict.fromkeys(change for row in rows for change in row))}
    features = np.zeros((len(rows), len(columns)))
    for position, row in enumerate(rows):
        # Fields often change together, so many changes count for little more than a few.
        features[position, [columns[change] for change in row]] = max(len(row), 1) ** -0.35
    return features
