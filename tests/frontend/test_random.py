"""Random operators, and how `compare` gives onnxruntime the same numbers."""

import numpy as np
import onnx
import pytest

import aotc
from aotc.compare.random_numbers import with_same_random_numbers
from tests.graphs import assert_close, noise
from tests.onnx_text import TARGETS, by_onnxruntime, parse, prepared

ALL_KINDS = """(float[n, 5] x, bool c)
    => (float[n, 5] a, float[n, 5] b, float[3, 4] u, float[n, 5] p, int32[n, 7] m) {
    a = RandomNormalLike <mean = 1.0, scale = 2.0> (x)
    b = If(c) <
        then_branch = t () => (float[n, 5] r) { r = RandomUniformLike <low = -1.0, seed = 3.0> (x) },
        else_branch = e () => (float[n, 5] s) { s = Identity(x) }>
    u = RandomUniform <shape = [3, 4]> ()
    chance = Sigmoid(x)
    p = Bernoulli(chance)
    m = Multinomial <sample_size = 7> (x)
}"""


@pytest.mark.parametrize("target", TARGETS)
def test_distributions_and_independence(target):
    model = prepared(
        parse("""(float[n] x) => (float[n] a, float[n] b, float[n] c, float[n] u) {
            a = RandomNormalLike <mean = 1.0, scale = 2.0> (x)
            b = local.Noise(x)
            c = local.Noise(x)
            u = RandomUniformLike <low = 2.0, high = 4.0> (x)
        }
        <domain: "local", opset_import: ["": 18]> Noise (x) => (y) { y = RandomNormalLike(x) }"""),
        target,
    )
    x = np.zeros(20000, np.float32)
    first, second = model.run(x), model.run(x)
    a, _, _, u = first
    np.testing.assert_allclose([a.mean(), a.std(), u.mean(), u.std()], [1, 2, 3, 3**-0.5], atol=0.05)
    assert u.min() >= 2 and u.max() <= 4
    np.testing.assert_allclose(np.corrcoef([*first, *second, np.roll(a, 1)]), np.eye(9), atol=0.03)


def test_onnxruntime_gets_the_bundles_numbers(tmp_path):
    model, path = parse(ALL_KINDS), tmp_path / "model.onnx"
    onnx.save(model, path)
    for rows in (3, 20000):  # the second is past the first size of table
        feeds = {"x": noise(rows, 5), "c": np.array(True)}
        with with_same_random_numbers(path, feeds) as copy:
            *ours, our_picks = prepared(model).run(feeds)
            *theirs, their_picks = by_onnxruntime(copy, feeds)
        assert_close(ours, theirs)
        assert (our_picks != their_picks).mean() < 1e-4  # a draw may fall on a rounded boundary


@pytest.mark.parametrize("opset", [8, 12])
def test_old_opsets_get_tables_too(opset, tmp_path):
    model, feeds = parse("(float[n] x) => (float[n] y) { y = RandomNormalLike(x) }", opset), {"x": noise(9)}
    onnx.save(model, tmp_path / "model.onnx")
    with with_same_random_numbers(tmp_path / "model.onnx", feeds) as copy:
        assert_close(prepared(model).run(feeds), by_onnxruntime(copy, feeds))


def test_numbers_drawn_in_a_loop_are_refused_by_name(tmp_path):
    text = """(int64 n) => (float[n, 2] y) {
        y = Loop(n, "") <body = b (int64 i, bool go) => (bool on, float[2] r) {
            on = Identity(go)
            r = RandomNormal <shape = [2]> ()
        }>
    }"""
    onnx.save(parse(text), tmp_path / "model.onnx")
    [y] = prepared(parse(text)).run([np.array(3)])
    assert len(np.unique(y)) == 6
    with (
        pytest.raises(aotc.Error, match='RandomNormal "r" draws random numbers inside a loop'),
        with_same_random_numbers(tmp_path / "model.onnx", {"n": np.array(3)}),
    ):
        pass
