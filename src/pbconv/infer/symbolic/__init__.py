"""Dynamic dimensions as symbols, and the batch axis followed through a graph.

It builds on plain inference, and runs only when asked: a plan for given shapes never needs it.
"""
