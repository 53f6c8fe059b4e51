"""Checkpoints: where their files are, and the tensors in them."""
