"""Train a small CNN on scikit-learn's digits, and write it to testdata/digits with samples."""

from pathlib import Path

import numpy as np
import tensorflow as tf
from PIL import Image
from sklearn.datasets import load_digits

tf1 = tf.compat.v1
FOLDER = Path(__file__).parents[1] / "testdata" / "digits"
LABELS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
TRAINING, STEPS, BATCH, SAMPLES = 1400, 1500, 64, 20

README = """# Digits

A small CNN that `tools/train_digits.py` trained with TensorFlow {version} on {training:,} images.
It gets {correct} of the {held_out} held-out images right. `make digits` writes this folder.

| File | Holds |
|---|---|
| `model.pbtxt` | The frozen graph: `image`, float32[?,8,8,1] from 0 to 255, gives `probabilities` |
| `digit.npy`, `digit.png` | One held-out image, a seven |
| `digit.npz` | TensorFlow's value of each computed tensor for that image, by node name |
| `batch.npz` | {samples} held-out images: `image`, `label` and TensorFlow's `probabilities` |
| `labels.txt` | The names of the classes |

The images and their labels are from "Optical Recognition of Handwritten Digits" by E. Alpaydin
and C. Kaynak (UCI Machine Learning Repository, 1998), as scikit-learn ships it.
"""


def weights(name, shape):
    initial = tf.random.normal(shape, stddev=(2 / np.prod(shape[:-1])) ** 0.5)
    return tf.Variable(initial, name=name)


def convolution(x, channels, name):
    with tf1.name_scope(name):
        x = tf.nn.conv2d(x, weights("filter", [3, 3, x.shape[-1], channels]), 1, "SAME")
        x = tf.nn.relu(tf.nn.bias_add(x, tf.Variable(tf.zeros(channels), name="bias")))
        return tf.nn.max_pool2d(x, 2, 2, "VALID", name="MaxPool")


def network(image):
    x = tf.multiply(image, 1 / 255, name="scaled")
    x = convolution(convolution(x, 8, "conv1"), 16, "conv2")
    with tf1.name_scope("dense"):
        x = tf.matmul(tf.reshape(x, [-1, 64]), weights("kernel", [64, 10]))
        return tf.nn.bias_add(x, tf.Variable(tf.zeros(10), name="bias"))


def train(images, labels, random):
    with tf.Graph().as_default() as graph, tf1.Session() as session:
        tf1.set_random_seed(0)
        image = tf1.placeholder(tf.float32, [None, 8, 8, 1], "image")
        label = tf1.placeholder(tf.int64, [None], "label")
        logits = network(image)
        tf.nn.softmax(logits, name="probabilities")
        loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(label, logits))
        step = tf1.train.AdamOptimizer(0.005).minimize(loss)
        session.run(tf1.global_variables_initializer())
        for batch in random.integers(len(images), size=(STEPS, BATCH)):
            session.run(step, {image: images[batch], label: labels[batch]})
        frozen = tf1.graph_util.convert_variables_to_constants(
            session, graph.as_graph_def(), ["probabilities"]
        )
        frozen.versions.CopyFrom(graph.graph_def_versions)
        return frozen


def evaluate(frozen, images):
    """Every computed tensor, by the name of its node."""
    with tf.Graph().as_default(), tf1.Session() as session:
        tf.import_graph_def(frozen, name="")
        names = [n.name for n in frozen.node if n.op not in ("Const", "Identity", "Placeholder")]
        return session.run({name: f"{name}:0" for name in names}, {"image:0": images})


def main():
    random = np.random.default_rng(0)
    digits = load_digits()
    order = random.permutation(len(digits.images))
    images = np.round(digits.images[order, ..., None] * 255 / 16).astype(np.float32)
    labels = digits.target[order]
    frozen = train(images[:TRAINING], labels[:TRAINING], random)

    images, labels = images[TRAINING:], labels[TRAINING:]
    probabilities = evaluate(frozen, images)["probabilities"]
    seven = images[labels == 7][:1]
    FOLDER.mkdir(parents=True, exist_ok=True)
    np.save(FOLDER / "digit.npy", seven)
    np.savez_compressed(FOLDER / "digit.npz", **evaluate(frozen, seven))
    Image.fromarray(seven[0, ..., 0].astype(np.uint8)).save(FOLDER / "digit.png")
    batch = {"image": images, "label": labels, "probabilities": probabilities}
    np.savez_compressed(FOLDER / "batch.npz", **{k: v[:SAMPLES] for k, v in batch.items()})
    readme = README.format(
        version=tf.__version__,
        training=TRAINING,
        correct=np.sum(probabilities.argmax(1) == labels),
        held_out=len(labels),
        samples=SAMPLES,
    )
    texts = {
        "model.pbtxt": str(frozen),
        "labels.txt": "\n".join(LABELS) + "\n",
        "README.md": readme,
    }
    for name, text in texts.items():
        (FOLDER / name).write_bytes(text.encode())


if __name__ == "__main__":
    main()
