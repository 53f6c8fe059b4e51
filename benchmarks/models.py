"""Build the benchmark's models that a folder lacks, with seeded random weights: FOLDER [NAME...]

A network is frozen to NAME.pb, from x to Identity. It is built with Keras 3, or with Keras 2 if
its name ends in -k2. BERT, Tabular and MobileNetV2-saved are SavedModels.
"""

import sys
from pathlib import Path

import architectures
import keras
import numpy as np
import tabular
import tensorflow as tf
import tf_keras
import workloads
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2


def calibrate(model, version):
    """Give each batch norm the statistics that it really sees, so that activations stay near 1."""
    rng = np.random.default_rng(0)
    norms = [one for one in model.layers if isinstance(one, version.layers.BatchNormalization)]
    for weight in model.weights:
        if weight.name.removesuffix(":0").endswith(("bias", "beta", "gamma")):
            weight.assign_add(rng.normal(0, 0.1, weight.shape))
    for norm in norms:
        norm.momentum = 0.0
    if norms:
        model(rng.random((4, *model.input_shape[1:]), np.float32), training=True)


def freeze(name, path):
    version = tf_keras if name.endswith("-k2") else keras
    version.utils.set_random_seed(0)
    model = architectures.build(version, name.removesuffix("-k2"))
    calibrate(model, version)
    signature = tf.TensorSpec(model.input_shape, name="x")
    function = tf.function(lambda x: model(x, training=False)).get_concrete_function(signature)
    frozen = convert_variables_to_constants_v2(function, lower_control_flow=False)
    assert [tensor.name for tensor in frozen.inputs + frozen.outputs] == ["x:0", "Identity:0"]
    path.write_bytes(frozen.graph.as_graph_def().SerializeToString())


def freeze_dynamic_rnn(path):
    """TF1's loop of Switch, Merge and TensorArrays, with the LSTM's sizes."""
    from tf_keras.src.layers.rnn.legacy_cells import LSTMCell, MultiRNNCell

    v1 = tf.compat.v1
    v1.disable_control_flow_v2()
    with tf.Graph().as_default(), v1.Session() as session:
        v1.set_random_seed(0)
        cell = MultiRNNCell([LSTMCell(128) for _ in range(2)])
        x = v1.placeholder(tf.float32, (None, 100, 64), "x")
        steps, _ = v1.nn.dynamic_rnn(cell, x, dtype=tf.float32)
        tf.identity(tf.matmul(steps[:, -1], v1.get_variable("last", (128, 10))), "Identity")
        session.run(v1.global_variables_initializer())
        graph = v1.graph_util.convert_variables_to_constants(
            session, session.graph_def, ["Identity"]
        )
    v1.enable_control_flow_v2()
    path.write_bytes(graph.SerializeToString())


def save_bert(path):
    tf_keras.utils.set_random_seed(0)
    model = architectures.bert(tf_keras)
    calibrate(model, tf_keras)

    @tf.function(input_signature=[tf.TensorSpec((None, None), tf.int32, "x")])
    def serve(x):
        places = tf.range(tf.shape(x)[1])[None]
        return {"y": model([x, places], training=False)}

    save(path, list(model.weights), {"serving_default": serve})


def tabular_model():
    layers, inputs, features = tf_keras.layers, {}, []
    for name in tabular.NUMBERS:
        x = inputs[name] = tf_keras.Input((1,))
        bucket = layers.Discretization([-1.0, -0.5, 0.0, 0.5, 1.0], output_mode="one_hot")
        features += [layers.Normalization(mean=0.1, variance=2.0)(x), bucket(x)]
    for name in (*tabular.CATEGORIES, *tabular.HASHED, tabular.TEXT):
        inputs[name] = tf_keras.Input((1,), dtype=tf.string)
    for name in tabular.CATEGORIES:
        lookup = layers.StringLookup(vocabulary=tabular.vocabulary(name), output_mode="one_hot")
        features.append(lookup(inputs[name]))
    for name in tabular.HASHED:
        embedded = layers.Embedding(1000, 8)(layers.Hashing(1000)(inputs[name]))
        features.append(layers.Flatten()(embedded))
    words = layers.TextVectorization(ngrams=2, output_mode="multi_hot", vocabulary=tabular.WORDS)
    features.append(words(inputs[tabular.TEXT]))
    hidden = layers.Dense(64, activation="relu")(layers.Concatenate()(features))
    return tf_keras.Model(inputs, layers.Dense(1)(hidden))


def save_tabular(path):
    """One signature takes columns, and the other serialized Examples."""
    tf_keras.utils.set_random_seed(0)
    model = tabular_model()
    types = {name: tensor.dtype for name, tensor in model.input.items()}

    @tf.function
    def from_columns(**columns):
        return {"y": model(columns)}

    @tf.function(input_signature=[tf.TensorSpec((None,), tf.string, "x")])
    def from_examples(x):
        features = {name: tf.io.FixedLenFeature((1,), dtype) for name, dtype in types.items()}
        return {"y": model(tf.io.parse_example(x, features))}

    specs = {name: tf.TensorSpec((None, 1), dtype, name) for name, dtype in types.items()}
    columns = from_columns.get_concrete_function(**specs)
    save(path, model, {"serving_default": columns, "examples": from_examples})


def save(path, state, signatures):
    root = tf.Module()
    root.state = state
    tf.saved_model.save(root, str(path), signatures)


def save_mobilenet(path):
    """With Keras 2, since a Session cannot restore what tf.saved_model.save writes of Keras 3."""
    tf_keras.utils.set_random_seed(0)
    model = architectures.build(tf_keras, "MobileNetV2")
    calibrate(model, tf_keras)
    signature = [tf.TensorSpec(model.input_shape, name="x")]
    serve = tf.function(lambda x: {"y": model(x, training=False)}, input_signature=signature)
    save(path, model, {"serving_default": serve})


SAVED_MODELS = {"BERT": save_bert, "Tabular": save_tabular, workloads.SAVED_NETWORK: save_mobilenet}


def build(folder, name):
    path = folder / (name if name in SAVED_MODELS else f"{name}.pb")
    if path.exists():
        return
    if name in SAVED_MODELS:
        SAVED_MODELS[name](path)
    elif name == "Dynamic-RNN":
        freeze_dynamic_rnn(path)
    else:
        freeze(name, path)


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
    for name in sys.argv[2:] or (*workloads.FROZEN, "Dense", *SAVED_MODELS):
        build(Path(sys.argv[1]), name)
