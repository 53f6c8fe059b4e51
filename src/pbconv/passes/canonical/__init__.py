"""Rewrites that pick one op and layout where TensorFlow has several."""
