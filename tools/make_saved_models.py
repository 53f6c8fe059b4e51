"""Make the SavedModels and checkpoints in testdata/saved, and record TensorFlow's results.

Each folder gets an `expected.npz`: `in:NAME` for the feeds, and `out:NAME` for the first run.
"""

import os
import shutil
import sys
import tempfile
from pathlib import Path

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import keras
import numpy as np
import tensorflow as tf

tf1 = tf.compat.v1
ROOT = Path(__file__).resolve().parent.parent / "testdata/saved"
rng = np.random.default_rng(0)
WORDS = np.array([b"pear", b"plum", b"fig", b"apple"], object)


def normal(*shape):
    return rng.normal(size=shape).astype(np.float32)


def record(folder, feeds, results):
    arrays = {f"in:{k}": v for k, v in feeds.items()} | {f"out:{k}": v for k, v in results.items()}
    arrays = {key: np.asarray(value) for key, value in arrays.items()}
    plain = {key: x.astype("S") if x.dtype == object else x for key, x in arrays.items()}
    np.savez(folder / "expected.npz", **plain)


def record_signature(folder, **feeds):
    loaded = tf.saved_model.load(folder)
    record(folder, feeds, loaded.signatures["serving_default"](**feeds))


def export(folder, module, function, others=None, **feeds):
    specs = {k: tf.TensorSpec([None, *x.shape[1:]], x.dtype, k) for k, x in feeds.items()}
    functions = {"serving_default": function} | (others or {})
    signatures = {k: tf.function(f).get_concrete_function(**specs) for k, f in functions.items()}
    tf.saved_model.save(module, folder, signatures)
    record_signature(folder, **feeds)


def same_names(folder):
    """Variables whose names tell nothing, one of strings, and a key for an input and an output."""
    module = tf.Module()
    module.b, module.a = (tf.Variable(normal(3), name="same") for _ in range(2))
    module.labels = tf.Variable([b"", b"\xff" * 200, b"c"], name="same")

    def serve(x):
        y = x * module.a + module.b
        return {"x": y, "label": tf.gather(module.labels, tf.argmax(y, 1))}

    export(folder, module, serve, {"double": lambda x: 2 * x}, x=normal(4, 3))


def loops(folder):
    """Variables that are read only inside a loop, a branch and a nested call."""
    module = tf.Module()
    module.w, module.rows, module.b = (tf.Variable(normal(*s)) for s in ((3, 3), (5, 3), (3,)))

    @tf.function
    def step(x, i):
        return tf.tanh(x @ module.w + tf.gather(module.rows, i))

    def serve(x):
        for i in tf.range(tf.shape(x)[0]):
            x = step(x, i % 5)
            if tf.reduce_sum(x) > 0:
                x += module.b * tf.cast(tf.raw_ops.VariableShape(input=module.b.handle), x.dtype)
        return {"y": x + tf.gather_nd(module.rows, [[1, 2]])}

    export(folder, module, serve, x=normal(7, 3))


def counter(folder):
    module = tf.Module()
    module.total = tf.Variable(10.0, name="total")
    export(folder, module, lambda x: module.total.assign_add(tf.reduce_sum(x)), x=normal(2))


def vocabulary():
    path = Path(tempfile.gettempdir(), "vocabulary.txt")
    path.write_bytes(b"apple\t1.5\r\npear\t-2\nfig\t3e2\n")
    return str(path)


def tables(folder):
    module, lookup = tf.Module(), tf.lookup
    from_file = lookup.TextFileInitializer(vocabulary(), tf.string, 0, tf.int64, -1)
    module.ids = lookup.StaticHashTable(from_file, -1)
    prices = lookup.TextFileInitializer(vocabulary(), tf.string, 0, tf.float32, 1)
    module.prices = lookup.StaticHashTable(prices, 0.0)
    module.stock = lookup.experimental.MutableHashTable(tf.string, tf.int64, 0)
    module.stock.insert(WORDS[:2], np.array([7, 8]))
    module.dense = lookup.experimental.DenseHashTable(
        tf.string, tf.float32, [0.0, 0.0], b"<empty>", b"<gone>", initial_num_buckets=8
    )
    module.dense.insert(WORDS[1:], normal(3, 2))
    module.dense.remove(WORDS[2:3])

    def serve(words):
        names = ("ids", "prices", "stock", "dense")
        results = {name: getattr(module, name).lookup(words) for name in names}
        in_branch = tf.cond(tf.size(words) > 1, lambda: module.ids[words], lambda: results["stock"])
        return results | {"in_branch": in_branch}

    export(folder, module, serve, words=WORDS)


