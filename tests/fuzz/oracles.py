"""What a right result is: onnxruntime's or `onnx.reference`'s, give or take what rounding can do."""

import warnings
from functools import partial

import ml_dtypes
import numpy as np
from onnx import helper
from onnx.reference import ReferenceEvaluator

from aotc.ir import dtypes
from tests.fuzz.rounding import spreads

_TOLERANCES = {1: 0, 2: 4e-3, 4: 1e-4, 8: 1e-9}  # by a float's bytes
_SPREAD_FACTOR, _NOISY_RUNS = 4, (6, 20)
# ONNX does not say what these make of NaN, and the last of them of infinity.
_ORDERING = {"ArgMax", "ArgMin", "GlobalMaxPool", "Hardmax", "MaxPool", "ReduceMax", "ReduceMin", "TopK"}
_ORDERING |= {"ScatterElements", "Sign"}
_FINITE_ONLY = {"DynamicQuantizeLinear", "QuantizeLinear", "Resize", "ConvTranspose", "LSTM", "GRU"}
_FINITE_ONLY |= {"GridSample", "LRN", "LpNormalization"}
_NEVER_EMPTY = {"Einsum", "InstanceNormalization"}  # onnxruntime crashes


def is_defined(node, feeds):
    inputs = [feeds[name] for name in node.input if name]
    floats = [x for x in inputs if dtypes.is_float(x.dtype)]
    if node.op_type in _NEVER_EMPTY and not all(x.size for x in inputs):
        return False
    if node.op_type in _ORDERING and any(np.isnan(x).any() for x in floats):
        return False
    if node.op_type in _FINITE_ONLY and not all((abs(x) < 1e4).all() for x in floats):
        return False
    if node.op_type == "LogSoftmax" and any((x == np.inf).any() for x in floats):
        return floats[0].dtype != np.float64  # where both oracles depart from ONNX's own expansion
    if node.op_type in ("Div", "Mod") and not floats:
        a, b = inputs
        return b.all() and not ((b == -1).any() and (a == np.iinfo(a.dtype).min).any())
    if node.op_type == "Cast" and floats:
        to = helper.tensor_dtype_to_np_dtype(node.attribute[0].i)
        x = floats[0].astype(float)
        return (
            not dtypes.is_integer(to)
            or ((x >= ml_dtypes.iinfo(to).min) & (x < ml_dtypes.iinfo(to).max)).all()
        )
    return True


def is_disputed(node, feeds, results):
    """Whether this is one of the corners where the two oracles are known to differ at times."""
    arrays = [*feeds.values(), *results]
    is_integer_arithmetic = results[0].dtype.kind in "iu" and node.op_type.startswith(
        ("Reduce", "Pow", "Mod", "Einsum")
    )
    is_special = any(dtypes.is_float(x.dtype) and not (abs(x.astype(float)) < 1e15).all() for x in arrays)
    has_fp32_scale = node.op_type == "Attention" and results[0].dtype == np.float64  # in onnxruntime
    return is_integer_arithmetic or is_special or has_fp32_scale or any(x.size == 0 for x in arrays)


def by_reference(model, feeds):
    """None where it fails."""
    with warnings.catch_warnings(action="ignore"):
        try:
            return [np.asarray(y) for y in ReferenceEvaluator(model).run(None, feeds)]
        except Exception:  # it raises whatever NumPy does
            return None


def is_near(actual, expected):
    return actual.shape == expected.shape and not _far(actual, expected).any()


def mismatch(case, sample, results, precision="full"):
    """What is wrong with the results of a sample, in words, or None."""
    expected = [case.values[name].arrays[sample] for name in case.outputs]
    if all(a.dtype == e.dtype and is_near(a, e) for a, e in zip(results, expected, strict=True)):
        return None
    # Among many ties, a few noisy runs leave some unflipped by chance.
    few, many = (partial(_unexcused, case, sample, results, precision, count) for count in _NOISY_RUNS)
    return few() and many()


def _unexcused(case, sample, results, precision, noisy_runs):
    model, feeds = case.model(), case.feeds(sample)
    expected = [case.values[name].arrays[sample] for name in case.outputs]
    second_opinions = by_reference(model, feeds) or expected
    allowances = spreads(model, feeds, precision, noisy_runs)
    outputs = zip(case.outputs, results, expected, second_opinions, allowances, strict=True)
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
        if not dtypes.is_float(expected.dtype):
            return np.asarray(~is_same & (np.maximum(difference, 1) > slack))
        sizes = np.nan_to_num(abs(expected.astype(float)), nan=0, posinf=0)
        typical = np.quantile(sizes, 0.9) if sizes.size else 0
        tolerance = _TOLERANCES[expected.itemsize] * (sizes + typical) + float(
            ml_dtypes.finfo(expected.dtype).tiny
        )
        return np.asarray(~is_same & ~(difference <= tolerance + slack))
