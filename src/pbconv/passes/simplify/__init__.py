"""Rewrites that make a graph of standard ops smaller."""
