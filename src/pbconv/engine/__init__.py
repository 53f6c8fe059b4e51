"""The `onnxruntime` engine: parts of a plan are exported to ONNX, and the rest stays in NumPy."""
