"""Decompositions of image ops."""
