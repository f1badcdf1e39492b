"""What index notation means, and which primitives it becomes."""

import itertools

import numpy as np
import pytest

import aotc
from aotc.custom.tracing import Traced
from aotc.ir import evaluate
from aotc.ir import primitives as prim
from tests.custom.notation_cases import CASES
from tests.graphs import assert_close, noise, trace


def graph_of(text, inputs, open_sizes=False, **attributes):
    """With `open_sizes`, each axis has a size of its own, which is known only at run time."""
    specs = [
        (x.dtype, [f"size{k}_{axis}" for axis in range(x.ndim)] if open_sizes else x.shape)
        for k, x in enumerate(inputs)
    ]
    operator = aotc.operator(text)
    return trace(lambda *xs: operator.trace(xs[0].builder, list(map(Traced, xs)), attributes), *specs)


def count(graph, primitive):
    return sum(isinstance(node.op, primitive) for node in graph.nodes)


def tolerance(expected):
    return {2: 2e-3, 4: 1e-5}.get(expected.itemsize, 1e-13)


@pytest.mark.parametrize("open_sizes", [False, True])
@pytest.mark.parametrize("text", CASES)
def test_meaning(text, open_sizes):
    inputs, expected = CASES[text]
    results = evaluate.run(graph_of(text, inputs, open_sizes), inputs)
    assert_close(results, [np.asarray(expected)], tolerance(expected))


@pytest.mark.parametrize("target", ["cpu", pytest.param("gfx1031", marks=pytest.mark.slow)])
def test_every_case_compiles(target, tmp_path):
    def everything(*tensors):
        given = iter(tensors)
        return [aotc.operator(text)(*[next(given) for _ in inputs]) for text, (inputs, _) in CASES.items()]

    arrays = [x for inputs, _ in CASES.values() for x in inputs]
    names = [f"x{position}" for position in range(len(arrays))]
    feed = dict(zip(names, arrays, strict=True))
    path = aotc.operator(everything).build(feed, tmp_path / "all.aotc", target=target)
    results = aotc.load(path, emulate=target != "cpu").run(None, feed)
    for result, (_, expected) in zip(results, CASES.values(), strict=True):
        assert_close([result], [np.asarray(expected)], tolerance(expected))


@pytest.mark.parametrize(
    ("text", "shapes", "equation"),
    [
        ("y[n, m] += x[n, k] * w[k, m]", [(5, 6), (6, 7)], "nk,km->nm"),
        ("y[m, n] += w[m, k] * x[n, k]", [(7, 6), (5, 6)], "mk,nk->mn"),
        ("y[b, h, i, j] += q[b, i, h, d] * k[b, j, h, d]", [(2, 5, 3, 4), (2, 6, 3, 4)], "bihd,bjhd->bhij"),
        ("y[s, t, n] += x[n, h, d] * w[d, s, h, t]", [(5, 3, 4), (4, 2, 3, 6)], "nhd,dsht->stn"),
    ],
)
def test_a_contraction_is_one_matmul(text, shapes, equation):
    inputs = [noise(*shape) for shape in shapes]
    graph = graph_of(text, inputs)
    assert (count(graph, prim.MatMul), count(graph, prim.Reduce), count(graph, prim.Elementwise)) == (1, 0, 0)
    assert_close(evaluate.run(graph, inputs), [np.einsum(equation, *inputs)])


def test_a_chain_of_products_starts_with_the_cheapest():
    inputs = [noise(50, 40), noise(40, 30), noise(30, 2)]
    graph = graph_of("y[i, l] += a[i, j] * b[j, k] * c[k, l]", inputs)
    assert [node.size for node in graph.nodes if isinstance(node.op, prim.MatMul)] == [80, 100]


IMAGE = "x[n, g, c, stride * i + dilation * r - pad, stride * j + s - pad]"
RANGES = "where i in range(rows), j in range(columns)"
INSIDE = "0 <= stride * i + dilation * r - pad < x.shape[3] and 0 <= stride * j + s - pad < x.shape[4]"


@pytest.mark.parametrize(
    "right_side",
    [
        f"padded({IMAGE}) * w[g, o, c, r, s] {RANGES}",
        f"w[g, o, c, r, s] * {IMAGE} {RANGES}, {INSIDE}",
        f"({IMAGE} if {INSIDE} else 0.0) * w[g, o, c, r, s] {RANGES}",
        f"{IMAGE} * w[g, o, c, r, s] if {INSIDE} else 0 {RANGES}",
    ],
)
def test_a_convolution_is_one_conv(right_side):
    text = f"""
    def conv(x, w, *, stride, dilation, pad, rows, columns):
        y[n, g, o, i, j] += {right_side}
        return y
    """
    for stride, dilation, pad, (groups, channels) in itertools.product(
        [1, 2], [1, 2], [-1, 0, 2], [(1, 3), (4, 1)]
    ):
        x, w = noise(2, groups, channels, 12, 11), noise(groups, 2, channels, 3, 2)
        image = np.pad(x, [(0, 0)] * 3 + [(pad, pad)] * 2) if pad >= 0 else x[..., 1:-1, 1:-1]
        windows = np.lib.stride_tricks.sliding_window_view(image, (2 * dilation + 1, 2), (3, 4))
        expected = np.einsum("ngcijrs,gocrs->ngoij", windows[..., ::stride, ::stride, ::dilation, :], w)
        sizes = {"rows": expected.shape[3], "columns": expected.shape[4]}
        graph = graph_of(text, [x, w], stride=stride, dilation=dilation, pad=pad, **sizes)
        assert (count(graph, prim.Conv), count(graph, prim.Elementwise)) == (1, 0)
        assert_close(evaluate.run(graph, [x, w]), [expected])


