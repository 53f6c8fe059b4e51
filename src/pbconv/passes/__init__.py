"""Named rewrites of normalized graphs, shared by the runtime and `optimize`."""
