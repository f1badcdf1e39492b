"""The operators of onnxruntime's com.microsoft domain."""
