"""Seeded properties of the symbolic integers: whatever form an expression takes, it keeps its value."""

import operator
import random

import numpy as np
import pytest

from aotc.ir import indexing, shapes
from aotc.ir import symbolic as sym

N, M, K = sym.size("n", 8), sym.size("m", 8, least=1), sym.value("k", 3)
INDICES = sym.index("i", N), sym.index("j", M * 4), sym.index("c", 6)
LEAVES = (N, M, K, *INDICES)
POINTS = 200
SEEDS = range(4)

# Each operation on symbols, and on NumPy's integers.
OPERATIONS = [
    *[(operator.add, np.add), (operator.sub, np.subtract), (operator.mul, np.multiply)] * 2,
    *[(sym.floordiv, np.floor_divide), (sym.mod, np.mod)] * 3,
    (sym.minimum, np.minimum),
    (sym.maximum, np.maximum),
    (sym.less, np.less),
    (sym.equal, np.equal),
    (sym.within, lambda a, b: (a >= 0) & (a < b)),
    (lambda a, b: sym.negate(sym.at_least(a, b)), np.less),
    (lambda a, b: sym.either(sym.less(a, 0), sym.equal(b, 2)), lambda a, b: (a < 0) | (b == 2)),
    (lambda a, b: sym.select(sym.less(a, 3), b, a), lambda a, b: np.where(a < 3, b, a)),
]


class Points:
    """Values for the variables, each in its range, and random expressions beside their values there."""

    def __init__(self, seed):
        self.choices, draw = random.Random(seed), np.random.default_rng(seed).integers
        n, m = draw(1, 10, POINTS), draw(1, 6, POINTS)
        values = (n, m, draw(-9, 10, POINTS), draw(0, n), draw(0, m * 4), draw(0, 6, POINTS))
        self.values = indexing.binding(LEAVES, values)

    def of(self, expression):
        return np.broadcast_to(sym.evaluate(expression, self.values.__getitem__), POINTS)

    def expression(self, depth):
        if depth == 0 or self.choices.random() < 0.15:
            leaf = self.choices.choice([*LEAVES, *LEAVES, -3, -1, 0, 1, 2, 3, 4, 6, 8, 12])
            return leaf, self.of(leaf)
        on_symbols, on_numbers = self.choices.choice(OPERATIONS)
        divides = on_symbols in (sym.floordiv, sym.mod)
        (a, x), (b, y) = (
            self.expression(depth - 1),
            self.expression(min(depth - 1, 1) if divides else depth - 1),
        )
        if divides and not y.all():  # a divisor is taken not to be zero
            return a, x
        return on_symbols(a, b), on_numbers(x, y).astype(np.int64)

    def expressions(self, count):
        return [self.expression(self.choices.randint(2, 4)) for _ in range(count)]


@pytest.mark.parametrize("seed", [*SEEDS, *(pytest.param(s, marks=pytest.mark.slow) for s in range(4, 200))])
def test_simplifying_keeps_the_value_and_what_is_proved_is_true(seed):
    points = Points(seed)
    for expression, values in points.expressions(200):
        assert (points.of(expression) == values).all(), expression
        assert (points.of(indexing.recombine(expression)) == values).all(), expression
        low, high = sym.bounds(expression)
        assert low <= values.min() and values.max() <= high, expression
        assert not sym.proves(expression - int(values.min()) - 1), expression
        assert not sym.proves(int(values.max()) - expression - 1), expression


@pytest.mark.parametrize("seed", SEEDS)
def test_substituting_is_evaluating(seed):
    points = Points(seed)
    for expression, values in points.expressions(50):
        first = {atom: int(value[0]) for atom, value in points.values.items()}
        assert sym.substitute(expression, first) == values[0]
        other, points_of_other = points.expression(1)
        moved = points.values | {K.atom: points_of_other}
        if "//" not in repr(expression) and "%" not in repr(expression):
            actual = points.of(sym.substitute(expression, {K.atom: other}))
            assert (actual == sym.evaluate(expression, moved.__getitem__)).all()


@pytest.mark.parametrize("seed", SEEDS)
def test_equal_polynomials_are_one_object(seed):
    points = Points(seed)
    for _ in range(30):
        a, b, c = (points.expression(2)[0] for _ in range(3))
        assert (a + b) * c - b * c == c * a
        if b != 0:
            quotient, rest = sym.divide(a, b)
            assert (points.of(quotient * b + rest) == points.of(a)).all()


@pytest.mark.parametrize("seed", SEEDS)
def test_a_reshape_and_its_inverse_leave_no_division(seed):
    choices = random.Random(seed)
    for _ in range(10):
        shape = tuple(choices.choice([N, M, 1, 2, 3, 8]) for _ in range(4))
        cut = choices.randint(1, 3)
        merged = sym.product(shape[:cut]), sym.product(shape[cut:])
        index = indexing.axes(shape)
        assert shapes.reindex(shapes.reindex(index, shape, merged), merged, shape) == index


def test_slices_of_an_open_axis_are_pythons():
    ends = [None, -(2**63), -7, -3, -1, 0, 1, 4, 7, 2**63 - 1]
    for start in ends:
        for stop in ends:
            for step in (1, 3, -1, -2):
                first, length = shapes.sliced(N, start, stop, step)
                for size in range(7):
                    at = {N.atom: size}
                    # Backwards from before the axis, ONNX starts at 0 and Python gives nothing.
                    begin = 0 if step < 0 and start is not None and start < -size else start
                    positions = [
                        sym.substitute(first, at) + step * i for i in range(sym.substitute(length, at))
                    ]
                    assert positions == list(range(size)[begin:stop:step]), (start, stop, step, size)
