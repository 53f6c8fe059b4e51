"""Build and freeze the benchmark's models, with seeded random weights: FOLDER NAME..."""

import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from keras import applications, layers
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2


def transformer():
    x = tokens = keras.Input((128, 256))
    for _ in range(4):
        x = layers.LayerNormalization()(x + layers.MultiHeadAttention(4, 64)(x, x))
        hidden = layers.Dense(1024, activation="gelu")(x)
        x = layers.LayerNormalization()(x + layers.Dense(256)(hidden))
    return keras.Model(tokens, x)


def lstm():
    steps = keras.Input((100, 64))
    x = layers.LSTM(128)(layers.LSTM(128, return_sequences=True)(steps))
    return keras.Model(steps, layers.Dense(10)(x))


def dense():
    hidden = [layers.Dense(64, activation="relu") for _ in range(2)]
    return keras.Sequential([keras.Input((32,)), *hidden, layers.Dense(10, activation="softmax")])


def application(build):
    # Logits, since a softmax over random weights would hide any disagreement.
    return lambda: build(weights=None, classifier_activation=None)


BUILDERS = {
    "MobileNetV2": application(applications.MobileNetV2),
    "ResNet-50": application(applications.ResNet50),
    "InceptionV3": application(applications.InceptionV3),
    "EfficientNet-B0": application(applications.EfficientNetB0),
    "Transformer": transformer,
    "LSTM": lstm,
    "Dense": dense,
    "DenseNet-121": application(applications.DenseNet121),
    "Xception": application(applications.Xception),
}


def calibrate(model):
    """Give each batch norm the statistics that it really sees, so that activations stay near 1."""
    rng = np.random.default_rng(0)
    norms = [layer for layer in model.layers if isinstance(layer, layers.BatchNormalization)]
    for weight in model.weights:
        if weight.name in ("bias", "beta", "gamma"):
            weight.assign_add(rng.normal(0, 0.1, weight.shape))
    for norm in norms:
        norm.momentum = 0.0
    if norms:
        model(rng.random((4, *model.input_shape[1:]), np.float32), training=True)


def freeze(name, path):
    keras.utils.set_random_seed(0)
    model = BUILDERS[name]()
    calibrate(model)
    signature = tf.TensorSpec(model.input_shape, name="x")
    function = tf.function(lambda x: model(x, training=False)).get_concrete_function(signature)
    frozen = convert_variables_to_constants_v2(function, lower_control_flow=False)
    assert [tensor.name for tensor in frozen.inputs + frozen.outputs] == ["x:0", "Identity:0"]
    path.write_bytes(frozen.graph.as_graph_def().SerializeToString())


if __name__ == "__main__":
    for name in sys.argv[2:]:
        freeze(name, Path(sys.argv[1], f"{name}.pb"))
