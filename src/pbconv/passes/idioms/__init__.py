"""Groups of ops that make up one layer, recognized as one named op."""
