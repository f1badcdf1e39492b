"""Puts aotc's session in the place of onnxruntime's, for libraries that construct their own."""

import sys
from contextlib import ExitStack
from types import ModuleType
from typing import Any

import onnxruntime

from aotc.session.inference import InferenceSession


def patch_onnxruntime(
    *, target: str | None = None, precision: str = "full", threads: int | None = None, emulate: bool = False
) -> ExitStack:
    """From now on `onnxruntime.InferenceSession` is aotc's, with these settings, wherever it was imported.

    Used in a `with` statement, it is undone at the end.
    """
    settings = {"target": target, "precision": precision, "threads": threads, "emulate": emulate}
    ours = type("InferenceSession", (InferenceSession,), {"defaults": settings})
    theirs = onnxruntime.InferenceSession
    _replace(theirs, ours)
    undo = ExitStack()
    undo.callback(_replace, ours, theirs)
    return undo


def _replace(old: Any, new: Any) -> None:
    for name, module in list(sys.modules.items()):
        # onnxruntime's own tools, and `aotc compare`, go on needing the real thing.
        if isinstance(module, ModuleType) and not name.startswith(("aotc.", "onnxruntime.")):
            vars(module).update({key: new for key, value in list(vars(module).items()) if value is old})
