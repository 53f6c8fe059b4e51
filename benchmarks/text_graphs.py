"""Build the text benchmark's two graphs with TensorFlow: FOLDER."""

import sys
from pathlib import Path

import keras
import tensorflow as tf
from models import freeze


def training_graph():
    """One step of InceptionV3 with Adam, with every output's shape recorded."""
    model = keras.applications.InceptionV3(weights=None)
    optimizer = keras.optimizers.Adam()
    optimizer.build(model.trainable_variables)

    @tf.function(autograph=False)
    def step(images, labels):
        with tf.GradientTape() as tape:
            loss = keras.losses.sparse_categorical_crossentropy(
                labels, model(images, training=True)
            )
        optimizer.apply(tape.gradient(loss, model.trainable_variables))
        return loss

    specs = tf.TensorSpec((32, 299, 299, 3)), tf.TensorSpec((32,), tf.int64)
    return step.get_concrete_function(*specs).graph.as_graph_def(add_shapes=True)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    freeze("MobileNetV2", folder / "MobileNetV2.pb")
    (folder / "InceptionV3-training.pb").write_bytes(training_graph().SerializeToString())
