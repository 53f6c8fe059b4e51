"""Decompositions of layers and activations."""
