import ctypes
from dataclasses import fields

import numpy as np
import pytest

from aotc.targets.gpu.profile import Counts, Observer
from tests.emulator.hip import Module, launch, library

SOURCE = """
KERNEL strided(GLOBAL float *x, int stride) {
    LDS float shared[2048];
    shared[THREAD * stride] = x[THREAD * stride];
    BARRIER();
    x[THREAD] = shared[0];
}
"""


def counted(stride, groups=1):
    reports = []
    observer = Observer(lambda *report: reports.append(Counts(*report[-1][: len(fields(Counts))])))
    library().aotc_emulator_observe(observer)
    try:
        launch(Module(SOURCE)["strided"], np.zeros(2048, np.float32), np.int32(stride), grid=(groups,))
    finally:
        library().aotc_emulator_observe(ctypes.c_void_p())
    [counts] = reports
    return counts


@pytest.mark.parametrize(
    ("stride", "conflicts", "sectors"), [(0, 0, 1), (1, 0, 4), (2, 1, 8), (32, 31, 32), (33, 0, 32)]
)
def test_banks_and_sectors(stride, conflicts, sectors):
    counts = counted(stride)
    # The barrier's fence is a memory instruction too.
    assert (counts.lds_instructions, counts.memory_instructions, counts.round_trips) == (2, 3, 1)
    assert (counts.lds_cycles, counts.lds_conflict_cycles) == (2 + conflicts, conflicts)
    assert (counts.bytes_stored, counts.sector_bytes) == (128, 128 + 32 * sectors)


def test_counts_add_up_over_workgroups_but_for_distinct_bytes():
    one, many = vars(counted(32)), vars(counted(32, groups=50))
    assert one.pop("distinct_bytes") == many.pop("distinct_bytes") == 32 * 128
    assert many == {name: 50 * count for name, count in one.items()}