def keras_model(folder):
    keras.utils.set_random_seed(0)
    layers = keras.layers
    x = keras.Input((4, 2), name="steps")
    y = layers.Dropout(0.5)(layers.BatchNormalization()(layers.GRU(3)(x)))
    keras.Model(x, layers.Dense(2)(y)).export(str(folder), verbose=False)
    record_signature(folder, steps=normal(3, 4, 2))


def tf1_text(folder):
    """Two graphs, in text, with a table from an asset, and a variable read within a TF1 loop."""
    tf1.disable_control_flow_v2()
    with tf.Graph().as_default(), tf1.Session() as session:
        words = tf1.placeholder(tf.string, [None], "text")
        from_file = tf.lookup.TextFileInitializer(vocabulary(), tf.string, 0, tf.int64, -1)
        ids = tf1.lookup.StaticHashTable(from_file, 3).lookup(words)
        rows = tf1.Variable(normal(4, 2), use_resource=False)
        scale = tf1.Variable(normal(2), use_resource=True)
        start = (0, tf.gather(rows, ids))
        _, y = tf1.while_loop(lambda i, _: i < 3, lambda i, y: (i + 1, y * scale), start)
        session.run([tf1.global_variables_initializer(), tf1.tables_initializer()])
        signature = tf1.saved_model.predict_signature_def({"words": words}, {"y": y, "too": y})
        options = {
            "assets_collection": tf1.get_collection(tf1.GraphKeys.ASSET_FILEPATHS),
            "main_op": tf1.tables_initializer(),
            "strip_default_attrs": True,
        }
        builder = tf1.saved_model.Builder(str(folder))
        builder.add_meta_graph_and_variables(session, ["train"], **options)
        builder.add_meta_graph(["serve"], {"predict": signature}, strip_default_attrs=True)
        builder.save(as_text=True)
        record(folder, {"words": WORDS}, session.run({"y": y, "too": y}, {words: WORDS}))
    tf1.enable_control_flow_v2()


def checkpoint(folder):
    """Two shards, a sliced variable, and keys that are each other's variable names."""
    folder.mkdir()
    config = tf1.ConfigProto(device_count={"CPU": 2})
    with tf.Graph().as_default() as graph, tf1.Session(config=config) as session:
        x = tf1.placeholder(tf.float32, [None, 130], "x")
        with tf.device("/cpu:0"):
            a, b = (tf1.Variable(normal(2), name=name, use_resource=False) for name in "ab")
        with tf.device("/cpu:1"):
            w = tf1.get_variable(
                "w",
                [130, 2],
                initializer=tf1.random_normal_initializer(seed=1),
                partitioner=tf1.fixed_size_partitioner(3),
            )
        y = tf.identity(x @ tf.convert_to_tensor(w) * a + b, "y")
        tf1.train.Saver({"a": a})
        saver = tf1.train.Saver({"b": a, "a": b, "w": w}, sharded=True, save_relative_paths=True)
        session.run(tf1.global_variables_initializer())
        saver.save(session, str(folder / "model.ckpt"), global_step=5)
        (folder / "graph.pb").write_bytes(graph.as_graph_def().SerializeToString())
        feed = normal(2, 130)
        record(folder, {"x": feed}, {"y": session.run(y, {x: feed})})


def keras_saved_directly(folder):
    """Its saver restores copies of the variables, and not those that the signature reads."""
    keras.utils.set_random_seed(0)
    x = keras.Input((3,), name="x")
    tf.saved_model.save(keras.Model(x, keras.layers.Dense(2)(keras.layers.Dense(3)(x))), folder)
    record_signature(folder, inputs=normal(2, 3))


