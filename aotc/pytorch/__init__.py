"""PyTorch's models, by way of its own ONNX exporter. Importing this does not import torch."""

import importlib.util
import sys
from os import PathLike
from pathlib import Path
from typing import Any

from aotc.errors import Error


def as_onnx(model: Any, example_inputs: Any = None, dynamic_shapes: Any = None) -> Any:
    """Exports a module, an exported program or a .pt2 file. Anything else is given back."""
    torch = sys.modules.get("torch")
    is_file = isinstance(model, str | PathLike) and Path(model).suffix == ".pt2"
    is_module = torch is not None and isinstance(model, torch.nn.Module)
    if not is_module and (example_inputs is not None or dynamic_shapes is not None):
        raise Error("example_inputs and dynamic_shapes are for a PyTorch module, and this model has its own")
    if not (is_file or is_module or (torch and isinstance(model, torch.export.ExportedProgram))):
        return model
    require_extra()
    from aotc.pytorch import exporting

    if is_module:
        return exporting.export_module(model, example_inputs, dynamic_shapes)
    return exporting.export(exporting.load_program(Path(model)) if is_file else model)


def require_extra() -> None:
    if missing := [name for name in ("torch", "onnxscript") if not importlib.util.find_spec(name)]:
        raise Error(
            f"PyTorch's exporter needs {' and '.join(missing)}\n"
            f"  Install aotc with its torch extra, or run: pip install {' '.join(missing)}"
        )
