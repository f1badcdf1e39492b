"""Runs an ONNX file with no build step of the user's own: the way over from onnxruntime."""
