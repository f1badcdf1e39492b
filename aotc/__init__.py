"""Compiles ONNX models into small, fast C libraries for CPUs and GPUs."""

from importlib import import_module
from typing import TYPE_CHECKING

from aotc.errors import Error

if TYPE_CHECKING:
    from aotc.bundle.loader import Model, load
    from aotc.custom.builtin import ops
    from aotc.pipeline import build
    from aotc.session.inference import InferenceSession
    from aotc.session.patching import patch_onnxruntime
    from aotc.standalone import Operator, operator

__all__ = [
    "Error",
    "InferenceSession",
    "Model",
    "Operator",
    "build",
    "load",
    "operator",
    "ops",
    "patch_onnxruntime",
]

# Imported on first use: running a bundle needs no compiler, and `aotc --help` not even NumPy.
_HOMES = {
    "Operator": "aotc.standalone",
    "operator": "aotc.standalone",
    "ops": "aotc.custom.builtin",
    "Model": "aotc.bundle.loader",
    "build": "aotc.pipeline",
    "load": "aotc.bundle.loader",
    "InferenceSession": "aotc.session.inference",
    "patch_onnxruntime": "aotc.session.patching",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'aotc' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
