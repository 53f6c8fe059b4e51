"""XLA's ops."""
