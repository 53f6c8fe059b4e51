"""Files and wire formats: everything that knows how TensorFlow stores a model."""
