"""What a right result is: onnxruntime's or `onnx.reference`'s, give or take what rounding can do."""

import warnings

import numpy as np
from onnx import helper
from onnx.reference import ReferenceEvaluator

from aotc.compare.wide import WideInterpreter
from aotc.frontend import import_model
from aotc.ir import evaluate
from aotc.ir import primitives as prim

_TOLERANCES = {2: 4e-3, 4: 1e-4, 8: 1e-9}  # by a float's bytes
_NOISE_ULPS, _NOISY_RUNS, _SPREAD_FACTOR = 4, 6, 4
# ONNX does not say what these make of NaN, and the last of them of infinity.
_ORDERING = {"ArgMax", "ArgMin", "GlobalMaxPool", "Hardmax", "MaxPool", "ReduceMax", "ReduceMin", "TopK"}
_ORDERING |= {"ScatterElements", "Sign"}
_FINITE_ONLY = {"DynamicQuantizeLinear", "QuantizeLinear", "Resize", "ConvTranspose", "LSTM", "GRU"}
_FINITE_ONLY |= {"GridSample", "LRN", "LpNormalization"}
_NEVER_EMPTY = {"Einsum", "InstanceNormalization"}  # onnxruntime crashes
_EXACT = {"abs", "bitcast", "ceil", "copy", "floor", "max", "min", "neg", "round", "trunc", "where"}
_BOUNDED = {"cos", "erf", "expm1", "log1p", "sigmoid", "sin", "tanh"}  # onnxruntime's errors are absolute


def is_defined(node, feeds):
    inputs = [feeds[name] for name in node.input if name]
    floats = [x for x in inputs if x.dtype.kind == "f"]
    if node.op_type in _NEVER_EMPTY and not all(x.size for x in inputs):
        return False
    if node.op_type in _ORDERING and any(np.isnan(x).any() for x in floats):
        return False
    if node.op_type in _FINITE_ONLY and not all((abs(x) < 1e4).all() for x in floats):
        return False
    if node.op_type in ("Div", "Mod") and not floats:
        a, b = inputs
        return b.all() and not ((b == -1).any() and (a == np.iinfo(a.dtype).min).any())
    if node.op_type == "Cast" and floats:
        to = helper.tensor_dtype_to_np_dtype(node.attribute[0].i)
        x = floats[0].astype(float)
        return to.kind in "fb" or ((x >= np.iinfo(to).min) & (x < np.iinfo(to).max)).all()
    return True


def is_disputed(node, feeds, results):
    """Whether this is one of the corners where the two oracles are known to differ at times."""
    arrays = [*feeds.values(), *results]
    is_integer_arithmetic = results[0].dtype.kind in "iu" and node.op_type.startswith(
        ("Reduce", "Pow", "Mod")
    )
    is_special = any(x.dtype.kind == "f" and not (abs(x.astype(float)) < 1e15).all() for x in arrays)
    return is_integer_arithmetic or is_special or any(x.size == 0 for x in arrays)


def by_reference(model, feeds):
    """None where it fails."""
    with warnings.catch_warnings(action="ignore"):
        try:
            return [np.asarray(y) for y in ReferenceEvaluator(model).run(None, feeds)]
        except Exception:  # it raises whatever NumPy does
            return None


def is_near(actual, expected):
    return actual.shape == expected.shape and not _far(actual, expected).any()


def mismatch(case, sample, results):
    """What is wrong with the results of a sample, in words, or None."""
    expected = [case.values[name].arrays[sample] for name in case.outputs]
    if all(a.dtype == e.dtype and is_near(a, e) for a, e in zip(results, expected, strict=True)):
        return None
    model, feeds = case.model(), case.feeds(sample)
    second_opinions = by_reference(model, feeds) or expected
    outputs = zip(case.outputs, results, expected, second_opinions, _spreads(model, feeds), strict=True)
    for name, actual, first, second, spread in outputs:
        where = f"{name} in sample {sample}"
        if spread is None:
            continue
        if (actual.dtype, actual.shape) != (first.dtype, first.shape):
            return f"{where} is {actual.dtype}{list(actual.shape)}, not {first.dtype}{list(first.shape)}"
        slack = _SPREAD_FACTOR * spread if spread.shape == first.shape else 0
        wrong = _far(actual, first, slack)
        if second.shape == first.shape:
            wrong &= _far(actual, second, slack)
        if wrong.any():
            at = tuple(map(int, np.argwhere(wrong)[0]))
            return f"{where} has {wrong.sum()} of {wrong.size} wrong: {actual[at]} at {at}, not {first[at]}"
    return None


