"""Message classes that `make proto` generates from proto/."""