def word_module(anonymous):
    """With variables of one name, a constant, an asset and every kind of table."""
    module, lookup, how = tf.Module(), tf.lookup, {"experimental_is_anonymous": anonymous}
    module.b, module.a = (tf.Variable(normal(2), name="same") for _ in range(2))
    from_file = lookup.TextFileInitializer(vocabulary(), tf.string, 0, tf.int64, -1)
    module.ids = lookup.StaticHashTable(from_file, 3, **how)
    module.stock = lookup.experimental.MutableHashTable(tf.string, tf.float32, 0.0, **how)
    module.stock.insert(WORDS[:2], normal(2))
    module.dense = lookup.experimental.DenseHashTable(
        tf.string, tf.float32, 1.0, b"<empty>", b"<gone>", initial_num_buckets=8, **how
    )
    module.dense.insert(WORDS[1:], normal(3))
    rows = tf.constant(normal(4, 2))

    def score(words):
        counts = module.stock.lookup(words) + module.dense.lookup(words)
        return {"y": tf.gather(rows, module.ids[words]) * module.a + module.b, "counts": counts}

    return module, score


def without_saver(folder):
    """Its tables are anonymous too."""
    module, score = word_module(anonymous=True)
    words = tf.TensorSpec([None], tf.string, "words")
    signature = tf.function(score).get_concrete_function(words)
    options = tf.saved_model.SaveOptions(experimental_skip_saver=True)
    tf.saved_model.save(module, folder, signature, options)
    record_signature(folder, words=WORDS)


def functions_only(folder):
    """No signature. `__call__` has two traces, and a part has a function of its own."""
    module, score = word_module(anonymous=False)

    def call(words, training=False):
        return {key: 0 * x if training else x for key, x in score(words).items()}

    module.__call__ = tf.function(call)
    for training in (True, False):
        module.__call__.get_concrete_function(tf.TensorSpec([None], tf.string), training)
    module.part = tf.Module()
    module.part.total = tf.Variable(10.0)
    module.part.add = tf.function(lambda x: (module.part.total.assign_add(x), -x))
    module.part.add.get_concrete_function(tf.TensorSpec([]))
    tf.saved_model.save(module, folder, signatures={})
    loaded = tf.saved_model.load(folder)
    record(folder, {"words": WORDS}, loaded(WORDS, False))


def small_network():
    """A reference variable, a resource and a partitioned one. Gives the input and the output."""
    x = tf1.placeholder(tf.float32, [None, 5], "x")
    with tf1.variable_scope("net", initializer=tf1.random_normal_initializer(seed=1)):
        w = tf1.get_variable("w", [5, 2], partitioner=tf1.fixed_size_partitioner(2))
        scale = tf1.get_variable("scale", [2], use_resource=False)
        shift = tf1.get_variable("shift", [], use_resource=True)
    return x, tf.identity(x @ tf.convert_to_tensor(w) * scale + shift, "y")


def record_session(folder, session, x, y):
    feed = normal(2, 5)
    record(folder, {"x": feed}, {"y": session.run(y, {x: feed})})


def old_checkpoint(folder):
    """V1, in one file and in two shards."""
    folder.mkdir()
    config = tf1.ConfigProto(device_count={"CPU": 2})
    with tf.Graph().as_default(), tf1.Session(config=config) as session:
        x, y = small_network()
        with tf.device("/cpu:1"):
            tf1.Variable([b"one", b""], name="labels")
            tf1.Variable([[1, -2]], name="steps", dtype=tf.int64)
        session.run(tf1.global_variables_initializer())
        for name, sharded in (("model.ckpt", False), ("shards.ckpt", True)):
            saver = tf1.train.Saver(write_version=tf1.train.SaverDef.V1, sharded=sharded)
            saver.save(session, str(folder / name), write_meta_graph=not sharded, write_state=False)
        record_session(folder, session, x, y)