def test_random_subscripts_are_right_or_refused():
    """Python's own loops say what each statement gives, or that it leaves its tensor."""
    random, x, refused = np.random.default_rng(7), noise(9), 0
    for _ in range(150):
        a, b, c, d, e = (int(n) for n in random.integers([-2, -2, -2, 1, -2], [3, 3, 9, 4, 6]))
        forms = ["{}", "({}) // {d}", "({}) % 10", "min({}, 8)", "abs({})", "({}) * k"]
        subscript = random.choice(forms).format(f"{a} * i + {b} * k + {c}", d=d)
        condition = random.choice(
            [f"0 <= {subscript} < 9", f"i + k < {e}", f"i != {e} or k > 1", f"k % 2 == {e % 2}"]
        )
        text = f"y[i] += x[{subscript}] where i in range(4), k in range({e}, {e + 4}, {d}), {condition}"
        points = [{"i": i, "k": k} for i in range(4) for k in range(e, e + 4, d)]
        reads = [(point["i"], eval(subscript, point)) for point in points if eval(condition, point)]
        if not all(0 <= position < 9 for _, position in reads):
            refused += 1
            with pytest.raises(aotc.Error, match="axis 0 of x has size 9"):
                graph_of(text, [x])
            with pytest.raises(aotc.Error, match="axis 0 of x"):
                evaluate.run(graph_of(text, [x], open_sizes=True), [x])
            continue
        expected = np.float32([sum(x[position] for i, position in reads if i == row) for row in range(4)])
        np.testing.assert_allclose(
            evaluate.run(graph_of(text, [x]), [x])[0], expected, atol=1e-5, err_msg=text
        )
    assert 30 < refused < 120


@pytest.mark.parametrize(
    ("text", "problem", "marks"),
    [
        ("y[i] += x[i, k] * v[k]", "k runs over axis 1 of x, of size 6, and axis 0 of v, of size 4", "k k"),
        (
            "y[i] = x[i, 0] - x[i + 1, 0]",
            "axis 0 of x has size 5, but this subscript is 5 when i = 4",
            "i + 1",
        ),
        ("y[i] = x[i, -1]", "this subscript is -1", "-1"),
        ("y[é] = x[é, k] where k in range(2, 7)", "k is not on the left side", "k"),
        ("y[i] += x[i, k] where k in range(2, 7)", "this subscript is 6 when k = 6", "k"),
        ("y[i - 1] = x[i, 0]", "axis 0 of y has size 4, but this subscript is -1", "i - 1"),
        ("y[i] += x[i + k, 0] where k in range(9)", "axis 0 of x is too short", "i + k"),
        ("y[i] = x[i]", "x has shape [5, 6], so it takes 2 subscripts", "x[i]"),
        ("y[i] = x[i, 0] + x", "so it needs subscripts", "x"),
        ("y[i] = x[i, 0] + eps", "nothing gives the range of eps", "eps"),
        ("y[i] = x[i, i / 2]", "a subscript must be an integer", "i / 2"),
        ("y[i] = x[i, 0:2]", "no such expression", "0:2"),
        ("y[i] = sigmod(x[i, 0])", "Did you mean sigmoid?", "sigmod"),
        ("y[i] = max(x[i, 0])", "max does not take these arguments", "max(x[i, 0])"),
        ("y[i] = x[i, 0] & 1", "takes integers or booleans", "x[i, 0] & 1"),
        ("y[i] = y[i - 1] + x[i, 0]", "only the element that it writes", "y[i] y[i - 1]"),
        ("y[i] = y[i] + x[i, 0]", "there is no tensor y here", "y[i]"),
        ("y[int64(x[i, 0])] += 1", "nothing gives the shape of y", "int64(x[i, 0])"),
        ("y[i] += x[i, k] where k in range(i)", "a range takes whole numbers", "range(i)"),
        ("x[i] = 2 * x[i]", "the operator has no input", "x[i]"),
        ("y[i] = x[i, 0] + sum([k for k in i])", "no comprehensions", "[k for k in i]"),
        ("y[i] -= x[i, 0]", "this is not a statement", "y[i] -= x[i, 0]"),
        ("y[i] |= x[i, 0]", "this is not a statement", "y[i] |= x[i, 0]"),
        ("y[i] max= x[i, 0] $ 2", "this is not index notation", "$"),
    ],
)
def test_an_error_points_at_its_cause(text, problem, marks):
    with pytest.raises(aotc.Error) as caught:
        graph_of(text, [noise(5, 6), noise(4)][: 1 + ("v[" in text)])
    _, line, carets, *_ = str(caught.value).splitlines()
    assert problem in str(caught.value)
    assert line.strip() == text
    marked = "".join(c if mark == "^" else " " for c, mark in zip(line, carets, strict=False))
    assert " ".join(marked.split()) == marks
