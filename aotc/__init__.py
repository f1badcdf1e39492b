"""Compiles ONNX models into small, fast C libraries for CPUs and GPUs."""

from importlib import import_module
from typing import TYPE_CHECKING

from aotc.errors import Error

if TYPE_CHECKING:
    from aotc.bundle.loader import Model, load
    from aotc.pipeline import build

__all__ = ["Error", "Model", "build", "load"]

# Imported on first use: running a bundle needs no compiler, and `aotc --help` not even NumPy.
_HOMES = {"Model": "aotc.bundle.loader", "build": "aotc.pipeline", "load": "aotc.bundle.loader"}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'aotc' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
