"""Rewrites that only NumPy's back end wants."""
