"""Every schedule that the tuner can choose gives right results, at the typical sizes and at others."""

import random
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytest

from aotc.ir import evaluate, ops
from aotc.pipeline import backend_for, halving_for, optimize
from aotc.tuning.plans import Plan
from tests import graphs
from tests.graphs import assert_close, conv, layer_norm, noise, softmax, trace, weights


def bottleneck(x):
    wide = ops.maximum(conv(x, 96, (1, 1)), 0)
    return conv(conv(wide, 96, (3, 3), pad=1, groups=96), 8, (1, 1))


# Each case is a function, its inputs, and the tolerance. "n" is open, and typically 37.
CASES = {
    "weights": (lambda x: ops.maximum(x @ weights(x, 150, 139) + weights(x, 139), 0), [["n", 150]], 1e-5),
    "vector": (lambda x: x @ weights(x, 300, 70), [[1, 300]], 1e-5),
    "batched": (lambda a, b: a @ b.transpose(0, 2, 1), [[3, "n", 45], [3, 29, 45]], 1e-5),
    "bytes": (lambda x: x @ weights(x, 70, 50, dtype=np.int8), [("u1", ["n", 70])], 0),
    "fp16": (lambda x: x @ weights(x, 66, 40), [("f2", ["n", 66])], 2e-3),
    "halved": (lambda x: x @ weights(x, 96, 80), [["n", 96]], 1e-2),
    "strided": (lambda x: conv(x, 20, (3, 3), stride=2, pad=1), [[1, 12, 9, "n"]], 1e-5),
    "winograd": (lambda x: conv(x, 40, (3, 3), pad=1), [[1, 32, 13, "n"]], 1e-4),
    "depthwise": (lambda x: conv(x, 40, (3, 3), pad=1, groups=40), [[2, 40, 11, "n"]], 1e-5),
    "bands": (bottleneck, [[1, 8, 90, "n"]], 1e-5),
    "rows": (layer_norm, [["n", 333]], 1e-5),
    "columns": (lambda x: x.sum(0), [["n", 70]], 1e-5),
    "attention": (
        lambda q, k: softmax(q @ k.transpose(0, 2, 1) * 0.2) @ k,
        [[2, "n", 24], [2, 50, 24]],
        1e-5,
    ),
}
TARGETS = ["cpu", "gfx1031"]


@dataclass(frozen=True)
class Forcing:
    """A backend that gives every group the schedule at one place in its list."""

    backend: Any
    place: int

    def __getattr__(self, name):
        return getattr(self.backend, name)

    def lower(self, group, schedule=None):
        schedules = self.backend.schedules(group)
        return self.backend.lower(group, schedules[self.place % len(schedules)] if schedules else None)


def graph_of(case, target):
    function, specs, _ = CASES[case]
    graph = trace(function, *specs, n=37)
    return halving_for(graphs.target_named(target))(graph) if case == "halved" else graph


def schedule_count(case, target):
    plan = Plan(backend_for(graphs.target_named(target)), optimize(graph_of(case, target)))
    return max((len(task.schedules) for task in plan.tasks), default=0)


def check(case, target, place, folder, monkeypatch):
    monkeypatch.setattr(graphs, "backend_for", lambda target: Forcing(backend_for(target), place))
    model = graphs.Compiled(graph_of(case, target), target, folder)
    for n in (37, 1, 70):
        shapes = [[size if isinstance(size, int) else n for size in x.shape] for x in model.graph.inputs]
        inputs = [
            noise(*s, seed=place, dtype=x.dtype) for s, x in zip(shapes, model.graph.inputs, strict=True)
        ]
        assert_close(model.run(*inputs), evaluate.run(model.graph, inputs), CASES[case][2])


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("case", CASES)
def test_a_sample_of_schedules(case, target, tmp_path, monkeypatch):
    others = range(1, schedule_count(case, target))
    for place in random.Random(case).sample(others, min(len(others), 1 if target == "gfx1031" else 2)):
        check(case, target, place, tmp_path, monkeypatch)


@pytest.mark.slow
@pytest.mark.parametrize("target", [*TARGETS, "baseline"])
@pytest.mark.parametrize("case", CASES)
def test_all_schedules(case, target, tmp_path, monkeypatch):
    for place in range(schedule_count(case, target)):
        print(f"schedule {place}")
        check(case, target, place, tmp_path, monkeypatch)


def test_the_cases_have_choices():
    assert all(any(schedule_count(case, target) > 1 for target in TARGETS) for case in CASES)