def averages(folder):
    """A graph without a saver, and a training checkpoint. The results are the averages'."""
    folder.mkdir()
    with tf.Graph().as_default(), tf1.Session() as session:
        x, y = small_network()
        tf1.train.export_meta_graph(str(folder / "model.ckpt.meta"))
        average = tf.train.ExponentialMovingAverage(0.5)
        update = average.apply(tf1.trainable_variables())
        session.run(tf1.global_variables_initializer())
        session.run([variable.assign(2 * variable) for variable in tf1.trainable_variables()])
        session.run(update)
        tf1.train.Saver().save(
            session, str(folder / "model.ckpt"), write_meta_graph=False, write_state=False
        )
        feed = normal(2, 5)
        plain = session.run(y, {x: feed})
        session.run([v.assign(average.average(v)) for v in tf1.trainable_variables()])
        record(folder, {"x": feed}, {"y": session.run(y, {x: feed})})
        np.save(folder / "plain.npy", plain)


def object_checkpoint(folder):
    """A .meta whose saver asks by name, beside a checkpoint whose keys are objects' paths."""
    folder.mkdir()
    with tf.Graph().as_default(), tf1.Session() as session:
        x = tf1.placeholder(tf.float32, [None, 5], "x")
        a, b = (tf1.Variable(normal(5), name=name, use_resource=True) for name in "ab")
        y = tf.identity(x * a + b, "y")
        tf1.train.Saver().export_meta_graph(str(folder / "model.meta"))
        session.run(tf1.global_variables_initializer())
        tf1.train.Checkpoint(b=a, a=b).write(str(folder / "model"))
        record_session(folder, session, x, y)


def frozen_table(folder):
    """Also in the logs that TF1 and TF2 write for TensorBoard."""
    folder.mkdir()
    with tf.Graph().as_default() as graph, tf1.Session() as session:
        words = tf1.placeholder(tf.string, [None], "words")
        entries = tf.lookup.KeyValueTensorInitializer(WORDS[:3].tolist(), 2 * tf.range(3.0))
        y = tf.identity(tf1.lookup.StaticHashTable(entries, -1.0).lookup(words) + 1, "y")
        session.run(tf1.tables_initializer())
        (folder / "graph.pb").write_bytes(graph.as_graph_def().SerializeToString())
        record(folder, {"words": WORDS}, {"y": session.run(y, {words: WORDS})})
        tf1.summary.FileWriter(str(folder / "log"), graph).close()
    with tf.summary.create_file_writer(str(folder / "trace")).as_default():
        tf.summary.trace_on()
        tf.function(lambda x: 2 * x)(tf.ones(2))
        tf.summary.trace_export("double", step=0)
    for log in folder.glob("*/events.*"):
        log.rename(log.with_name("events.out.tfevents.1.host"))


def types(folder):
    """A bare checkpoint with a tensor of each type: 0 to 5 in two rows."""
    folder.mkdir()
    names = ["bool", "bfloat16", "float16", "float64", "complex64", "int8", "uint16", "int64"]
    values = [tf.cast([[0, 1, 2], [3, 4, 5]], name) for name in names]
    extra = {"scalar": 2.5, "empty": tf.zeros([0, 3]), "text": b"one"}
    keys, values = [*names, *extra], [*values, *extra.values()]
    tf.raw_ops.SaveV2(
        prefix=str(folder / "all"),
        tensor_names=keys,
        shape_and_slices=[""] * len(keys),
        tensors=values,
    )


MAKERS = (
    *(same_names, loops, counter, tables, keras_model, tf1_text, checkpoint, old_checkpoint, types),
    *(keras_saved_directly, without_saver, functions_only, averages, object_checkpoint),
    frozen_table,
)


def main():
    """Makes the models that are named as arguments, or all of them."""
    for make in MAKERS:
        if make.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            shutil.rmtree(ROOT / make.__name__, ignore_errors=True)
            make(ROOT / make.__name__)
    for fingerprint in ROOT.glob("*/fingerprint.pb"):
        fingerprint.unlink()


if __name__ == "__main__":
    main()
