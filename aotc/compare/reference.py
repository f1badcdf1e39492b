"""onnxruntime, as the reference."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeAlias

import onnxruntime
from numpy.typing import NDArray

# From its home, since `aotc.patch_onnxruntime` replaces the usual name.
from onnxruntime.capi.onnxruntime_inference_collection import InferenceSession

from aotc.compare.timing import side_by_side
from aotc.errors import Error

Session: TypeAlias = InferenceSession

_TRIAL_SECONDS = 0.1


def session(model_path: str | os.PathLike[str], threads: int, spinning: bool = True) -> InferenceSession:
    """With every optimization and, by default, threads that spin between calls."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.add_session_config_entry("session.intra_op.allow_spinning", str(int(spinning)))
    options.log_severity_level = 4  # failures come as exceptions
    with _reporting(f"load {model_path}"):
        return InferenceSession(os.fspath(model_path), options, ["CPUExecutionProvider"])


def fastest_session(
    model_path: str | os.PathLike[str], threads: int, feeds: Mapping[str, NDArray[Any]]
) -> InferenceSession:
    """At its best for these inputs on up to `threads`: a tiny model is faster on one, and on a busy machine
    any is faster with threads that sleep."""
    best = session(model_path, threads)
    for count, spinning in [(threads, False), (1, True)] if threads > 1 else []:
        sessions = {"best": best, "other": session(model_path, count, spinning)}
        seconds = side_by_side(
            {k: partial(run, s, feeds) for k, s in sessions.items()}, _TRIAL_SECONDS, rounds=2
        )
        best = sessions[min(seconds, key=seconds.__getitem__)]
    return best


def run(
    reference: InferenceSession, feeds: Mapping[str, NDArray[Any]], names: Sequence[str] = ()
) -> dict[str, NDArray[Any]]:
    """The named outputs, or all of them."""
    names = list(names) or [output.name for output in reference.get_outputs()]
    with _reporting("run the model on these inputs"):
        return dict(zip(names, reference.run(names, dict(feeds)), strict=True))


@contextmanager
def _reporting(action: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # onnxruntime's have no base class of their own
        raise Error(f"onnxruntime cannot {action}\n  {str(error).strip()}") from None
