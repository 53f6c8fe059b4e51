"""A model that is ready to run, and the part of it that a command works on."""
