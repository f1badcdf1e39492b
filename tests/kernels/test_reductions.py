import numpy as np
import pytest

from aotc.ir import ops
from tests.cards import GPU, is_emulated
from tests.graphs import layer_norm, noise, softmax, weights


@pytest.mark.parametrize("axes", [(2,), (1,), (0, 2), (0, 1, 2)])
def test_every_kind(compiled, axes):
    model = compiled(lambda x: [ops.reduce(kind, x, axes) for kind in ("add", "max", "min")], ["a", "b", "c"])
    for a, b, c in [(1, 1, 1), (3, 70, 5), (2, 3, 131), (2, 0, 3)]:
        model.check(a=a, b=b, c=c)
    x = noise(2, 40, 40)
    x[0, 5, 7], x[1, 3], x[1, :, 9] = np.nan, -np.inf, -np.inf
    model.check(x)


@pytest.mark.parametrize("axis", [0, 1])
def test_the_first_of_equal_extremes_wins(compiled, axis):
    model = compiled(lambda x: [ops.reduce(kind, x, axis) for kind in ("argmax", "argmin")], ["a", "b"])
    model.check(np.round(noise(70, 300)))


@pytest.mark.parametrize("function", [softmax, layer_norm])
@pytest.mark.parametrize("axis", [1, 2])
def test_norms_are_one_kernel(compiled, target, function, axis):
    model = compiled(lambda x: function(x, axis), ["a", "b", "c"])
    for a, b, c in [(1, 1, 1), (3, 70, 5), (2, 3, 1031)]:
        model.check(a=a, b=b, c=c)
    assert target == GPU or len(model.kinds) == 1


def test_a_scaled_maximum_cancels_exactly(compiled):
    compiled(lambda x: softmax(x * 0.3), [4, 40]).check(noise(4, 40) * np.float32(1e30))


def test_pooling_reads_the_fill_in_the_padding(compiled):
    def pool(x):
        shape = (x.shape[0], (x.shape[1] + 1) // 2, 3, x.shape[2])
        return ops.padded_view(x, shape, lambda n, at, tap, c: (n, 2 * at + tap - 1, c), -0.25).max(2)

    compiled(pool, ["n", "w", 20]).check(n=2, w=9)


@pytest.mark.parametrize("dtype", ["i1", "u8", "f8", "?"])
def test_other_types(compiled, dtype):
    model = compiled(lambda x: [x.max(0), x.min(1), x.sum(1), ops.reduce("mul", x[:3], 0)], (dtype, [9, 40]))
    model.check(noise(9, 40, dtype=bool if dtype == "?" else dtype))


@pytest.mark.parametrize("axis", [0, 1])
def test_a_long_sum_stays_accurate(compiled, target, axis):
    if is_emulated(target):
        pytest.skip("too long to emulate quickly")
    shape = [2**21, 3] if axis else [2**17, 20]
    x = np.full(shape[:: 1 - 2 * axis], 0.1, np.float32)
    [total] = compiled(lambda x: x.sum(axis), list(x.shape)).run(x)
    np.testing.assert_allclose(total, x.sum(axis, dtype=np.float64), rtol=3e-6)


def test_a_quotient_that_decides_something_is_exact(compiled):
    def decisions(x):  # in fp32, 41 * (1 / 41) is less than 1
        first = ops.reduce("argmax", x / np.float32([41, 1, 1, 1]), -1)
        return [ops.take(weights(x, 4, 3), first) @ weights(x, 3, 3), ops.floor((x[:, ::2] / 41).sum(-1))]

    compiled(decisions, [2, 4]).check(np.float32([[41, 1, 0, 0]] * 2))
