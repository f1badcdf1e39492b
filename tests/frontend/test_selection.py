import numpy as np
import pytest

from tests.graphs import noise
from tests.onnx_text import TARGETS, parse, prepared


@pytest.mark.parametrize("target", TARGETS)
def test_top_k_is_stable_and_takes_nan_as_the_greatest(target):
    text = """(float[n, 3] x, int64[1] k) => (int64[k, 3] largest, int64[k, 3] least) {
        a, largest = TopK <axis = 0> (x, k)  b, least = TopK <axis = 0, largest = 0> (x, k)
    }"""
    model = prepared(parse(text), target)
    for length, count in [(1, 1), (9, 0), (9, 1), (9, 2), (9, 9), (300, 7), (300, 299)]:
        x = np.rint(3 * noise(length, 3))
        x[x == 4] = np.nan
        ranks = np.nan_to_num(x, nan=99)
        expected = [np.argsort(sign * ranks, 0, kind="stable")[:count] for sign in (-1, 1)]
        np.testing.assert_array_equal(model.run([x, np.array([count])]), expected)
