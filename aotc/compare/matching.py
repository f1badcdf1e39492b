"""The rule for whether a bundle's outputs match onnxruntime's."""

import math
import os
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from aotc.bundle.dtypes import is_exact
from aotc.bundle.naming import format_shape
from aotc.compare import reference

Arrays = Mapping[str, NDArray[Any]]
Norm = Callable[[NDArray[Any]], float]

FLOAT_TOLERANCE = 1e-4
HALF_TOLERANCE = 1e-2
SENSITIVITY_FACTOR = 4


@dataclass(frozen=True)
class Verdict:
    name: str
    shape: tuple[int, ...]
    error: float  # the norm of the difference, over the reference's
    tolerance: float
    problem: str = ""  # a difference that no figure measures; the error is then infinite

    @property
    def matches(self) -> bool:
        return self.error <= self.tolerance


def judge(
    model_path: str | os.PathLike[str],
    feeds: Arrays,
    actual: Arrays,
    expected: Arrays,
    precision: str = "full",
) -> list[Verdict]:
    """A verdict on each output, given what the bundle and onnxruntime made of `feeds`.

    An output may differ by its type's tolerance or, if that is more, by four times what onnxruntime's own
    moves when the weights are nudged. At half precision the measure is the L2 norm, not the largest value.
    """
    norm, floor = (_l2_norm, HALF_TOLERANCE) if precision == "half" else (_largest, FLOAT_TOLERANCE)
    verdicts = [_first_verdict(name, actual[name], expected[name], norm, floor) for name in expected]
    if all(verdict.matches or verdict.problem for verdict in verdicts):
        return verdicts
    from aotc.compare.nudging import write_nudged  # imports onnx, which few comparisons need

    with tempfile.TemporaryDirectory() as folder:
        nudged = reference.run(reference.session(write_nudged(model_path, Path(folder)), threads=1), feeds)
    return [_allow_for(verdict, nudged[verdict.name], expected[verdict.name], norm) for verdict in verdicts]


def _largest(values: NDArray[Any]) -> float:
    return float(np.abs(values).max(initial=0))


def _l2_norm(values: NDArray[Any]) -> float:
    return float(np.linalg.norm(values))


def relative_error(actual: NDArray[Any], expected: NDArray[Any], norm: Norm = _largest) -> float:
    """The norm of the difference over that of the expected values, where both are finite."""
    if is_exact(expected.dtype) and np.array_equal(actual, expected):
        return 0.0
    ours, theirs = _widen(actual), _widen(expected)
    finite = np.isfinite(ours) & np.isfinite(theirs)
    difference = norm(ours[finite] - theirs[finite])
    if is_exact(expected.dtype):
        difference = max(difference, 1.0)  # float64 cannot tell the largest integers apart
    return difference / (norm(theirs[finite]) or 1.0)


def _first_verdict(
    name: str, actual: NDArray[Any], expected: NDArray[Any], norm: Norm, floor: float
) -> Verdict:
    problem = _problem(actual, expected)
    error = math.inf if problem else relative_error(actual, expected, norm)
    return Verdict(name, actual.shape, error, _tolerance(expected.dtype, floor), problem)


def _tolerance(dtype: np.dtype[Any], floor: float) -> float:
    if is_exact(dtype):
        return 0.0
    ulp = float(ml_dtypes.finfo(dtype).eps)  # type: ignore[no-untyped-call]
    return max(floor, 2 * ulp)


def _problem(actual: NDArray[Any], expected: NDArray[Any]) -> str:
    if actual.dtype != expected.dtype:
        return f"onnxruntime's has type {expected.dtype}, not {actual.dtype}"
    if actual.shape != expected.shape:
        return f"onnxruntime's has shape {format_shape(expected.shape)}"
    ours, theirs = _widen(actual), _widen(expected)
    special = ~(np.isfinite(ours) & np.isfinite(theirs))
    if not np.array_equal(ours[special], theirs[special], equal_nan=True):
        return "its NaNs or infinities differ from onnxruntime's"
    return ""


def _allow_for(verdict: Verdict, nudged: NDArray[Any], expected: NDArray[Any], norm: Norm) -> Verdict:
    movement = relative_error(nudged, expected, norm) if nudged.shape == expected.shape else 0.0
    return replace(verdict, tolerance=max(verdict.tolerance, SENSITIVITY_FACTOR * movement))


def _widen(array: NDArray[Any]) -> NDArray[Any]:
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)
