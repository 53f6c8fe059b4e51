"""Export to ONNX: lowerings write steps on a tape, which is polished and then saved."""
