"""The library's functions, which the commands call."""
