"""Tensors large enough for each tuned kernel, and each layer as Keras 2, Keras 3 and TF1 spell it.

Large inputs and weights are made inside the graph, and only a sample of a result is kept.
tests/tuned/test_recorded.py says what each case must reach.
"""

import math

import keras
import numpy as np
import tf_keras
from oracle import Case, Tensor, built, tf, tf1
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

ROUNDS = 1


def scattered(*shape):
    """Values in [-1, 1) with no pattern along an axis, the same on any machine."""
    count = tf.range(math.prod(shape))
    return tf.reshape(tf.cast(count * (count % 89 + 31) % 1009, tf.float32) / 504.5 - 1, shape)


def large(draw, name, shape, layer):
    def build(seed):
        y = layer(tf.sin(tf.ensure_shape(seed, [1, 1, 1, shape[-1]]) + 3 * scattered(*shape)))
        flat = tf.reshape(y, [-1])
        return flat[:: int(flat.shape[0]) // 200 | 1]

    return built(name, build, draw.array([1, 1, 1, shape[-1]]))


def kernels(draw):
    def conv(*filters, strides=1):
        return lambda x: tf.nn.conv2d(x, scattered(*filters), strides, "SAME")

    def transposed(taps):
        filters = (taps, taps, 6, 8)
        return lambda x: tf.nn.conv2d_transpose(x, scattered(*filters), (1, 40, 48, 6), 2)

    def training(x):
        return tf1.nn.fused_batch_norm(x, scattered(8), scattered(8))[0]

    def depthwise(x):
        return tf.nn.depthwise_conv2d(x, scattered(3, 3, 40, 1), [1] * 4, "SAME")

    def quantized(x):
        return tf.quantization.fake_quant_with_min_max_vars(tf.round(x * 8) / 7, -0.8, 0.9)

    yield large(draw, "winograd", (1, 37, 41, 40), conv(3, 3, 40, 40))
    yield large(draw, "winograd_rows", (1, 30, 41, 48), conv(1, 7, 48, 48))
    yield large(draw, "widening", (1, 120, 130, 2), conv(3, 7, 2, 3))
    yield large(draw, "patches", (1, 150, 90, 16), conv(5, 5, 16, 33, strides=2))
    yield large(draw, "planes", (1, 70, 90, 32), conv(3, 5, 32, 2))
    yield large(draw, "grouped", (1, 20, 20, 40), conv(3, 3, 4, 50))
    yield large(draw, "elu", (1, 30, 31, 8), lambda x: tf.nn.softplus(tf.nn.elu(9 * x) * 9))
    yield large(draw, "pointwise", (1, 20, 20, 64), conv(1, 1, 64, 96))
    yield large(draw, "depthwise", (1, 30, 64, 40), depthwise)
    yield large(draw, "transposed", (1, 20, 24, 8), transposed(2))
    yield large(draw, "transposed_with_gaps", (1, 20, 24, 8), transposed(3))
    yield large(draw, "mean", (1, 50, 61, 8), lambda x: tf.reduce_mean(x + 2, [1, 2]))
    yield large(draw, "training_norm", (2, 30, 31, 8), training)
    yield large(draw, "fake_quant", (1, 30, 31, 8), quantized)


def keras_layers(version):
    """Each with the shape of its input."""
    layers, image, sequence = version.layers, (2, 6, 6, 3), (2, 5, 6)

    def chain(*steps):
        return version.Sequential(steps)

    def attention():
        layer = layers.MultiHeadAttention(2, 3)
        return lambda x: layer(x, x)

    def half():
        policy = {"dtype": "mixed_float16"}
        steps = layers.Conv2D(4, 3, **policy), layers.BatchNormalization(**policy)
        return chain(*steps, layers.ReLU(**policy))

    norm = layers.BatchNormalization
    yield "conv", image, chain(layers.ZeroPadding2D(), layers.Conv2D(4, 3), norm(), layers.ReLU(6))
    yield "separable", image, layers.SeparableConv2D(4, 3, activation="swish")
    yield "dilated", image, layers.DepthwiseConv2D(2, dilation_rate=2, activation="relu")
    yield "conv1d", sequence, layers.Conv1D(4, 3, activation="relu")
    yield "upsampling", image, chain(layers.Conv2DTranspose(2, 3, 2), layers.LeakyReLU())
    yield "prelu", image, chain(layers.Conv2D(4, 1), layers.PReLU("ones", shared_axes=[1, 2]))
    yield "dense", sequence, layers.Dense(4, activation="gelu")
    yield "layer_norm", sequence, layers.LayerNormalization()
    yield "small_epsilon", sequence, layers.LayerNormalization(epsilon=1e-12)
    yield "attention", sequence, attention()
    yield "lstm", sequence, layers.LSTM(3)
    yield "gru", sequence, layers.GRU(3)
    yield "half", image, half()


def frozen(draw, name, shape, layer):
    x = draw.array(shape, low=-1, high=1)
    layer(x)
    function = tf.function(layer).get_concrete_function(tf.TensorSpec(shape, name="in0"))
    for variable in function.variables:
        if variable.dtype.is_floating:
            variable.assign_add(draw.array(variable.shape, low=-0.3, high=0.3))
    graph = convert_variables_to_constants_v2(function, lower_control_flow=False).graph
    wire = graph.as_graph_def().SerializeToString(deterministic=True)
    case = Case(name, wire, {"in0": Tensor(x)}, ["Identity:0"])
    return case.within(1e-2) if name.endswith("half") else case


def tf1_layers(draw):
    def weights(*shape):
        return draw.array(shape, low=0.1, high=0.6) * np.sign(draw.array(shape))

    def conv(x):
        x = tf.nn.conv2d(x, weights(4, 3, 3, 3).T.copy(), 1, "SAME", data_format="NHWC")
        terms = weights(4), weights(4), weights(4), abs(weights(4))
        return tf.nn.relu(tf1.nn.fused_batch_norm(x, *terms, is_training=False)[0])

    def atrous(x):
        return tf.nn.bias_add(tf.nn.atrous_conv2d(x, weights(2, 2, 3, 4), 2, "SAME"), weights(4))

    def prelu(x):
        x = tf.nn.conv2d(x, weights(1, 1, 3, 4), 1, "SAME")
        return tf.nn.relu(x) + weights(4) * (x - abs(x)) * 0.5

    def layer_norm(x):
        mean, variance = tf.nn.moments(x, [-1], keepdims=True)
        return tf.nn.batch_normalization(x, mean, variance, weights(3), weights(3), 1e-6)

    def dynamic_rnn(x):
        from tf_keras.src.layers.rnn.legacy_cells import BasicLSTMCell

        cell = BasicLSTMCell(3)
        cell._kernel, cell._bias = tf.constant(weights(9, 12)), tf.constant(weights(12))
        cell.built = True
        return tf1.nn.dynamic_rnn(cell, x, dtype=tf.float32)[0]

    for layer in (conv, atrous, prelu, layer_norm, dynamic_rnn):
        shape = (2, 5, 6) if layer is dynamic_rnn else (2, 6, 6, 3)

        def build(x, layer=layer, shape=shape):
            return layer(tf.ensure_shape(x, shape))

        yield built(f"tf1/{layer.__name__}", build, draw.array(shape), v1=True)


def cases(draw):
    yield from kernels(draw)
    yield from tf1_layers(draw)
    for prefix, version in (("keras2", tf_keras), ("keras3", keras)):
        version.utils.set_random_seed(draw.int(0, 1000))
        for name, shape, layer in keras_layers(version):
            yield frozen(draw, f"{prefix}/{name}", shape, layer)
