"""Checks a bundle against onnxruntime, for its results and its speed."""
