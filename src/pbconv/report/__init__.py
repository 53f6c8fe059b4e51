"""Results as tables, JSON, drawings and MLIR."""
