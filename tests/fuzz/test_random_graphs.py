"""The quick run. `python -m tests.fuzz` is the long one."""

from collections import Counter

import numpy as np
import pytest

from aotc.targets import catalog
from tests.fuzz.case import Case
from tests.fuzz.checking import faults
from tests.fuzz.draft import Draft
from tests.fuzz.generator import generate
from tests.fuzz.oracles import mismatch
from tests.fuzz.shrinking import shrink

BASELINE = catalog.baseline([]).name


@pytest.mark.parametrize(
    ("target", "seeds"),
    [
        ("cpu", range(40)),
        (BASELINE, range(40, 50)),
        ("gfx1031", range(50, 70)),
        ("cpu:passes", range(100, 160)),
        ("gfx1031:passes", range(160, 200)),
    ],
)
def test_random_graphs_match(target, seeds):
    found = dict(zip(seeds, faults(list(map(generate, seeds)), target), strict=True))
    assert {seed: fault for seed, fault in found.items() if fault} == {}


def test_a_seed_gives_one_graph():
    assert generate(7).model() == generate(7).model() != generate(8).model()


def test_shrinking_keeps_only_the_node_that_fails():
    case = max(map(generate, range(10)), key=lambda case: len(case.nodes))
    [(kind, _)] = Counter(node.op_type for node in case.nodes).most_common(1)
    small = shrink(case, lambda case: any(node.op_type == kind for node in case.nodes))
    assert [node.op_type for node in small.nodes] == [kind]
    assert faults([small], "cpu:passes") == [None]


def test_rounding_excuses_a_tie_and_nothing_else():
    d = Draft(0)
    x = d.input([3], np.float32, lambda *_: [10, 25, np.nan])
    y = d.op("Floor", d.op("Mul", x, d.constant(0.1, np.float32)))
    case = Case(tuple(d.nodes), d.values, (y.name,))

    def passes(*values):
        return mismatch(case, 0, [np.float32(values)]) is None

    assert passes(1, 2, np.nan)
    assert passes(0, 2, np.nan)
    assert not passes(1, 2.001, np.nan)
    assert not passes(1, 2, 0)
    assert not passes(1, np.nan, np.nan)
