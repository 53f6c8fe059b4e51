"""The form that ONNX wants: channels first, padding and biases in layers, and int64 sizes."""
