"""Scoring data sets, which are read and written piece by piece: `run --each`."""
