"""Record how TF1, Keras 2 and Keras 3 spell the layers that passes recognize, with results."""

import os
from pathlib import Path

os.environ["TF_USE_LEGACY_KERAS"] = "1"  # TF1's cells live in Keras 2.

import keras
import numpy as np
import tensorflow as tf
import tf_keras
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

PATH = Path(__file__).resolve().parent.parent / "testdata/spellings.npz"
ROWS, LINES, IMAGES = [None, 4], [None, None, 4], [None, None, None, 4]
RNG = np.random.default_rng(0)
v1 = tf.compat.v1


def keras_layers(package):
    """By the op that it must become and a name: each layer with its input's shape."""
    k, whole = package.layers, {"return_sequences": True}
    dilated = {"kernel_size": 3, "dilation_rate": 2}
    return {
        "_Swish/plain": (k.Activation("swish"), ROWS),
        "_Gelu/exact": (k.Activation("gelu"), ROWS),
        "_Gelu/approximate": (k.Lambda(lambda x: package.activations.gelu(x, True)), ROWS),
        "_PRelu/plain": (k.PReLU(shared_axes=[1]), LINES),
        "_LayerNorm/open": (k.LayerNormalization(), LINES),
        "_LayerNorm/fixed": (k.LayerNormalization(), [2, 3, 4]),
        "_LayerNorm/small_epsilon": (k.LayerNormalization(epsilon=1e-12), LINES),
        "_LayerNorm/bare": (k.LayerNormalization(center=False, scale=False), ROWS),
        "Conv2D/causal": (k.Conv1D(3, padding="causal", **dilated), LINES),
        "Conv2D/plain": (k.Conv2D(3, padding="same", **dilated), IMAGES),
        "DepthwiseConv2dNative/plain": (k.DepthwiseConv2D(padding="same", **dilated), IMAGES),
        "_Lstm/whole": (k.LSTM(3, **whole), LINES),
        "_Lstm/last": (k.LSTM(3), [None, 5, 4]),
        "_Lstm/backward": (k.LSTM(3, go_backwards=True, **whole), LINES),
        "_Lstm/stacked": (k.RNN([k.LSTMCell(3), k.LSTMCell(2)], **whole), LINES),
        "_Gru/reset_after": (k.GRU(3, **whole), LINES),
        "_Gru/reset_before": (k.GRU(3, reset_after=False, **whole), LINES),
        "_Gru/both_ways": (k.Bidirectional(k.GRU(3, use_bias=False)), LINES),
        "While/relu": (k.LSTM(3, activation="relu"), LINES),
        "While/hard_sigmoid": (k.GRU(3, recurrent_activation="hard_sigmoid"), LINES),
        "While/simple": (k.SimpleRNN(3), LINES),
        "While/masked": (package.Sequential([k.Masking(), k.GRU(3)]), LINES),
    }


def keras_2_layers():
    return keras_layers(tf_keras) | {
        "_Lstm/dropout": (tf_keras.layers.LSTM(3, recurrent_dropout=0.1), LINES),
        "_Gru/dropout": (tf_keras.layers.GRU(3, recurrent_dropout=0.1), LINES),
    }


def tf1_layers():
    cells = v1.nn.rnn_cell

    def rnn(cell, **options):
        return lambda x: v1.nn.dynamic_rnn(cell(), x, dtype=tf.float32, **options)[0]

    def both_ways(x):
        pair = cells.GRUCell(3), cells.GRUCell(3)
        return tf.concat(v1.nn.bidirectional_dynamic_rnn(*pair, x, dtype=tf.float32)[0], 2)

    def atrous(padding):
        return lambda x: tf.nn.atrous_conv2d(x, v1.get_variable("w", (3, 3, 4, 2)), 3, padding)

    return {
        "Conv2D/same": (atrous("SAME"), IMAGES),
        "Conv2D/valid": (atrous("VALID"), IMAGES),
        "_Lstm/open": (rnn(lambda: cells.BasicLSTMCell(3)), LINES),
        "_Lstm/fixed": (rnn(lambda: cells.LSTMCell(3), time_major=True), [5, 1, 4]),
        "_Gru/plain": (rnn(lambda: cells.GRUCell(3)), LINES),
        "_Gru/both_ways": (both_ways, LINES),
        "While/peepholes": (rnn(lambda: cells.LSTMCell(3, use_peepholes=True)), LINES),
        "While/projection": (rnn(lambda: cells.LSTMCell(3, num_proj=3)), LINES),
        "While/lengths": (rnn(lambda: cells.GRUCell(3), sequence_length=[2, 5]), [2, 5, 4]),
    }


def values(shape):
    return RNG.normal(size=[size or 8 for size in shape]).astype(np.float32)


def from_keras(layer, shape):
    layer(x := values(shape))
    layer.set_weights([values(weight.shape) / 2 for weight in layer.get_weights()])
    traced = tf.function(lambda x: layer(x)).get_concrete_function(tf.TensorSpec(shape, name="x"))
    frozen = convert_variables_to_constants_v2(traced, lower_control_flow=False)
    return frozen.graph.as_graph_def(), x, traced(tf.constant(x)).numpy()


def from_tf1(layer, shape):
    with tf.Graph().as_default(), v1.Session() as session:
        y = tf.identity(layer(v1.placeholder(tf.float32, shape, "x")), "Identity")
        session.run([v.assign(values(v.shape.as_list()) / 2) for v in v1.global_variables()])
        frozen = v1.graph_util.convert_variables_to_constants(
            session, session.graph_def, [y.op.name]
        )
        return frozen, (x := values(shape)), session.run(y, {"x:0": x})


def main():
    cases = {f"{name}/keras2": from_keras(*made) for name, made in keras_2_layers().items()}
    cases |= {f"{name}/keras3": from_keras(*made) for name, made in keras_layers(keras).items()}
    v1.disable_control_flow_v2()
    v1.disable_resource_variables()
    cases |= {f"{name}/tf1": from_tf1(*made) for name, made in tf1_layers().items()}
    arrays = {}
    for name, (graph, x, y) in cases.items():
        graph.ClearField("debug_info")
        wire = np.frombuffer(graph.SerializeToString(deterministic=True), np.uint8)
        arrays |= {f"{name}:graph": wire, f"{name}:x": x, f"{name}:y": y}
    np.savez_compressed(PATH, **arrays)


if __name__ == "__main__":
    main()
