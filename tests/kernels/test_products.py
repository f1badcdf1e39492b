import dataclasses

import ml_dtypes
import numpy as np
import pytest

from aotc.ir import evaluate, ops
from tests import graphs
from tests.cards import GPU
from tests.graphs import noise, softmax, weights


def test_one_bundle_takes_any_number_of_rows(compiled):
    model = compiled(lambda x: ops.maximum(x @ weights(x, 70, 45) + weights(x, 45), 0), ["rows", 70])
    for rows in (0, 1, 2, 5, 7, 13, 131, 700):
        model.check(rows=rows)


def test_operands_of_open_sizes(compiled):
    model = compiled(
        lambda a, b, c: [a @ b, a @ c.transpose(0, 2, 1)], ["n", "m", "k"], ["n", "k", "p"], ["n", "p", "k"]
    )
    for n, m, k, p in [(1, 1, 1, 1), (2, 7, 5, 3), (3, 33, 67, 35), (1, 9, 1500, 17), (2, 3, 0, 4)]:
        model.check(n=n, m=m, k=k, p=p)


def test_a_long_sum_is_taken_in_pieces(compiled):
    compiled(lambda x: x @ weights(x, 3001, 100), [20, 3001]).check()


@pytest.mark.parametrize(
    ("dtype", "tolerance"), [("f8", 1e-13), ("f2", 1e-3), (ml_dtypes.bfloat16, 8e-3), ("i4", 0), ("i8", 0)]
)
def test_other_types(compiled, dtype, tolerance):
    model = compiled(lambda a, b: [a @ weights(a, 19, 21), a @ b], (dtype, ["m", 19]), (dtype, [19, 10]))
    model.check(m=11, tolerance=tolerance)


@pytest.mark.parametrize(("left", "right"), [("u1", "i1"), ("i1", "i1"), ("u1", "u1")])
def test_bytes_sum_exactly(compiled, target, left, right):
    if target == "wide":
        pytest.skip("these tiles name an instruction of their own width")
    model = compiled(
        lambda a, b: [a @ weights(a, 37, 21, dtype=right), a @ b], (left, ["m", 37]), (right, [37, 10])
    )
    model.check(m=11)
    model.check(np.full((3, 37), np.iinfo(left).max, left), np.full((37, 10), np.iinfo(right).max, right))


@pytest.mark.parametrize("narrow", [np.float16, ml_dtypes.bfloat16])
def test_weights_that_fit_a_narrow_type_lose_nothing(compiled, narrow):
    matrix = noise(64, 48).astype(narrow).astype(np.float32)
    compiled(lambda x: x @ ops.constant(x.builder, matrix), [1, 64]).check(tolerance=1e-6)


def attend(q, k, v, mask, heads=4, shared=2):
    def split(x, count):
        x = x.reshape(*x.shape[:2], count, 10).transpose(0, 2, 1, 3)
        return ops.view(x, (x.shape[0], heads, *x.shape[2:]), lambda n, h, *i: (n, h // (heads // count), *i))

    scores = split(q, heads) @ split(k, shared).transpose(0, 1, 3, 2) * 0.3 + mask[:, None]
    return (softmax(scores) @ split(v, shared)).transpose(0, 2, 1, 3).reshape(*q.shape)


def test_attention_with_a_mask_and_grouped_heads(compiled, target):
    model = compiled(attend, ["n", "q", 40], ["n", "k", 20], ["n", "k", 20], ["n", "q", "k"])
    for n, q, k in [(1, 1, 1), (2, 7, 33), (1, 1, 300), (1, 130, 70)]:
        model.check(n=n, q=q, k=k)
    mask = np.zeros((1, 3, 9), np.float32)
    mask[0, 0], mask[0, 1], mask[0, 2, :5] = -np.inf, np.finfo(np.float32).min, -np.inf
    model.check(noise(1, 3, 40), noise(1, 9, 20), noise(1, 9, 20, seed=1), mask)
    assert target == GPU or model.kinds == ["attention"]


@pytest.mark.parametrize(
    ("low", "high", "block", "has_zeros"), [(-8, 7, 32, False), (0, 15, 16, True), (0, 255, 200, True)]
)
def test_weights_stored_as_codes(compiled, target, low, high, block, has_zeros):
    random = np.random.default_rng(0)
    blocks = -(-200 // block)

    def product(x):
        def spread(values):
            return ops.view(ops.constant(x.builder, values), (500, 200), lambda n, k: (n, k // block))

        codes = ops.constant(
            x.builder, random.integers(low, high, (500, 200), endpoint=True).astype("i1" if low else "u1")
        )
        zeros = spread(random.integers(low, high, (500, blocks)).astype(np.float32)) if has_zeros else 0
        return x @ ((codes.astype(x.dtype) - zeros) * spread(noise(500, blocks))).transpose(1, 0)

    model = compiled(product, ["m", 200])
    for rows in (1, 2, 31):
        model.check(m=rows)
    assert sum(make().nbytes for make in model.program.weights) < 500 * 200 * 3


def test_paired_products_take_rows_of_every_kind(tmp_path, monkeypatch):
    zen = dataclasses.replace(graphs.target_named("wide"), vendor_tuning="znver5")
    monkeypatch.setattr(graphs, "target_named", lambda _: zen)

    def layers(x):
        return (x @ ops.constant(x.builder, np.eye(389, dtype=np.float32))) @ weights(x, 389, 500)

    model = graphs.Compiled(graphs.trace(layers, ["m", 389], m=128), "cpu", tmp_path)
    assert any(", paired */" in source for source in model.program.kernel_sources.values())
    x = noise(150, 389)
    x[3], x[9, 5:], x[20], x[21], x[40, 7] = 0, 0, x[20] * 1e-25, x[21] * 1e25, np.nan
    for rows in (1, 4, 150):
        [result], [expected] = model.run(x[:rows]), evaluate.run(model.graph, [x[:rows]])
        graphs.assert_close(result, expected, 3e-6)  # row by row


def test_attention_mixes_values_near_overflow(tmp_path):
    graph = graphs.trace(lambda q, k, v: softmax(q @ k) @ v, [3, 8], [8, 100], [100, 8])
    ones = np.ones((100, 8), np.float32)
    graphs.Compiled(graph, "cpu", tmp_path).check(ones[:3], ones.T.copy(), ones * np.float32(3e38))
