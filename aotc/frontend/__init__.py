"""Turns an ONNX model into a graph of primitives."""

from aotc.frontend.model import Specialization, import_model

__all__ = ["Specialization", "import_model"]
