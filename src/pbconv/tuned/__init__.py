"""Kernels for float32 layers with constant weights, each chosen by the shapes that it meets."""
