"""The plans of whole programs, with their branches, loops and sizes that depend on data."""

import pytest

from aotc.frontend import import_model
from aotc.pipeline import backend_for, optimize
from aotc.targets import catalog
from aotc.targets.backend import groups_in, write_sources
from tests.fuzz.case import Case
from tests.fuzz.generator import generate


def steps_of(model, target):
    backend = backend_for(catalog.resolve(target)[0])
    graph, steps = backend.plan(optimize(import_model(model)[0]))
    launches = {group: [] if 0 in group.output.shape else backend.lower(group) for group in groups_in(steps)}
    return write_sources(graph, steps, launches, backend).program.steps


@pytest.mark.parametrize("target", ["cpu", "gfx1031"])
def test_nothing_is_overwritten_before_its_last_reader(target):
    model = Case.side_by_side([generate(seed, "anything") for seed in range(25)]).model()
    slots, owners, reuses = {}, {}, 0  # where each group's output is, and whose data each slot holds
    for step in steps_of(model, target):
        written = [slot for slot, _ in step.buffers if slot is not None]
        assert len(set(written)) == len(written)
        reuses += sum(owners.get(slot, step.group) != step.group for slot in written)
        owners.update(dict.fromkeys(written, step.group))
        slots[step.group] = step.buffers[0][0]
        assert [group for group in step.reads if owners.get(slots[group], group) != group] == []
    assert reuses > 5
