"""The choice of trials, on made-up times."""

import itertools
from dataclasses import dataclass

import numpy as np

from aotc.tuning.plans import Task
from aotc.tuning.surrogate import propose


@dataclass(frozen=True)
class Schedule:
    a: int
    b: int
    c: int


SCHEDULES = [Schedule(*values) for values in itertools.product(range(6), repeat=3)]
BEST = SCHEDULES.index(Schedule(5, 2, 4))


def ratio(s):
    return np.exp(0.02 * (abs(s.a - 5) - 5) + 0.04 * (abs(s.b - 2) - 2) + 0.03 * (abs(s.c - 4) - 4))


def batches_to_find_the_best(task, ratios):
    ratios[task] = {}
    for count in itertools.count(1):
        ratios[task].update({n: [ratio(SCHEDULES[n])] for n in propose(task, ratios, ratios[task], 6)})
        if BEST in ratios[task]:
            return count


def test_it_starts_with_the_cost_model_and_learns_across_kernels():
    first, second, ratios = Task("1", [], SCHEDULES), Task("2", [], SCHEDULES), {}
    assert propose(first, {first: {}}, (), 4) == [1, 2, 3, 4]
    assert batches_to_find_the_best(first, ratios) <= 8  # of 36; in the given order, 33
    assert batches_to_find_the_best(second, ratios) <= 2
