import numpy as np
import pytest

from aotc.ir import evaluate, ops
from aotc.ir import primitives as prim
from tests.graphs import Compiled, assert_close, conv, noise, trace

CONVS = {
    "few channels": (3, 20, (5, 5), {"stride": 2, "pad": 2}, "matmul"),
    "pointwise": (24, 20, (1, 1), {}, "matmul"),
    "strided": (17, 33, (3, 3), {"stride": 2, "pad": 1}, "matmul"),
    "grouped": (32, 24, (3, 3), {"pad": 1, "groups": 4}, "matmul"),
    "fast": (37, 41, (3, 3), {"pad": 1}, "winograd"),
    "fast and dilated": (32, 64, (3, 3), {"pad": 2, "dilation": 2}, "winograd"),
    "fast with large filters": (320, 128, (3, 3), {}, "winograd"),
    "fast along one axis": (64, 64, (7,), {"pad": 9, "dilation": 3}, "winograd"),
    "depthwise": (37, 37, (3, 3), {"pad": 1, "groups": 37}, "depthwise"),
    "depthwise and strided": (48, 48, (5, 5), {"stride": 2, "pad": 2, "groups": 48}, "depthwise"),
    "depthwise along one axis": (16, 16, (3,), {"pad": 4, "dilation": 4, "groups": 16}, "depthwise"),
    "multiplied depthwise": (6, 12, (3, 3), {"pad": 1, "groups": 6}, "reduce_columns"),
    "three axes": (9, 10, (2, 3, 2), {"pad": 1}, "matmul"),
}


def mixed(x):
    """The fast algorithms are not for a model's first product."""
    return conv(x, x.shape[1], (1,) * (x.rank - 2), seed=7)


@pytest.mark.parametrize("name", CONVS)
def test_convolution(compiled, target, name):
    channels, outputs, window, options, kind = CONVS[name]
    space = ["h", "w", "d"][: len(window)]
    model = compiled(
        lambda x: ops.maximum(conv(mixed(x), outputs, window, **options), -0.5),
        ["n", channels, *space],
        n=1,
        h=28 if window[1:] else 500,
        w=28,
    )
    model.check(n=2, h=7, w=5, d=3)
    model.check(n=1, h=19 if window[1:] else 301, w=22, d=2)
    assert target != "cpu" or any(kind in name for name in model.program.kernel_sources)


@pytest.mark.parametrize("outlier", [np.nan, np.inf, 1e9])
def test_a_fast_convolution_keeps_an_outlier_to_its_own_windows(tmp_path, outlier):
    graph = trace(lambda x: conv(mixed(x), 32, (3, 3), pad=1), [1, 32, 24, 24])
    model, x = Compiled(graph, "cpu", tmp_path), noise(1, 32, 24, 24)
    x[0, 3, 9, 13], x[..., 16:, :] = outlier, 0
    [result], [expected] = model.run(x), evaluate.run(graph, [x])
    assert any("winograd" in name for name in model.program.kernel_sources)
    assert_close([result[..., 8:11, 12:15]], [expected[..., 8:11, 12:15]])
    expected = expected.copy()
    result[..., 8:11, 12:15] = expected[..., 8:11, 12:15] = 0
    np.testing.assert_allclose(result, expected, rtol=1e-5, atol=2e-5)
    assert not result[..., 17:, :].any()


def test_zeros_padded_by_an_operator_of_their_own(compiled):
    def function(x):
        return conv(ops.pad(x, [0, 0, 0, 2], [0, 0, 1, 3]), 20, (3, 3), stride=2, groups=20)

    model = compiled(function, ["n", 20, "h", "w"])
    model.check(n=2, h=9, w=30)
    model.check(n=1, h=2, w=1)


@pytest.mark.parametrize("outputs", [1, 4, 12, 24])
def test_few_outputs(compiled, outputs):
    model = compiled(lambda x: conv(x, outputs, (3, 3), stride=2, pad=1), [1, 48, "h", "w"], h=40, w=40)
    model.check(h=9, w=13)


def test_a_constant_image_with_filters_that_are_an_input(compiled):
    def function(w):
        image = ops.full(w.builder, (1, 200, 200, 16), 2, w.dtype)
        return ops.conv(image, w, prim.Conv((9, 9), (1, 1), (0, 0), 16), (0, 0))

    compiled(function, [3, 3, 1, 16]).check()
