"""Derives the polynomials of elementary.h: `python -m tests.math.fit` prints them, constant term first."""

import numpy as np

from tests.math.reference import PI, erf


def nodes(low, high, count=600):
    """Chebyshev points, which crowd at the ends, where a polynomial's error grows fastest."""
    return low + (high - low) * (1 - np.cos(PI * (np.arange(count) + 0.5) / count)) / 2


def minimax(basis, target):
    """Lawson's iteration: least squares, reweighted towards the largest errors."""
    basis, target = basis.astype(float), target.astype(float)
    scale = np.abs(basis).max(axis=0)
    weights = np.ones(len(target))
    for _ in range(100):
        root = np.sqrt(weights) + 1e-4
        solution = np.linalg.lstsq(basis / scale * root[:, None], target * root, rcond=1e-15)[0] / scale
        weights *= np.abs(basis @ solution - target) + 1e-300
        weights /= weights.max()
    return solution


def fit(name, dtype, degree, x, y, weight):
    """Minimizes the largest `weight * (P(x) - y)`. Each coefficient makes up for the rounding of the last."""
    basis = weight[:, None] * x[:, None] ** np.arange(degree + 1)
    coefficients = np.zeros(degree + 1, np.longdouble)
    for k in [0, *range(degree + 1)]:
        coefficients[k:] += minimax(basis[:, k:], weight * y - basis @ coefficients)
        coefficients[k] = dtype(coefficients[k])
    error = np.abs(weight * y - basis @ coefficients).max()
    suffix = "f" if dtype is np.float32 else ""
    print(f"{name} (error {float(error):.1e}):", ", ".join(str(dtype(c)) + suffix for c in coefficients))


def fit_f32():
    r = nodes(-0.3467, 0.3467)
    fit("exp_f32", np.float32, 4, r, np.expm1(r) / r, r / np.exp(r))
    r = nodes(0, 0.1734)
    fit("tanh_f32", np.float32, 1, r**2, (r / np.tanh(r) - 1) / r**2, r**2)
    x = nodes(0, 3.95)
    v = 2 * np.sin(np.arcsin(erf(x)) / 3)
    # Close to 1 the cubic is flat, and what counts is the square of the error in v.
    fit("erf_f32", np.float32, 8, x**2, v / x, x * np.maximum(1.5 * (1 - v**2), 6e-4) / erf(x))
    f = nodes(np.sqrt(0.5) - 1, np.sqrt(2) - 1)
    fit("log_f32", np.float32, 7, f, (np.log1p(f) - f) / f**2, f**2 / np.log1p(f))


def fit_f64():
    r = nodes(-0.3467, 0.3467)
    fit("expm1_f64", np.float64, 10, r, (np.expm1(r) - r) / r**2, r)
    z = nodes(0, 0.1716) ** 2
    fit("atanh_f64", np.float64, 6, z, sum(z**k / (2 * k + 5) for k in range(20)), z**2)
    r = nodes(0, 0.81)
    fit("sin_f64", np.float64, 5, r**2, (np.sin(r) - r) / r**3, r**3 / np.sin(r))
    fit("cos_f64", np.float64, 6, r**2, -2 * np.sin(r / 2) ** 2 / r**2, r**2 / np.cos(r))
    r = nodes(0, 0.4143)
    fit("atan_f64", np.float64, 10, r**2, (np.arctan(r) - r) / r**3, r**2)
    x = nodes(0, 1)
    fit("erf_f64, below 1", np.float64, 11, x**2, erf(x) / x - 1, x / erf(x))
    x = nodes(1, 6)
    fit(
        "erf_f64, from 1", np.float64, 12, (x - 1.5) / (x + 2.5), (1 - erf(x)) * np.exp(x**2), np.exp(-(x**2))
    )


if __name__ == "__main__":
    fit_f32()
    fit_f64()
