import pytest

import aotc
from aotc.profile.limits import Limits, measure

LIMITS = Limits(100e9, {1 << 15: 200e9, 1 << 19: 90e9, 1 << 23: 100e9, 1 << 29: 20e9})


@pytest.mark.parametrize(
    ("footprint", "rate"),
    [(0, 200e9), (1 << 19, 100e9), (10 << 20, 100e9), (400 << 20, 20e9), (1 << 40, 20e9)],
)
def test_a_smaller_footprint_is_never_slower(footprint, rate):
    assert LIMITS.bandwidth(footprint) == rate


def test_the_floor_is_set_by_the_scarcer_resource():
    assert LIMITS.floor(50e9, 1_000_000_000) == 0.5
    assert LIMITS.floor(1e9, 1_000_000_000) == 0.05


def test_only_this_machines_targets_are_measured():
    with pytest.raises(aotc.Error, match="is no gfx1031"):
        measure("gfx1031")
