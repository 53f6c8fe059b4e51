"""Groups of ops that spell one layer, recognized as one named op."""
