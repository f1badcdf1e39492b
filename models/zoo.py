"""Fetches the zoo's models and makes their inputs, once each, in aotc's cache."""

import math
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from filelock import FileLock

from aotc.cache import cache_dir
from aotc.errors import Error
from models.inputs import Feeds, Size
from models.table import EXTRA_MODELS, MODELS, PICTURE_MODELS, Model


def fetch(name: str, batch: int | None = None, length: int | None = None) -> tuple[Path, Path]:
    """The model's ONNX file and an .npz file of inputs, at its usual size unless told otherwise."""
    model, wanted, usual = find(name), size(name, batch, length), size(name)
    folder = cache_dir() / "zoo"
    stem = name if wanted == usual else f"{name}.{wanted.batch}x{wanted.length}"
    model_path, inputs_path = folder / f"{name}.onnx", folder / f"{stem}.inputs.npz"

    def write_inputs(path: Path) -> None:
        feeds = model.complete(model_path, model.inputs(wanted))
        np.savez(path, allow_pickle=False, **{key: x.copy(order="C") for key, x in feeds.items()})

    _write_once(model_path, lambda path: model.source.write(path, model.inputs(usual)))
    _write_once(inputs_path, write_inputs)
    return model_path, inputs_path


def feeds(name: str, batch: int | None = None, length: int | None = None) -> Feeds:
    """The inputs that `fetch` gives, as arrays."""
    with np.load(fetch(name, batch, length)[1]) as arrays:
        return dict(arrays)


def find(name: str) -> Model:
    if name not in (models := MODELS | EXTRA_MODELS | PICTURE_MODELS):
        raise Error(f'the zoo has no model "{name}"\n  Choose from: {", ".join(models)}')
    return models[name]


def size(name: str, batch: int | None = None, length: int | None = None) -> Size:
    """The model's usual size with the given axes changed, if it leaves them open."""
    model = find(name)
    for axis, value, usual in [("batch", batch, 1), ("length", length, model.length)]:
        if value is not None and value < 1:
            raise Error(f"the {axis} must be at least 1, not {value}")
        if value not in (None, usual) and axis not in model.open_axes:
            raise Error(f"{name} has a fixed {axis} of {usual}\n  Only its {model.open_axes[0]} can change.")
    return Size(batch or 1, math.ceil((length or model.length) / model.length_step) * model.length_step)


def _write_once(path: Path, write: Callable[[Path], None]) -> None:
    """The file appears whole or not at all, and parallel tests do not each export it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            print(f"making {path.name}", file=sys.stderr)
            with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
                fresh = Path(scratch, path.name)
                write(fresh)
                fresh.replace(path)
