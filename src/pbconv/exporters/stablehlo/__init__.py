"""StableHLO, as MLIR text."""
