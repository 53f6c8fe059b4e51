"""The steps from TF1's control flow to If and While, and from lists to tensors."""
