"""Index notation, each case with its inputs and what NumPy says of it."""

import numpy as np

from tests.graphs import noise

i32, i64, f32 = np.int32, np.int64, np.float32
X, V, SQUARE = noise(6, 9), noise(11), noise(7, 7)
IDS = np.array([3, 0, 5, 5, 1, 3, 2])
SIGNED = np.array([3, -1, 5, 9, 0, -7, 2])


def windows(x, size, stride=1):
    return np.lib.stride_tricks.sliding_window_view(x, size, -1)[..., ::stride, :]


def accumulated(shape, index, values, ufunc=np.add, start=0):
    result = np.full(shape, start, values.dtype)
    ufunc.at(result, index, values)
    return result


def replaced(x, index, values):
    result = x.copy()
    result[index] = values
    return result


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


CASES = {
    "y[j, i] = x[i, j]": ([X], X.T),
    "y[i] = x[i, i]": ([SQUARE], np.diag(SQUARE)),
    "y[i, i] = v[i]": ([V], np.diag(V)),
    "total += x[i, j]": ([X], X.sum()),
    "y[i] *= x[i, j]": ([X], X.prod(1)),
    "y[j] max= x[i, j]  # a comment": ([X], X.max(0)),
    "y[i]min=x[i, j]": ([X], X.min(1)),
    "y[i] max= x[i, j] > 1": ([X], (X > 1).any(1)),
    "y[i] += x[i, j] > 0": ([X], (X > 0).sum(1)),
    "y[i] += x[i, j] / x.shape[1]": ([X], X.mean(1)),
    "y[i] += v[i] where k in range(3)": ([V], V * 3),
    "y[i, j] += v[i] * v[j]": ([V], np.outer(V, V)),
    "y[i] += x[i, k] * x[i, k]": ([X], (X * X).sum(1)),
    "y[i] += x[i, k] * v[j]": ([X, V], X.sum(1) * V.sum()),
    "y[k] += x[i, k] * v[i]": ([X, V[:6]], V[:6] @ X),
    "y[i] += x[i, k] * v[k]": ([X, V[:9]], X @ V[:9]),
    "y[i, j] += 2 * x[i, k] * x[j, k] / sqrt(x.shape[1])": ([X], X @ X.T * f32(2 / 3)),
    "y[i, l] += a[i, j] * b[k, l] * a[k, j]": ([X, X], X @ X.T @ X),
    "y[i, j] += x[i, k] * x[j, k] where j <= i": ([X], np.tril(X @ X.T)),
    "y[i, j] += a[i, k] * b[k, j] where k <= i": ([SQUARE, SQUARE], np.tril(SQUARE) @ SQUARE),
    "y[i] += a[k] * b[i, k] if k < 3 else 0": ([V[:9], replaced(X, np.s_[:, 3:], np.nan)], X[:, :3] @ V[:3]),
    "y[i, j] += int32(a[i, k]) * int32(b[k, j])": (
        [a := noise(5, 40, dtype=np.uint8), b := noise(40, 7, dtype=np.int8)],
        a.astype(i32) @ b.astype(i32),
    ),
    "y[i] max= v[2 * i + k] where k in range(3)": ([V], windows(V, 3, 2).max(1)),
    "y[i] += v[i + k] * w[k]": ([V, V[:4]], np.correlate(V, V[:4])),
    "y[i] += v[i + 3 - k] * w[k]": ([V, V[:4]], np.convolve(V, V[:4], "valid")),
    "y[i] += padded(v[i + k]) * w[k + 1] where i in range(len(v)), k in range(-1, 2)": (
        [V, V[:3]],
        np.correlate(V, V[:3], "same"),
    ),
    "y[i] max= padded(v[i + k], -inf)\n  where i in range(len(v)), k in range(-1, 2)": (
        [V],
        windows(np.pad(V, 1, constant_values=-np.inf), 3).max(1),
    ),
    "y[i] = v[i // 2]": ([V], V.repeat(2)),
    "y[i] = v[len(v) - 1 - i]": ([V], V[::-1]),
    "y[i] = v[(i + 3) % len(v)] where i in range(len(v))": ([V], np.roll(V, -3)),
    "y[i] = v[abs(i - 2)] where i in range(8)": ([V], V[abs(np.arange(8) - 2)]),
    "y[i] = v[i] - v[max(i - 1, 0)]": ([V], np.diff(V, prepend=V[0])),
    "y[i] = v[i] - v[i - 1] if i != 0 else 5": ([V], np.append(f32(5), np.diff(V))),
    "y[i] = v[i + 1] - v[i - 1] where i in range(1, len(v) - 1)": ([V], np.append(f32(0), V[2:] - V[:-2])),
    "y[i - 2] = v[i] where i in range(8, 1, -3)": ([V], replaced(np.zeros(7, f32), np.s_[::3], V[2:9:3])),
    "y[i] = v[i]\ny[2 * i + 1] *= -2 where i in range(5)": ([V], replaced(V, np.s_[1::2], V[1::2] * -2)),
    "y[i, j] = x[i, j]\ny[0, j] = j": ([X], replaced(X, 0, np.arange(9))),
    "y[i] = v[i]\ny[i] = y[i] * 2 where v[i] < 0": ([V], np.where(V < 0, V * 2, V)),
    "y[i] = a[i] if i < len(a) else b[i - len(a)] where i in range(len(a) + len(b))": (
        [V, V[:4]],
        np.append(V, V[:4]),
    ),
    "y[i] = i + 1 >= len(v) or v[i + 1] > v[i]": ([V], np.append(V[1:] > V[:-1], True)),
    "y[i] += v[k] where i in range(len(v)), k <= i": ([V], np.cumsum(V)),
    "y[i] min= x[i, j] where not x[i, j] < 0.5": ([X], np.where(X < 0.5, f32(np.inf), X).min(1)),
    "y[i] = -1 < v[i] < 1": ([V], abs(V) < 1),
    "y[n, d] = x[ids[n], d]": ([X, IDS], X[IDS]),
    "y[n] += x[ids[n], d] * v[d]": ([X, IDS.astype(np.uint8), V[:9]], X[IDS] @ V[:9]),
    "y[n] = v[ids[ids[n]] + 1]": ([V, IDS], V[IDS[IDS] + 1]),
    "y[n] = v[ids[n]] if ids[n] >= 0 else 1": ([V, SIGNED], np.where(SIGNED >= 0, V[SIGNED], 1)),
    "y[n] = padded(x[ids[n], n + 3], 2)": ([X, SIGNED], f32([X[3, 3], 2, X[5, 5], 2, X[0, 7], 2, 2])),
    "h[j] = 0 where j in range(6)\nh[ids[n]] += 1": ([IDS], np.bincount(IDS)),
    "h[j] = 0 where j in range(6)\nh[ids[n]] += v[n] where 0 <= ids[n] < 6": (
        [V[:7], SIGNED],
        accumulated(6, [3, 5, 0, 2], V[:7:2]),
    ),
    "y[2 * i + k] += v[i] * w[k]": (
        [V, V[:3]],
        accumulated(23, 2 * np.arange(11)[:, None] + np.arange(3), np.outer(V, V[:3])),
    ),
    "y[i // 4] max= v[i]": ([V], accumulated(3, np.arange(11) // 4, V, np.maximum, -np.inf)),
    "m[i] max= x[i, j]\ne[i, j] = exp(x[i, j] - m[i])\ns[i] += e[i, j]\ny[i, j] = e[i, j] / s[i]": (
        [X],
        softmax(X),
    ),
    "s += v[i]\ny[i] = v[i] / s": ([V], V / V.sum()),
    "y[i] = a[i] // 2 + a[i] % -3 + (a[i] & 6) + (a[i] << 1)": (
        [SIGNED],
        SIGNED // 2 + SIGNED % -3 + (SIGNED & 6) + (SIGNED << 1),
    ),
    "y[i] = a[i] / 2": ([SIGNED], f32(SIGNED / 2)),
    "y[i] = a[i] + 1": ([b[0]], b[0] + 1),
    "y[i] = a[i] + 300": ([b[0]], i64(b[0]) + 300),
    "y[i] = int8(min(v[i], 1, 2) * 100.0 // 3)": ([V], (np.minimum(V, 1) * 100 // 3).astype(np.int8)),
    "y[i] = v[i] * sqrt(2 / pi) + i / 3": (
        [np.float64(V)],
        np.float64(V) * (2 / np.pi) ** 0.5 + np.arange(11) / 3,
    ),
    "y[i] = v[i] * 0.5 + i": ([V.astype("f2")], V.astype("f2") / 2 + np.arange(11, dtype="f2")),
    "y[i] = tanh(v[i]) + log(abs(v[i])) + floor(v[i]) + 2 ** v[i] + relu(v[i])": (
        [V],
        np.tanh(V) + np.log(abs(V)) + np.floor(V) + 2**V + np.maximum(V, 0),
    ),
}
