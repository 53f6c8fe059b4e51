"""Reading MLIR's `tf` dialect: text is parsed into operations, and those become a GraphDef."""
