"""Rewrites of normalized graphs. pipelines.py has their order, for every target."""
