"""Turns an ONNX model into a graph of primitives."""

from aotc.frontend.arguments import NeedsConstant
from aotc.frontend.model import Specialization, import_model

__all__ = ["NeedsConstant", "Specialization", "import_model"]
