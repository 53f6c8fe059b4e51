"""What every other package shares: errors, dtypes, shapes, limits and optional extras."""
