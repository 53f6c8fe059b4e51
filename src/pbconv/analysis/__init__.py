"""What is known of a model without running it: its inputs, outputs, names and costs."""
