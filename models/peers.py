"""The runtimes that aotc is timed against, each at its best settings for fp32 latency."""

import importlib.util
import sys
from collections.abc import Callable
from pathlib import Path

from aotc.compare import reference
from models.inputs import Feeds

Runner = Callable[[], object]


def runners(model: Path, feeds: Feeds, threads: int) -> dict[str, Runner]:
    session = reference.fastest_session(model, threads, feeds)
    found: dict[str, Runner] = {"onnxruntime": lambda: session.run(None, feeds)}
    if not importlib.util.find_spec("openvino"):
        print("  OpenVINO is left out: use `uv run --group benchmark`", file=sys.stderr)
    elif runner := _openvino(model, feeds, threads):
        found["openvino"] = runner
    return found


def _openvino(model: Path, feeds: Feeds, threads: int) -> Runner | None:
    """With its shapes fixed to those of the inputs, which it needs to be fast."""
    import openvino

    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_CPU_PINNING": False,  # it would pin the thread that the others are timed on
    }
    core = openvino.Core()
    try:
        network = core.read_model(model)
        network.reshape({name: list(x.shape) for name, x in feeds.items()})
        request = core.compile_model(network, "CPU", settings).create_infer_request()
        request.infer(feeds)
    except RuntimeError as error:
        print(f"  OpenVINO refuses it: {str(error).strip().splitlines()[-1][:100]}", file=sys.stderr)
        return None
    return lambda: request.infer(feeds, share_inputs=True, share_outputs=True)
