"""Decoding, resizing and searching images."""
