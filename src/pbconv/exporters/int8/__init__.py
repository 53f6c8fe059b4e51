"""Quantizing to int8: one plan for the fused ops of any target, and a writer for each."""
