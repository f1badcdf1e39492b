"""A graph being drawn. onnxruntime runs each node as it is added, on every sample. That proves the node
valid, and gives its shapes and the values to expect."""

import random
from contextlib import contextmanager

import numpy as np
import onnxruntime
from onnx import helper
from onnx.reference import ReferenceEvaluator

from tests.fuzz.case import Value, is_fixed, model_of, reads, size_of
from tests.fuzz.oracles import by_reference, is_defined, is_disputed, is_near

SAMPLES = 4
_SPECIAL_FLOATS = (np.nan, np.inf, -np.inf, 0.0, -0.0)


class Invalid(Exception):
    """The move does not apply here, or ONNX does not settle its result."""


def require(condition):
    if not condition:
        raise Invalid


class Draft:
    def __init__(self, seed):
        self.random, self.rng = random.Random(seed), np.random.default_rng(seed)
        self.nodes, self.values = [], {}
        self.pool = []  # the values that later moves may use again
        self.most_elements, self.mood, self.has_empty_sample = 20_000, "plain", False
        self._prefix, self._count = f"g{seed}_", 0

    def chance(self, probability):
        return self.random.random() < probability

    def pick(self, *options):
        require(options)
        return self.random.choice(options)

    def between(self, low, high):
        require(low <= high)
        return self.random.randint(low, high)

    def axis(self, x):
        """Sometimes counted from the end."""
        return self.between(-x.rank, x.rank - 1)

    def axes(self, x):
        return self.random.sample(range(x.rank), self.between(1, x.rank))

    def open_size(self, *options):
        sizes = [self.pick(*options) for _ in range(SAMPLES)]
        if self.has_empty_sample and self.chance(0.5):
            sizes[-1] = 0
        return size_of(sizes)

    def name(self):
        self._count += 1
        return f"{self._prefix}{self._count}"

    # Sources.

    def noise(self, shape, dtype, mood="plain"):
        dtype = np.dtype(dtype)
        if dtype.kind == "b":
            return np.asarray(self.rng.random(shape) < 0.6)
        if dtype.kind != "f":
            limits = np.iinfo(dtype)
            low, high = (limits.min, limits.max) if mood == "extreme" else (max(limits.min, -9), 9)
            return np.asarray(self.rng.integers(low, high, shape, dtype, endpoint=True))
        values = np.asarray(self.rng.standard_normal(shape))
        if mood == "whole":  # ties, zeros and halves
            values = np.rint(values * 3) / 2
        elif mood == "extreme":
            values = values * 10 ** self.rng.uniform(-1, 1, shape[-1:])
            values = values * np.finfo(dtype).max.astype(float) ** self.rng.uniform(-0.6, 0.6)
        elif mood == "special" and values.size:
            values.flat[self.rng.integers(values.size, size=2)] = self.rng.choice(_SPECIAL_FLOATS, 2)
        return np.asarray(values, dtype)

    def input(self, shape, dtype, make=None):
        shapes = [tuple(n if is_fixed(n) else n[k] for n in shape) for k in range(SAMPLES)]
        require(max(map(np.prod, shapes)) <= self.most_elements)
        make = make or (lambda sizes, sample: self.noise(sizes, dtype, self.mood if sample else "plain"))
        return self._add(
            Value(self.name(), tuple(np.asarray(make(s, k), dtype) for k, s in enumerate(shapes)))
        )

    def constant(self, array, dtype=None):
        return self._add(Value(self.name(), (np.array(array, dtype, order="C"),) * SAMPLES, is_constant=True))

    def integers(self, *numbers):
        return self.constant(numbers, np.int64)

    def weights(self, shape, dtype, depth=1):
        require(all(map(is_fixed, shape)))
        mood = self.mood if self.mood == "whole" or self.chance(0.05) else "plain"
        values = self.noise(tuple(shape), dtype, mood)
        if values.dtype.kind == "f":
            values = values / np.sqrt(max(depth, 1))
            values = values.astype(np.float16) if self.chance(0.1) else values  # these can be stored narrow
        return self.constant(values, dtype)

    def operand(self, shape, dtype):
        """A value that is already there, a weight or a new input."""
        known = [x for x in self.pool if (x.shape, x.dtype) == (tuple(shape), dtype)]
        if known and self.chance(0.6):
            return self.pick(*known)
        is_weight = all(map(is_fixed, shape)) and self.chance(0.6)
        return self.weights(shape, dtype) if is_weight else self.input(shape, dtype)

    def sizes(self, *sizes):
        """A shape as exporters compute one."""
        if all(map(is_fixed, sizes)):
            return self.integers(*sizes)
        parts = []
        for size in sizes:
            if is_fixed(size):
                parts.append(self.integers(size))
            else:
                x = self.pick(*(x for x in self.values.values() if size in x.shape))
                parts.append(self.op("Gather", self.op("Shape", x), self.integers(x.shape.index(size))))
        return self.op("Concat", *parts, axis=0) if len(parts) > 1 else parts[0]

    def size(self, size):
        """As a scalar."""
        return self.op("Squeeze", self.sizes(size))

    def _add(self, value):
        self.values[value.name] = value
        return value

    # Nodes.

    def op(self, kind, *inputs, **attributes):
        return self.ops(1, kind, *inputs, **attributes)[0]

    def ops(self, count, kind, *inputs, **attributes):
        names = [self.name() for _ in range(count)]
        node = helper.make_node(kind, [x.name if x else "" for x in inputs], names, **attributes)
        operands = [self.values[name] for name in reads(node)]
        model = model_of([node], [x.declaration() for x in operands], names)
        samples = [{x.name: x.arrays[k] for x in operands} for k in range(SAMPLES)]
        require(all(is_defined(node, feeds) for feeds in samples))
        try:
            if _has_narrow_type(node, operands):
                require(kind != "Loop")  # onnx.reference joins the results that it should stack
                session = ReferenceEvaluator(model)
            else:
                session = onnxruntime.InferenceSession(model.SerializeToString(), _OPTIONS)
            results = [list(map(np.asarray, session.run(None, feeds))) for feeds in samples]
        except Exception as error:  # onnxruntime's have no base class of their own
            raise Invalid from error
        for feeds, arrays in zip(samples, results, strict=True):
            require(all(x.size <= self.most_elements and x.ndim <= 6 for x in arrays))
            require([x.ndim for x in arrays] == [x.ndim for x in results[0]])
            if is_disputed(node, feeds, arrays):
                require(all(map(is_near, arrays, by_reference(model, feeds) or arrays)))
        self.nodes.append(node)
        return [self._add(Value(*pair)) for pair in zip(names, zip(*results, strict=True), strict=True)]

    @contextmanager
    def aside(self):
        """Takes out again whatever is added meanwhile, and puts the nodes in the list that it gives."""
        start, pool, taken = len(self.nodes), list(self.pool), []
        try:
            yield taken
        finally:
            taken += self.nodes[start:]
            self.nodes[start:], self.pool = [], pool
            for name in (name for node in taken for name in node.output):
                del self.values[name]

    def attempt(self, move, x):
        """The move's result, or None with the graph as it was."""
        before = list(self.nodes), dict(self.values), list(self.pool)
        try:
            with np.errstate(all="ignore"):
                y = move(self, x)
        except Invalid:
            self.nodes, self.values, self.pool = before
            return None
        self.pool.append(y)
        return y


def _has_narrow_type(node, operands):
    """onnxruntime cannot take or give an array of a type that NumPy lacks."""
    casts = [helper.tensor_dtype_to_np_dtype(a.i) for a in node.attribute if a.name == "to"]
    return any(dtype.type.__module__ == "ml_dtypes" for dtype in (*casts, *(x.dtype for x in operands)))


_OPTIONS = onnxruntime.SessionOptions()
_OPTIONS.log_severity_level, _OPTIONS.intra_op_num_threads = 4, 1
_OPTIONS.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
