"""Decompositions of ops that move elements."""
