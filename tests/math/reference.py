"""What NumPy lacks of the elementary functions, in extended precision."""

import numpy as np

PI = 4 * np.arctan(np.longdouble(1))


def erf(x):
    """By the series whose terms all have one sign, so that nothing cancels."""
    x = np.clip(np.longdouble(x), -7, 7)
    total = np.ones_like(x)
    for k in range(160, 0, -1):
        total = 1 + total * (2 * x * x) / (2 * k + 1)
    return 2 / np.sqrt(PI) * x * np.exp(-x * x) * total


def sigmoid(x):
    return 1 / (1 + np.exp(-x))
