"""Build the text benchmark's two graphs with TensorFlow: FOLDER."""

import sys
from pathlib import Path

import tensorflow as tf
import tf_keras
from models import freeze


def training_graph():
    """InceptionV3 with Adam, as a TF1 program saves it, with every output's shape recorded."""
    with tf.Graph().as_default() as graph:
        model = tf_keras.applications.InceptionV3(weights=None)
        images = tf.compat.v1.placeholder(tf.float32, (None, 299, 299, 3))
        labels = tf.compat.v1.placeholder(tf.int64, (None,))
        guesses = model(images, training=True)
        losses = tf_keras.losses.sparse_categorical_crossentropy(labels, guesses)
        tf.compat.v1.train.AdamOptimizer().minimize(tf.reduce_mean(losses))
    return graph.as_graph_def(add_shapes=True)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    (folder / "InceptionV3-training.pb").write_bytes(training_graph().SerializeToString())
    freeze("MobileNetV2", folder / "MobileNetV2.pb")
