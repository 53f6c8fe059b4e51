"""Ops written in simpler ops, once for every target."""
