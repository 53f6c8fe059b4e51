"""Make the SavedModels and checkpoints in testdata/saved, and record TensorFlow's results.

Each folder gets an `expected.npz`: `in:NAME` for the feeds, and `out:NAME` for the first run.
"""

import os
import shutil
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


def old_checkpoint(folder):
    folder.mkdir()
    with tf.Graph().as_default(), tf1.Session() as session:
        tf.identity(tf1.Variable(1.0, name="v", use_resource=False), "y")
        session.run(tf1.global_variables_initializer())
        saver = tf1.train.Saver(write_version=tf1.train.SaverDef.V1)
        saver.save(session, str(folder / "model.ckpt"), write_state=False)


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


def main():
    shutil.rmtree(ROOT, ignore_errors=True)
    ROOT.mkdir()
    makers = (same_names, loops, counter, tables, keras_model, tf1_text, checkpoint, old_checkpoint)
    for make in (*makers, types):
        make(ROOT / make.__name__)
    for fingerprint in ROOT.glob("*/fingerprint.pb"):
        fingerprint.unlink()


if __name__ == "__main__":
    main()
