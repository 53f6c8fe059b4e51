"""How each op is written in ONNX. Importing a module adds its ops to the table."""
