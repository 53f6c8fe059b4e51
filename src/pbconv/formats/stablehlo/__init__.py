"""StableHLO modules, as bytecode or text: jaxlib decodes and verifies them."""
