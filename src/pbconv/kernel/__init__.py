"""What an op is: its registration, its shape rule, and how its kernel is called."""
