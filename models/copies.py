"""Times bundles that differ little. Where in memory one lands moves its time by up to a tenth."""

import shutil
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

import aotc
from aotc.compare.timing import side_by_side
from aotc.ir.dtypes import Array
from models.inputs import Feeds

COPIES = 21


def time_copies(bundles: Sequence[Path], feeds: Feeds) -> Array:
    """Seconds by copy and bundle. Each copy is loaded afresh, and timed beside the others'."""
    return np.array([_time_one(bundles, feeds, turn) for turn in range(COPIES)])


def _time_one(bundles: Sequence[Path], feeds: Feeds, turn: int) -> list[float]:
    numbers = sorted(range(len(bundles)), reverse=turn % 2 == 1)
    with tempfile.TemporaryDirectory() as folder:
        copies = {str(k): shutil.copytree(bundles[k], Path(folder, str(k))) for k in numbers}
        runs = {key: partial(aotc.load(path).run, None, feeds) for key, path in copies.items()}
        times = side_by_side(runs, seconds=0.2, rounds=2)
    return [times[str(k)] for k in range(len(bundles))]
