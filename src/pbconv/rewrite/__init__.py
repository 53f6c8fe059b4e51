"""The tools that passes are written with."""
