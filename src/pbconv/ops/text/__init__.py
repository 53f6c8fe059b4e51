"""Strings and records."""
