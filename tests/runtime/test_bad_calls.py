"""Calls that only a compiled model's own guards and kernels can refuse. scenarios.c has the others."""

import numpy as np
import pytest

import aotc
from tests.runtime.onnx_models import parse

GRAPH = """g (float[n, 4] x, float[n, 4] z, int64[k] rows, int64[2] shape)
    => (float[k, 4] y, float[a, b] tiled)
    <int64[2] first = {0, 0}> {
        sum = Concat<axis = 1>(x, z)
        halves = MatMul(sum, w)
        y = Gather(halves, rows)
        corner = GatherND(x, first)
        tiled = Expand(corner, shape)
    }"""
X = np.arange(12, dtype=np.float32).reshape(3, 4)
GOOD = {"x": X, "z": -X, "rows": [2, -3], "shape": [2, 5]}


@pytest.fixture(scope="module", params=["cpu", "gfx1031"])
def model(request, tmp_path_factory):
    bundle = aotc.build(parse(GRAPH, w=(8, 4)), tmp_path_factory.mktemp("bad") / "out", target=request.param)
    return aotc.load(bundle, emulate=request.param != "cpu")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"z": X[:2]}, 'axis 0 of input "z" has size 2, but must have 3'),
        ({"x": X[:0], "z": X[:0]}, "out of range|at least 1"),
        *(({"rows": [0, row]}, "out of range") for row in (3, -4, 1 << 32, -(1 << 63), (1 << 63) - 1)),
        ({"shape": [-2, 5]}, "Expand"),
        *(
            ({"shape": shape}, "would have shape|out of memory|most for this target")
            for shape in ([1 << 32, 1 << 32], [(1 << 63) - 1, 2], [1 << 62, 4], [1 << 23, 1 << 22])
        ),
    ],
)
def test_the_next_good_call_works(model, change, message):
    expected = model.run(None, GOOD)
    with pytest.raises(aotc.Error, match=message):
        model.run(None, GOOD | change)
    for result, before in zip(model.run(None, GOOD), expected, strict=True):
        np.testing.assert_array_equal(result, before)
