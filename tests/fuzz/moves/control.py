"""Branches and loops, whose bodies are drawn like any other graph."""

import numpy as np
from onnx import helper

from tests.fuzz.case import is_fixed
from tests.fuzz.draft import require
from tests.fuzz.moves import move, some_move
from tests.fuzz.moves.views import each


def body(nodes, inputs, outputs):
    def declared(x):
        dtype = helper.np_dtype_to_tensor_dtype(x.dtype)
        return helper.make_tensor_value_info(x.name, dtype, [None] * x.rank)

    return helper.make_graph(nodes, "body", list(map(declared, inputs)), list(map(declared, outputs)))


@move("control", 2)
def branch(d, x):
    bodies, ends = [], []
    for _ in range(2):
        with d.aside() as nodes:
            y = x
            for _ in range(d.between(0, 2)):
                y = some_move(d, y, ["arithmetic", "epilogue", "view", "norm"])
            ends.append(d.op("Identity", y))
        bodies.append(body(nodes, [], ends[-1:]))
    require(len({(y.dtype, y.rank) for y in ends}) == 1)
    by_size = x.rank and d.chance(0.4)
    condition = (
        d.op("Less", d.size(d.pick(*x.shape)), d.constant(4, np.int64)) if by_size else d.input([], bool)
    )
    return d.op("If", condition, then_branch=bodies[0], else_branch=bodies[1])


@move("control", 2)
def loop(d, x):
    """It carries two values, which may swap places, and stacks a third."""
    start = d.operand(x.shape, x.dtype)
    sources = [d.constant(0, np.int64), d.constant(True), x, start]
    with d.aside() as nodes:
        inputs = _, proceed, a, b = [d.op("Identity", source) for source in sources]
        d.pool += [a, b]
        y = some_move(d, d.op(d.pick("Add", "Sub", "Mul"), a, b), ["epilogue", "norm"])
        require((y.shape, y.dtype) == (x.shape, x.dtype))
        carried = d.pick((y, a), (b, y), (y, b), (b, a))
        outputs = [d.op("Identity", z) for z in (proceed, *carried, d.pick(y, a))]
    rounds = d.input([], np.int64, lambda *_: d.between(1, 4)) if d.chance(0.6) else d.constant(3, np.int64)
    results = d.ops(3, "Loop", rounds, *sources[1:], body=body(nodes[len(inputs) :], inputs, outputs))
    d.pool += results
    return d.pick(*results)


@move("control")
def recurrent(d, x):
    require(
        x.rank == 3 and x.dtype == np.float32 and is_fixed(x.shape[2]) and all(min(each(n)) for n in x.shape)
    )
    (kind, gates), hidden = d.pick(("LSTM", 4), ("GRU", 3)), d.pick(3, 16)
    direction = d.pick("forward", "reverse", "bidirectional")
    count = 2 if direction == "bidirectional" else 1
    w, r = (d.weights([count, gates * hidden, n], x.dtype, n) for n in (x.shape[2], hidden))
    return d.pick(*d.ops(2, kind, x, w, r, hidden_size=hidden, direction=direction))
