import numpy as np
import pytest

import aotc
from aotc.ir import control, ops
from tests.graphs import noise, weights


def test_a_size_that_depends_on_data(compiled):
    model = compiled(lambda x: ops.exp(ops.take(x, ops.nonzero(x > 0))) + x.max(), ["n"])
    for x in (noise(100), -abs(noise(7)), noise(5000)):
        model.check(x)


def test_branches_of_different_shapes(compiled):
    def choose(x):
        shared = x * 3
        [y] = control.branch(
            x.builder,
            control.condition_of(x.sum() > 0),
            lambda: [shared],
            lambda: [ops.concat([x, shared + 1], 0)],
        )
        return y - 1

    model = compiled(choose, ["n"])
    model.check(abs(noise(5)))
    model.check(-abs(noise(9)))


def test_a_loop_that_grows_stacks_and_stops_early(compiled):
    def recur(x, state):
        def step(iteration, carried):
            hidden = ops.tanh(carried[0] @ weights(x, 8, 8) + x[iteration])
            history = ops.concat([carried[1], hidden], 0)
            return control.condition_of(x[iteration].max() < 5), [hidden, history], [hidden * 2]

        return control.loop(x.builder, x.shape[0], [state, state], step)

    model, x = compiled(recur, ["steps", 8], [1, 8]), noise(30, 8)
    model.check(x, noise(1, 8))
    x[4] = 9
    model.check(x, noise(1, 8))


def test_sizes_from_the_inputs_values_cannot_overflow(compiled):
    model = compiled(
        lambda shape: (
            ops.full(shape.builder, ops.to_dims(shape), 1, np.dtype("f4")).sum(0)
            + ops.full(shape.builder, ops.to_dims(shape), 2, np.dtype("f4"))
        ),
        (np.int64, [2]),
    )
    model.check(np.array([3, 4]))
    with pytest.raises(aotc.Error):
        model.run(np.array([2**32, 2**32]))
    model.check(np.array([2, 0]))
