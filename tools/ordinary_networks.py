"""Build ordinary Keras networks, and convert each with TensorFlow's tools: FOLDER

Each gets a folder with frozen.pb, an input and TensorFlow's result, and the files of tf2onnx and
TFLiteConverter. A folder that exists is kept. The batch is dynamic in ONNX, and 1 in TFLite.
"""

import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
import tf2onnx
from keras import layers
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

IMAGE, SERIES, TOKENS = (32, 32, 3), (20, 8), (12,)


def chain(x, *steps):
    for step in steps:
        x = step(x)
    return x


def conv(x, channels=16, size=3, activation="relu", **options):
    return layers.Conv2D(channels, size, padding="same", activation=activation, **options)(x)


def normalized(x):
    return chain(x, layers.BatchNormalization(), layers.ReLU())


def classified(x, pool=layers.Identity):
    return chain(x, pool(), layers.Dense(5, activation="softmax"))


def lenet(x):
    x = chain(x, layers.Rescaling(0.5), layers.Conv2D(8, 5, activation="relu"), layers.MaxPool2D())
    return classified(layers.AvgPool2D(2)(conv(x)), layers.Flatten)


def resnet(x):
    x = normalized(chain(x, layers.ZeroPadding2D(3), layers.Conv2D(16, 7, 2)))
    x = chain(x, layers.ZeroPadding2D(1), layers.MaxPool2D(3, 2))
    branch = conv(normalized(conv(x, activation=None, strides=2)), activation=None)
    x = layers.ReLU()(branch + conv(x, size=1, activation=None, strides=2))
    return classified(x, layers.GlobalAvgPool2D)


def densenet(x):
    x = conv(x)
    for _ in range(3):
        x = layers.Concatenate()([x, conv(normalized(x), 8, activation=None)])
    return classified(layers.AvgPool2D(2)(normalized(x)), layers.GlobalAvgPool2D)


def inception(x):
    x = conv(x)
    pooled = layers.AvgPool2D(3, 1, padding="same")(x)
    x = layers.Concatenate()([conv(x, size=(1, 7)), conv(x, dilation_rate=2), conv(pooled)])
    return classified(x, layers.GlobalMaxPool2D)


def convnext(x):
    x = chain(x, layers.Conv2D(16, 4, 4), layers.LayerNormalization())
    mixed = chain(x, layers.DepthwiseConv2D(7, padding="same"), layers.LayerNormalization())
    x += chain(mixed, layers.Dense(32, activation="gelu"), layers.Dense(16))
    return classified(x, layers.GlobalAvgPool2D)


def unet(x):
    skip = conv(x)
    x = layers.Conv2DTranspose(8, 3, 2, padding="same")(conv(layers.MaxPool2D()(skip)))
    return conv(layers.Concatenate()([x, skip]), 1, activation="sigmoid")


def segmenter(x):
    x = layers.UpSampling2D()(layers.LeakyReLU()(conv(x, activation=None, strides=4)))
    return chain(conv(x, 4), layers.UpSampling2D(interpolation="bilinear"), layers.Softmax())


def upscaler(x):
    x = conv(layers.PReLU("ones", shared_axes=[1, 2])(conv(x, activation=None)), 12)
    return layers.Lambda(lambda x: tf.nn.depth_to_space(x, 2))(x)


def conv1d(x):
    x = chain(x, layers.Conv1D(16, 3, activation="relu"), layers.MaxPool1D())
    return classified(layers.Conv1D(16, 3, padding="causal")(x), layers.GlobalMaxPool1D)


def transformer(x):
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 4)(x, x))
    x += chain(x, layers.Dense(16, activation="relu"), layers.Dense(8))
    return classified(x, layers.GlobalAvgPool1D)


def application(name, **options):
    return lambda x: getattr(keras.applications, name)(
        input_shape=IMAGE, weights=None, include_top=False, **options
    )(x)


NETWORKS = {
    "Dense": ((20,), lambda x: classified(layers.Dense(16, activation="relu")(x))),
    "LeNet": (IMAGE, lenet),
    "ResNet": (IMAGE, resnet),
    "DenseNet": (IMAGE, densenet),
    "Inception": (IMAGE, inception),
    "MobileNetV2": (IMAGE, application("MobileNetV2", alpha=0.35)),
    "MobileNetV3": (IMAGE, application("MobileNetV3Small")),
    "EfficientNet-B0": (IMAGE, application("EfficientNetB0")),
    "ConvNeXt": (IMAGE, convnext),
    "U-Net": (IMAGE, unet),
    "Segmenter": (IMAGE, segmenter),
    "Upscaler": (IMAGE, upscaler),
    "Conv1D": (SERIES, conv1d),
    "Embedding": (TOKENS, lambda x: classified(layers.Embedding(50, 8)(x), layers.GlobalAvgPool1D)),
    "LSTM": (SERIES, lambda x: classified(layers.LSTM(16)(x))),
    "BiGRU": (SERIES, lambda x: layers.Bidirectional(layers.GRU(8, return_sequences=True))(x)),
    "Transformer": (SERIES, transformer),
}


def write(folder, shape, build):
    keras.utils.set_random_seed(0)
    rng, dtype = np.random.default_rng(0), "int32" if shape is TOKENS else "float32"
    given = keras.Input(shape, dtype=dtype)
    model = keras.Model(given, build(given))
    samples = rng.uniform(0, 50 if shape is TOKENS else 1, (16, *shape)).astype(dtype)
    # With their first statistics, batch norms let a deep network's signal die out.
    norms = [x for x in model._flatten_layers() if isinstance(x, layers.BatchNormalization)]
    for norm in norms:
        norm.momentum = 0.0
    model(samples, training=True)

    def frozen(batch):
        spec = tf.TensorSpec((batch, *shape), dtype, name="x")
        traced = tf.function(lambda x: model(x, training=False)).get_concrete_function(spec)
        return convert_variables_to_constants_v2(traced, lower_control_flow=False)

    folder.mkdir(parents=True)
    graph = frozen(None).graph.as_graph_def()
    (folder / "frozen.pb").write_bytes(graph.SerializeToString())
    np.savez(folder / "case.npz", x=samples[:1], y=model(samples[:1]).numpy())
    converters = {
        "theirs.onnx": lambda: tf2onnx.convert.from_graph_def(
            graph, input_names=["x:0"], output_names=["Identity:0"]
        )[0].SerializeToString(),
        "theirs.tflite": tf.lite.TFLiteConverter.from_concrete_functions([frozen(1)]).convert,
    }
    for name, convert in converters.items():
        try:
            (folder / name).write_bytes(convert())
        except Exception as error:
            print(f"{folder / name} was not written: {str(error)[:200]}", file=sys.stderr)


if __name__ == "__main__":
    for name, network in NETWORKS.items():
        if not (folder := Path(sys.argv[1], name)).exists():
            write(folder, *network)
