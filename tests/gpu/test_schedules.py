"""What the tuner relies on: the default comes first, and every other schedule gives the same results."""

import pytest

from aotc.targets.gpu.backend import GpuBackend
from tests.graphs import conv, layer_norm, softmax, target_named, trace, weights

CASES = {
    "product": (lambda x: x @ weights(x, 200, 72), ["n", 200]),
    "attention": (lambda x: softmax(x @ x.transpose(1, 0) / 8) @ x, ["n", 24]),
    "rows": (layer_norm, ["n", 200]),
    "columns": (lambda x: x.max(0), ["n", 200]),
    "depthwise": (lambda x: conv(x.transpose(0, 2, 1), 8, (3,), pad=1, groups=8), [2, "n", 8]),
}


@pytest.mark.parametrize("case", CASES)
def test_the_default_comes_first(case):
    backend = GpuBackend(target_named("gfx1031"))
    groups = [group for group in backend.plan(trace(*CASES[case]))[1] if backend.schedules(group)]
    assert groups
    for group in groups:
        first, *others = backend.schedules(group)
        assert others and len({first, *others}) == 1 + len(others)
        assert backend.lower(group, first)[0].kernel == backend.lower(group)[0].kernel


@pytest.mark.parametrize("case", CASES)
def test_the_last_schedule_is_right_too(compiled, monkeypatch, case):
    lower = GpuBackend.lower
    monkeypatch.setattr(
        GpuBackend, "lower", lambda self, group: lower(self, group, *self.schedules(group)[-1:])
    )
    model = compiled(*CASES[case])
    for n in (1, 16, 75):
        model.check(n=n)
