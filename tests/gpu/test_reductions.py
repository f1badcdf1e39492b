import numpy as np
import pytest

from aotc.ir import ops
from tests.gpu.launches import kinds, launches
from tests.graphs import conv, layer_norm, noise, softmax


@pytest.mark.parametrize("function", [softmax, layer_norm])
def test_a_norm_reads_its_input_once(compiled, function):
    model = compiled(function, ["rows", 776], rows=128)
    model.check(rows=37)
    [launch] = launches(model, rows=128)
    assert launch.bytes_loaded < 1.05 * 4 * 128 * 776 and launch.coalescing > 0.95


def test_a_row_too_long_for_registers_is_read_again(compiled):
    model = compiled(softmax, ["rows", "length"], rows=2000, length=100)
    for length in (1, 100, 128, 129, 5000):
        model.check(rows=5, length=length)
        assert kinds(model, rows=5, length=length) == ["reduce"]


def test_a_value_that_is_also_read_elsewhere_is_not_taken_from_registers(compiled):
    compiled(lambda x: x - x.max(1, keepdims=True) + x[:, ::-1], [9, 64]).check()


@pytest.mark.parametrize("axis", [0, 1])
def test_teams_of_several_waves_agree_on_the_first_extreme(compiled, axis):
    shape = [3000, 12] if axis == 0 else [3, 6000]
    x = np.round(noise(*shape))
    x[2, 2] = x[1, 2] = x[2, 7] = np.nan
    compiled(lambda x: [ops.reduce("argmax", x, axis), x.min(axis)], shape).check(x)


@pytest.mark.parametrize(("shape", "axes"), [([2, "n"], 1), (["n", 8], 0), (["n", 3, 4], (0, 2))])
def test_few_long_rows_fill_the_card(compiled, shape, axes):
    model = compiled(lambda x: [x.max(axes), layer_norm(x, axes)], shape, n=600_001)
    for n in (1, 77, 40_001):
        model.check(n=n, tolerance=1e-4)
    assert launches(model, n=600_001)[0].waves >= 160


@pytest.mark.parametrize("side", [8, 256])
def test_a_group_norm_as_pytorch_spells_it_follows_memory(compiled, side):
    def normalized(x):
        y = conv(ops.moveaxis(x, -1, 1), 48, (1, 1))
        rows = layer_norm(y.reshape(y.shape[0], 12, -1).astype(np.dtype("f4")))
        return ops.moveaxis(ops.tanh(rows.astype(y.dtype).reshape(*y.shape)), 1, -1)

    model = compiled(normalized, ("f2", ["n", "h", "w", 8]), n=1, h=side, w=side)
    for n, h, w in [(1, 1, 1), (2, 7, 5), (1, 0, 3)]:
        model.check(n=n, h=h, w=w, tolerance=4e-3)
    _, *norm = launches(model, n=1, h=64, w=64)
    # At most three reads and a write of the image, and the partial sums.
    assert sum(launch.distinct_bytes for launch in norm) < 5 * 2 * 48 * 64 * 64
