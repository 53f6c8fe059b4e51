"""Write testdata/jax: a small network that Keras 3 exported on JAX, and Keras's results."""

import os
import shutil
from pathlib import Path

os.environ["KERAS_BACKEND"] = "jax"
os.environ["JAX_TRACEBACK_IN_LOCATIONS_LIMIT"] = "0"  # No paths of source files.

import keras
import numpy as np
import tensorflow as tf
from jax.interpreters.mlir import make_ir_context
from jaxlib.mlir.dialects import stablehlo
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

FOLDER = Path(__file__).resolve().parent.parent / "testdata/jax"


def network():
    keras.utils.set_random_seed(0)
    layers = keras.layers
    hidden = [
        layers.Conv2D(4, 3, padding="same", name="conv"),
        layers.BatchNormalization(momentum=0.5),
        layers.ReLU(),
        layers.MaxPooling2D(),
        layers.Flatten(),
        layers.Dense(3, activation="softmax"),
    ]
    return keras.Sequential([keras.Input((6, 6, 1)), *hidden], name="net")


def in_oldest_version(path):
    """So that every jaxlib that pbconv supports can read it."""
    saved = SavedModel.FromString(path.read_bytes())
    for function in saved.meta_graphs[0].graph_def.library.function:
        for stored in (node.attr["module"] for node in function.node_def if "module" in node.attr):
            with make_ir_context() as context:
                module = stablehlo.deserialize_portable_artifact(context, stored.s)
                stored.s = stablehlo.serialize_portable_artifact(module, "1.0.0")
    path.write_bytes(saved.SerializeToString(deterministic=True))


if __name__ == "__main__":
    model, x = network(), np.random.default_rng(0).normal(size=(2, 6, 6, 1)).astype(np.float32)
    model(x, training=True)
    shutil.rmtree(FOLDER, ignore_errors=True)
    model.export(FOLDER / "model", input_signature=[tf.TensorSpec(model.input_shape, name="x")])
    (FOLDER / "model/fingerprint.pb").unlink()
    (FOLDER / "model/assets").rmdir()
    in_oldest_version(FOLDER / "model/saved_model.pb")
    np.save(FOLDER / "x.npy", x)
    np.save(FOLDER / "y.npy", model.predict_on_batch(x))
