"""What can be told of a model without running it: its ends, names, costs and hazards."""
