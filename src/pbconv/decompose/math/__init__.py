"""Decompositions of arithmetic, products and reductions."""
