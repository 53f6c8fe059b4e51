"""MLIR's syntax, and its `tf` dialect."""
