import numpy as np
import pytest

from aotc.ir import ops
from tests.gpu.launches import kinds
from tests.graphs import noise, softmax


def specs(depth, width, dtype="f4"):
    shapes = [[2, "q", depth], [2, "k", depth], [2, "k", width], ["q", "k"]]
    return [(dtype, shape) for shape in shapes]


def attend(q, k, v, mask, weigh=softmax):
    return weigh(q @ k.transpose(0, 2, 1) * 0.2 + mask) @ v


@pytest.mark.parametrize(("depth", "width", "dtype"), [(64, 64, "f4"), (7, 41, "f4"), (160, 160, "f2")])
def test_attention_is_one_launch_at_any_length(compiled, depth, width, dtype):
    model = compiled(attend, *specs(depth, width, dtype))
    for q, k in [(1, 1), (3, 200), (70, 131), (9, 0)]:
        model.check(q=q, k=k, tolerance=1e-5 if dtype == "f4" else 4e-3)
    assert kinds(model, q=1, k=9) == kinds(model, q=50, k=9) == ["attention"]


def guarded_softmax(x):
    weights = softmax(x)
    return ops.where(~weights.equals(weights), 0, weights)


@pytest.mark.parametrize("weigh", [softmax, guarded_softmax])
def test_masked_and_extreme_rows(compiled, weigh):
    model = compiled(lambda *inputs: attend(*inputs, weigh), *specs(8, 8), q=1)
    mask = np.zeros((6, 150), np.float32)
    mask[0], mask[1], mask[2, :140], mask[3, 149] = -np.inf, np.finfo(np.float32).min, -np.inf, 1e30
    mask[4, 70] = np.nan
    model.check(noise(2, 6, 8), noise(2, 150, 8), noise(2, 150, 8, seed=1), mask)
    assert set(model.kinds) == {"attention"}


def test_other_weights_stay_three_launches(compiled):
    def shifted(x):
        terms = ops.exp(x - x.max(-1, keepdims=True))
        return terms / (terms.sum(-1, keepdims=True) + 1)

    model = compiled(lambda q, k: shifted(q @ k.transpose(1, 0)) @ k, [40, 8], [50, 8])
    model.check()
    assert len(kinds(model)) == 3 and "attention" not in model.kinds
