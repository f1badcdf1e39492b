import numpy as np
import pytest

from aotc.ir import ops
from aotc.ir import primitives as prim
from aotc.passes.convs import windows
from tests.graphs import Compiled, conv, inputs_for, trace


def max_pool(x):
    x = ops.moveaxis(x, 1, -1)
    patches = windows(x, (3, 3), x.shape[1:3], prim.Conv((1, 1), (1, 1), (1, 1)))
    return ops.moveaxis(patches.max((3, 4)), -1, 1)


def inverted_residual(x):
    x = conv(x, 16, (3, 3), stride=2, pad=1)
    wide = ops.maximum(conv(x, 72, (1, 1)), 0)
    return conv(conv(wide, 72, (5, 5), pad=2, groups=72), 16, (1, 1), seed=2) + x


def branches(x):
    x = conv(x, 32, (1, 1))
    return conv(ops.concat([conv(x, 32, (3, 3), pad=1), max_pool(x)], 1), 8, (3, 3), stride=2, pad=4)


def vocoder(x):
    x = conv(x, 32, (1,))
    y = conv(ops.maximum(conv(x, 32, (5,), pad=6, dilation=3), 0), 32, (3,), pad=1, groups=32)
    return conv(y + x, 2, (3,))


@pytest.mark.parametrize("function", [inverted_residual, branches])
def test_images_go_through_a_chain_in_bands(tmp_path, function):
    model = Compiled(trace(function, ["n", 3, "h", "w"], n=1, h=48, w=48), "cpu", tmp_path)
    assert "banded" in model.kinds
    for n, h, w in [(1, 1, 1), (9, 6, 5), (1, 131, 97), (3, 37, 300), (0, 8, 8)]:
        model.check(n=n, h=h, w=w)
    inputs = inputs_for(model.graph, n=1, h=131, w=97)
    np.testing.assert_array_equal(model.run(*inputs), model.run(*inputs))


def test_a_signal_goes_through_a_chain_in_bands(tmp_path):
    model = Compiled(trace(vocoder, ["n", 4, "length"], n=1, length=8000), "cpu", tmp_path)
    assert "banded" in model.kinds
    for n, length in [(1, 3), (2, 50), (1, 7001)]:
        model.check(n=n, length=length)
