"""Every template on each generation's own code. The slow tests take every target."""

import numpy as np
import pytest

from aotc.ir import evaluate, ops
from aotc.targets.gpus import GPUS
from tests.gpu.launches import launches
from tests.graphs import assert_close, conv, inputs_for, layer_norm, softmax, weights

ONE_OF_EACH = ["gfx900", "gfx942", "gfx1151", "gfx1201", "sm_80"]
TARGETS = [
    pytest.param(name, marks=() if name in ONE_OF_EACH else pytest.mark.slow)
    for name in GPUS
    if name != "gfx1031"
]


def everything(x, half, codes):
    image = ops.moveaxis(x.reshape(1, 7, 10, 72), -1, 1)
    return [
        softmax(x @ x.transpose(1, 0) / 72) @ x,
        layer_norm(ops.tanh(x @ weights(x, 72, 260))),
        ops.reduce("argmax", x, 0),
        conv(image, 72, (3, 3), pad=1, groups=72),
        x[:1] @ weights(x, 72, 40),
        codes @ weights(x, 72, 36, dtype=np.int8),
        (half @ weights(half, 202, 85)).astype(np.dtype("f4")),
        (half.transpose(1, 0) @ half).astype(np.dtype("f4")),
    ]


@pytest.mark.parametrize("target", TARGETS)
def test_every_template(compiled, target):
    model = compiled(everything, [70, 72], ("f2", [45, 202]), ("u1", [33, 72]), target=target)
    inputs = inputs_for(model.graph)
    results, expected = model.run(*inputs), evaluate.run(model.graph, inputs)
    assert_close(results[:-2], expected[:-2])
    assert_close(results[-2:], expected[-2:], 1e-3)
    assert {"attention", "matmul", "matvec", "reduce", "depthwise"} <= set(model.kinds)


@pytest.mark.parametrize("target", ["gfx942", "gfx1100", "gfx1201"])
def test_the_matrix_units_do_all_the_multiplying(compiled, target):
    model = compiled(lambda x: x @ weights(x, 256, 512), ("f2", [384, 256]), target=target)
    model.check(tolerance=1e-3)
    profiles = launches(model)
    assert sum(launch.matrix_instructions for launch in profiles) == 384 * 256 * 512 // 16**3
    assert not any(launch.lds_conflict_cycles for launch in profiles)
