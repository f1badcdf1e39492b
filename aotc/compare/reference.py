"""onnxruntime, as the reference."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import onnxruntime
from numpy.typing import NDArray

from aotc.errors import Error


def session(model_path: str | os.PathLike[str], threads: int) -> onnxruntime.InferenceSession:
    """At its fastest: every optimization, and threads that spin between calls."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.add_session_config_entry("session.intra_op.allow_spinning", "1")
    options.log_severity_level = 4  # failures come as exceptions
    with _reporting(f"load {model_path}"):
        return onnxruntime.InferenceSession(os.fspath(model_path), options, ["CPUExecutionProvider"])


def run(
    reference: onnxruntime.InferenceSession, feeds: Mapping[str, NDArray[Any]]
) -> dict[str, NDArray[Any]]:
    """Every output, by name."""
    names = [output.name for output in reference.get_outputs()]
    with _reporting("run the model on these inputs"):
        return dict(zip(names, reference.run(None, dict(feeds)), strict=True))


@contextmanager
def _reporting(action: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # onnxruntime's have no base class of their own
        raise Error(f"onnxruntime cannot {action}\n  {str(error).strip()}") from None
