"""From a path to a graph with its signatures and state."""
