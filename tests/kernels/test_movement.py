import numpy as np
import pytest

import aotc
from aotc.ir import ops
from tests.graphs import noise


def test_views_and_concatenation(compiled):
    def shuffle(x, y):
        heads = x.reshape(x.shape[0], 3, 16)
        turned = ops.concat([-heads[..., 8:], heads[..., :8]], -1).reshape(*x.shape)
        return [
            ops.concat([turned * x, y], 1),
            ops.concat([x, x[::-1]], 0).transpose(1, 0),
            ops.pad(x, [1, -2], [2, 3], 7),
        ]

    model = compiled(shuffle, ["n", 48], ["n", "m"])
    for n, m in [(1, 0), (5, 3), (300, 9000 // 300)]:
        model.check(n=n, m=m)


def test_either_operand_may_turn_out_to_be_repeated(compiled):
    model = compiled(lambda x, y: x + y, ["a", "b"], ["c", "d"])
    for a, b, c, d in [(3, 5000, 3, 5000), (1, 9, 4, 1), (4, 1, 1, 1), (0, 2, 1, 2)]:
        model.check(a=a, b=b, c=c, d=d)
    with pytest.raises(aotc.Error, match="do not broadcast: 3 against 2"):
        model.run(noise(2, 4), noise(3, 4))


def test_a_bad_index_fails_the_run_and_no_later_one(compiled):
    model = compiled(lambda table, rows: ops.take(table, rows) * 2, [6, 20], (np.int64, ["n"]))
    for bad in (6, -7, 2**40, -(2**63)):
        with pytest.raises(aotc.Error, match="out of range for an axis of size 6"):
            model.run(noise(6, 20), np.array([0, bad]))
    model.check(noise(6, 20), np.array([5, -1, -6, 0]))


@pytest.mark.parametrize("combiner", [None, "add", "max"])
def test_scatter_applies_updates_in_order(compiled, combiner):
    def scatter(x, updates, rows):
        return ops.scatter(x + 1, updates, lambda _, column: (rows, column), combiner)

    model = compiled(scatter, [5, 7], ["n", 7], (np.int32, ["n", 7]))
    model.check(noise(5, 7), noise(30, 7), noise(30, 7, dtype=np.int32) % 5)
    model.check(noise(5, 7), noise(0, 7), noise(0, 7, dtype=np.int32))


def test_sort_is_stable_and_puts_nan_last(compiled):
    model = compiled(
        lambda x: [ops.argsort(x, 1), ops.argsort(x, 0, descending=True), ops.scan("add", x, 1)], ["a", "b"]
    )
    x = np.round(noise(9, 40))
    x[2, [3, 30]] = np.nan
    model.check(x)
    model.check(a=1, b=1)


def test_outputs_that_nothing_computes(compiled):
    def given(x):
        twice = x * 2
        return [x, twice, twice, ops.constant(x.builder, np.arange(40)), ops.from_dims(x.builder, x.shape)]

    compiled(given, ["n", 3]).check(n=4)


@pytest.mark.parametrize("channels", [3, 37])
def test_large_transposes(compiled, channels):
    def both_ways(x, y):
        return [ops.pad(x.transpose(0, 2, 3, 1), [0, 1, 2, 0], [0, 0, 1, 0]) + 1, y.transpose(0, 3, 1, 2) * 2]

    model = compiled(both_ways, ["n", channels, "h", "w"], ["n", "h", "w", channels], n=1, h=64, w=64)
    for n, h, w in [(1, 1, 1), (2, 9, 70), (1, 3, 530)]:
        model.check(n=n, h=h, w=w)
