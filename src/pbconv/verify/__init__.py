"""Checking a rewritten or exported model against the original's results."""
