"""From TF1's control flow to If and While, and from lists to tensors."""
