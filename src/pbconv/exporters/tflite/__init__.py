"""TensorFlow Lite, with built-in ops only."""
