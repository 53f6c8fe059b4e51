"""Export networks of the benchmark with Keras 3 on JAX, unless the folder has them: FOLDER

NAME-jax is a SavedModel from x to output_0, and NAME-jax.npz has an input with Keras's result.
"""

import os
import sys
from pathlib import Path

os.environ["KERAS_BACKEND"] = "jax"

import architectures
import keras
import numpy as np
import tensorflow as tf
import workloads
from models import calibrate


def export(name, path):
    keras.utils.set_random_seed(0)
    model = architectures.build(keras, name)
    calibrate(model, keras)
    model.export(path, input_signature=[tf.TensorSpec(model.input_shape, name="x")], verbose=False)
    x = np.random.default_rng(0).random((1, *model.input_shape[1:]), np.float32)
    np.savez(f"{path}.npz", x=x, y=model.predict_on_batch(x))


if __name__ == "__main__":
    for name in workloads.FROM_JAX:
        if not (path := Path(sys.argv[1], f"{name}-jax")).exists():
            export(name, path)