def _far(actual, expected, slack=0):
    """A few huge elements must not excuse the rest, so the tolerance follows a quantile."""
    with np.errstate(all="ignore"):
        difference = abs(actual.astype(float) - expected.astype(float))
        is_same = (actual == expected) | ((actual != actual) & (expected != expected)) | np.isinf(slack)
        if expected.dtype.kind != "f":
            return np.asarray(~is_same & (np.maximum(difference, 1) > slack))
        sizes = np.nan_to_num(abs(expected.astype(float)), nan=0, posinf=0)
        typical = np.quantile(sizes, 0.9) if sizes.size else 0
        tolerance = _TOLERANCES[expected.itemsize] * (sizes + typical) + np.finfo(expected.dtype).tiny
        return np.asarray(~is_same & ~(difference <= tolerance + slack))


def _spreads(model, feeds):
    """How far each element moves when every rounding is a few ulp off; None where even the shape does.

    The imported graph serves only for this allowance, never for the value to expect.
    """
    graph, signature = import_model(model)
    inputs = [feeds[spec.name] for spec in signature.inputs]
    wide = [x.astype(float) if x.dtype.kind == "f" else x for x in inputs]
    runs = []
    with np.errstate(all="ignore"):
        for seed in range(_NOISY_RUNS):
            runs += [_Noisy(seed).run(graph, inputs), _NoisyWide(_NOISY_RUNS + seed).run(graph, wide)]
        return list(map(_spread, zip(*runs, strict=True)))


def _spread(versions):
    if len({x.shape for x in versions}) > 1:
        return None
    stack = np.array(versions, float)
    is_steady = ((stack == stack[0]) | (np.isnan(stack) & np.isnan(stack[0]))).all(0)
    return np.where(is_steady, 0, np.nan_to_num(np.ptp(stack, 0), nan=np.inf, posinf=np.inf))


class _Noisy(evaluate._Interpreter):
    def __init__(self, seed):
        super().__init__()
        self._rng = np.random.default_rng(seed)

    def _step(self, node, inputs):
        op = node.op
        function = op.function if isinstance(op, prim.Elementwise) else None
        is_sum = isinstance(op, prim.MatMul | prim.Conv | prim.Scan | prim.Reduce)
        is_sum = is_sum and getattr(op, "kind", "add") in ("add", "mul")
        if not (is_sum or (function and function not in _EXACT)) or node.dtype.kind != "f":
            return super()._step(node, inputs)
        if function in ("div", "pow"):  # aotc does not promise the sign of a zero
            inputs = [np.where(x == 0, x * self._signs(x), x) for x in inputs]
        y = super()._step(node, inputs)
        size = super()._step(node, list(map(abs, inputs))) if is_sum else abs(y) + (function in _BOUNDED)
        info = np.finfo(node.dtype)
        ulp = info.eps * size + info.smallest_subnormal * (y != 0)
        noise = np.nan_to_num(ulp, posinf=0) * self._signs(y) * self._rng.uniform(0.5, 1, y.shape)
        noise = noise * (1 if info.bits == 16 else _NOISE_ULPS)
        # A sum that cancels to within its rounding may also be exactly 0, which a division turns infinite.
        return np.asarray(np.where(is_sum & (abs(y) < noise), 0, y + noise), y.dtype)

    def _signs(self, x):
        return (self._rng.integers(2, size=x.shape) * 2 - 1).astype(x.dtype)


class _NoisyWide(_Noisy, WideInterpreter):
    """Free of the overflows that another order of operations might avoid."""
