"""What a search gains, timed afresh: `python -m models.tuning NAME [SECONDS] [RECORDS]`.

NAME is a zoo model or one of `SHAPES`. With 0 seconds, it times the records as they are.
"""

import logging
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.parser

import aotc
from models import zoo
from models.copies import time_copies
from models.inputs import Feeds

# Layers unlike the zoo's: an operator, and the shapes of its input and its weights.
SHAPES = {
    "few_rows": ("MatMul", (5, 1000), (1000, 1000)),
    "few_columns": ("MatMul", (2000, 500), (500, 10)),
    "shallow": ("MatMul", (3000, 9), (9, 200)),
    "deep": ("MatMul", (40, 20000), (20000, 72)),
    "odd_sizes": ("MatMul", (77, 333), (333, 555)),
    "thin_image": ("Conv<pads = [1, 1, 1, 1]>", (1, 96, 2, 300), (96, 96, 3, 3)),
    "small_image": ("Conv<pads = [1, 1, 1, 1]>", (1, 200, 9, 9), (200, 200, 3, 3)),
    "wide_window": ("Conv<pads = [2, 2, 2, 2]>", (1, 24, 50, 50), (40, 24, 5, 5)),
    "long_signal": ("Conv<dilations = [3]>", (1, 20, 9000), (20, 20, 7)),
    "depthwise_9x9": ("Conv<group = 40, pads = [4, 4, 4, 4]>", (1, 40, 45, 45), (40, 1, 9, 9)),
}


def layer(name: str) -> tuple[onnx.ModelProto, Feeds]:
    operator, *shapes = SHAPES[name]
    x, w = (np.random.default_rng(0).standard_normal(shape, np.float32) for shape in shapes)
    graph = f"g (float{list(x.shape)} x) => (y) {{ p = {operator}(x, w) y = Relu(p) }}"
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 20]> {graph}')
    model.graph.initializer.append(onnx.numpy_helper.from_array(w, "w"))
    return model, {"x": x}


def main(name: str, seconds: str = "60", records: str | None = None) -> None:
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    model, feeds = layer(name) if name in SHAPES else (zoo.fetch(name)[0], zoo.feeds(name))
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "none").touch()
        builds: dict[str, dict[str, Any]] = {
            "default": {"records": Path(folder, "none")},
            "tuned": {"records": records or Path(folder, "records"), "tune": float(seconds) or None},
        }
        paths = {
            key: aotc.build(model, Path(folder, key), inputs=feeds, **each) for key, each in builds.items()
        }
        times = time_copies(list(paths.values()), feeds)
    low, middle, high = np.quantile(times[:, 0] / times[:, 1], [0.25, 0.5, 0.75])
    print(
        f"{name}: {np.median(times[:, 0]) * 1e3:.3g} ms by default; {middle:.2f}x ({low:.2f} to {high:.2f})"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
