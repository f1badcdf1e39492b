"""Times operators in index notation beside built-in ones and NumPy: `python -m models.custom_operators`."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import aotc
from aotc.compare.timing import side_by_side
from aotc.ir.dtypes import Array
from models.copies import time_copies

SECONDS = 1.5  # for each pair

matmul = aotc.operator("y[n, m] += x[n, k] * w[k, m]")
conv = aotc.operator("""
    y[n, o, i, j] += padded(x[n, c, i + r - 1, j + s - 1]) * w[o, c, r, s]
        where i in range(x.shape[2]), j in range(x.shape[3])
""")
gated_norm = aotc.operator("""
    def gated_norm(x, gate, scale):
        h[n, d] = x[n, d] * gate[n, d] * sigmoid(gate[n, d])
        power[n] += h[n, d] ** 2 / x.shape[1]
        y[n, d] = h[n, d] / sqrt(power[n] + 1e-6) * scale[d]
        return y
""")


def gated_norm_in_numpy(x: Array, gate: Array, scale: Array) -> Any:
    h = x * gate / (1 + np.exp(-gate))
    return h / np.sqrt((h * h).mean(-1, keepdims=True) + 1e-6) * scale


def noise(*shape: int) -> Array:
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def report(title: str, own: float, other: float) -> None:
    print(f"{title:52} {own * 1e6:9.1f} {other * 1e6:9.1f} {other / own:7.2f}x")


def beside_builtin(
    title: str, notation: aotc.Operator, builtin: Callable[..., Any], x: Array, w: Array
) -> None:
    with tempfile.TemporaryDirectory() as folder:
        paths = [
            operator.build({"x": x}, Path(folder, str(number)), constants={"w": w}, name="timed")
            for number, operator in enumerate((notation, aotc.operator(builtin)))
        ]
        ours, theirs = (aotc.load(path).run(None, {"x": x})[0] for path in paths)
        np.testing.assert_allclose(ours, theirs, atol=1e-3)
        report(title, *np.median(time_copies(paths, {"x": x}), axis=0))


def main() -> None:
    print(f"{'Microseconds':52} {'notation':>9} {'other':>9} {'speed':>8}")
    for n, k, m in [(128, 768, 3072), (37, 301, 97)]:
        title = f"matmul {n}x{k}x{m}, beside MatMul"
        beside_builtin(title, matmul, lambda x, w: aotc.ops.MatMul(x, w), noise(n, k), noise(k, m))
    for c, side, o in [(64, 56, 64), (19, 45, 50)]:
        title, x, w = (
            f"3x3 conv {c}x{side}x{side} to {o}, beside Conv",
            noise(1, c, side, side),
            noise(o, c, 3, 3),
        )
        beside_builtin(title, conv, lambda x, w: aotc.ops.Conv(x, w, pads=[1] * 4), x, w)
    for n, d in [(512, 2048), (64, 1000), (1, 256)]:
        arrays = noise(n, d), noise(d, n).T.copy(), noise(d)
        runs = {"ours": partial(gated_norm, *arrays), "numpy": partial(gated_norm_in_numpy, *arrays)}
        np.testing.assert_allclose(runs["ours"](), runs["numpy"](), atol=1e-4)
        report(f"gated RMS norm {n}x{d}, called, beside NumPy", *side_by_side(runs, SECONDS).values())


if __name__ == "__main__":
    main()
