"""A GPU's kernels count with 32 bits, and a launch takes only so many arguments."""

import numpy as np
import pytest

import aotc
from aotc.ir import ops
from aotc.targets.gpu.backend import GpuBackend
from tests.cards import GPU
from tests.graphs import conv, inputs_for, noise, weights
from tests.onnx_text import parse, prepared

TOO_GREAT = r"a tensor would have over \d+ elements"


def squares_of_a_broadcast(x):
    flat = ops.view(x, [x.shape[0]] * 2, lambda i, j: (j, 0)).reshape(1, -1)
    return flat @ flat.transpose(1, 0)


# Each is refused at a limit of 1,000 where n is 40, though no input or output has over 100 elements.
HIDDEN = {
    "a sum over a broadcast": lambda x: (x * x.transpose(1, 0)).sum((0, 1)),
    "a reshape of a broadcast": lambda x: (x * x.transpose(1, 0) * ops.unsqueeze(x, 2)).reshape(-1)[::1001],
    "a product's depth": squares_of_a_broadcast,
}


@pytest.fixture
def low_limit(monkeypatch):
    monkeypatch.setattr(GpuBackend, "index_limit", 1000)


@pytest.mark.parametrize("case", HIDDEN)
def test_what_is_never_stored_must_fit_too(compiled, low_limit, case):
    model = compiled(HIDDEN[case], ["n", 1])
    with pytest.raises(aotc.Error, match=TOO_GREAT):
        model.run(*inputs_for(model.graph, n=40))
    model.check(n=9)


def test_so_must_weights(compiled, low_limit):
    model = compiled(lambda x: x @ weights(x, 40, 40), [1, 40])
    with pytest.raises(aotc.Error, match=TOO_GREAT):
        model.run(noise(1, 40))


def test_windows_and_pairs_may_be_more_than_the_limit(compiled, low_limit):
    def function(image, points):
        return [conv(image, 8, (3, 3), pad=1), (points - points.transpose(1, 0)).max(1)]

    compiled(function, [1, 8, "n", "n"], ["m", 1]).check(n=11, m=900)


def test_a_sum_of_over_two_billion_terms_is_refused(compiled):
    model = compiled(HIDDEN["a sum over a broadcast"], ["n", 1])
    with pytest.raises(aotc.Error, match=TOO_GREAT):
        model.run(np.ones((2**16, 1), np.float32))


def test_margins_that_would_wrap_are_refused():
    model = prepared(parse("(float[n] x, int64[2] p) => (float[m] y) { y = Pad(x, p) }"), GPU)
    x = np.float32([1, 2, 3])
    with pytest.raises(aotc.Error, match=TOO_GREAT):
        model.run({"x": x, "p": np.int64([2**32, -(2**32)])})
    assert model.run({"x": x, "p": np.int64([1, -1])})[0].tolist() == [0, 1, 2]


def test_a_concatenation_may_have_more_parts_than_a_launch_has_arguments(compiled):
    compiled(lambda *parts: ops.concat(parts, 0), *[[1, 3]] * 400).check()
