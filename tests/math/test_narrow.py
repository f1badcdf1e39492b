import ml_dtypes
import numpy as np
import pytest

from tests.math.harness import NARROW, assert_same_floats, storage
from tests.math.processors import call, on_each_processor

pytestmark = [
    on_each_processor,
    pytest.mark.parametrize("name", NARROW),
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
]


def test_every_code_widens(processor, name):
    codes = np.arange(2 ** ml_dtypes.finfo(NARROW[name]).bits).astype(storage(name))
    assert_same_floats(call(processor, f"widen_{name}", codes), codes.view(NARROW[name]).astype(np.float32))


def test_narrowing_gives_the_same_bits(processor, name):
    # Every tie of the type lies on this grid, and so do their neighbours.
    shift = 22 - ml_dtypes.finfo(NARROW[name]).nmant
    ties = np.arange(2 ** (32 - shift), dtype=np.uint32) << shift
    x = np.concatenate([ties - 1, ties, ties + 1]).view(np.float32)
    if name == "f16":  # only here does a NaN keep some payload, each machine in its own way
        x[np.isnan(x)] = np.nan
    expected = x.astype(NARROW[name]).view(storage(name))
    np.testing.assert_array_equal(call(processor, f"narrow_{name}", x), expected)
