"""Rewrites that leave one spelling for each thing."""
