"""TF1's TensorArrays in their three versions, and stacks."""

import numpy as np
from oracle import built, tf, tf1

ops = tf.raw_ops
ROUNDS = 3
_LAST_PRODUCERS = {"": 15, "V2": 25}


class Arrays:
    """Calls the ops of one version on one array, passing the flow along."""

    def __init__(self, version, size, **attrs):
        self.version, self.dtype = version, attrs["dtype"]
        self.adopt(getattr(ops, f"TensorArray{version}")(size=size, **attrs))

    def adopt(self, made):
        self.handle, self.flow = made if isinstance(made, tuple) else (made, tf.constant(0.0))

    def call(self, name, **given):
        op = getattr(ops, f"TensorArray{name}{self.version}")
        return op(handle=self.handle, flow_in=self.flow, **given)

    def change(self, name, **given):
        self.flow = self.call(name, **given)
        return self

    def get(self, name, **given):
        result = self.call(name, dtype=self.dtype, **given)
        with tf.control_dependencies(tf.nest.flatten(result)):
            self.flow = tf.identity(self.flow)
        return result


def versioned(name, version, build, *inputs):
    """A case whose graph claims to be old enough to have the retired ops."""

    def old(*placeholders):
        if version in _LAST_PRODUCERS:
            # A graph takes on the version of the oldest that is imported into it.
            empty = tf1.GraphDef(versions={"producer": _LAST_PRODUCERS[version]})
            tf.import_graph_def(empty, name="")
        return build(*placeholders)

    return built(f"{name}{version}", old, *inputs, v1=True)


def cases(draw):
    for version in ("V3", "V3", "V2", ""):
        yield from arrays(draw, version)
    yield from loops(draw)
    yield from stacks(draw)


def arrays(draw, version):
    dtype = draw.one("float32", "float32", "int64", "string", "complex64")
    shape, count = draw.shape(0, 2, 3), draw.int(1, 4)
    rows, item = draw.array([count, *shape], dtype), draw.array(shape, dtype)
    attrs = {
        "dtype": dtype,
        "element_shape": draw.one(shape, None, [None] * len(shape)),
        "dynamic_size": draw.bool(),
        "clear_after_read": draw.bool(),
    }
    if version == "V3":
        attrs["identical_element_shapes"] = draw.bool()
    order = draw.rng.permutation(count).astype(np.int32)
    index = draw.int(0, count - 1)

    def new(size=count):
        return Arrays(version, size, **attrs)

    def filled(x):
        return new().change("Scatter", indices=order, value=x)

    def case(build, *inputs):
        return versioned(build.__name__, version, build, *inputs)

    def read(x, i):
        return filled(x).get("Read", index=i)

    def gather(x, i):
        return filled(x).get("Gather", indices=i)

    def write(i, y):
        array = new().change("Write", index=i, value=y)
        return array.call("Size"), array.get("Read", index=i)

    def unwritten(y):
        return new(2).change("Write", index=0, value=y).get("Gather", indices=[0, 1])

    def written_twice(x, y):
        return filled(x).change("Write", index=0, value=y).call("Size")

    def unlike(x, y):
        array = new(2).change("Write", index=0, value=x).change("Write", index=1, value=y)
        return array.get("Read", index=1)

    def concat(x):
        return filled(x).get("Concat")

    def split(x, lengths):
        array = Arrays(version, 2, dtype=dtype).change("Split", value=x, lengths=lengths)
        return array.get("Concat")

    def closed(x):
        array = filled(x)
        with tf.control_dependencies([array.flow]):
            close = getattr(ops, f"TensorArrayClose{version}")(handle=array.handle)
        with tf.control_dependencies([close]):
            return tf.identity(x)

    def gradient(x, y):
        array = Arrays(version, count, dtype=x.dtype).change("Scatter", indices=order, value=x)
        array.adopt(array.call("Grad", source="g"))
        array.change("Write", index=0, value=y).change("Write", index=0, value=y)
        return array.get("Gather", indices=order)

    def gradient_with_shape(x):
        array = filled(x)
        given = {"handle": array.handle, "flow_in": array.flow, "shape_to_prepend": [2]}
        array.adopt(ops.TensorArrayGradWithShape(**given, source="g"))
        return array.get("Read", index=0)

    def pack(x):
        return new().change("Unpack", value=x).get("Pack")

    yield case(read, rows, index)
    yield case(gather, rows, draw.array([draw.int(0, 3)], "int32", 0, count - 1))
    yield case(write, draw.one(index, index, count + 1), item)
    yield case(concat, rows if version == "V3" else rows[:, None])
    yield case(split, rows, np.array([index, count - index], np.int64))
    yield case(closed, rows)
    yield case(gradient, draw.array([count, *shape]), draw.array(shape))
    if not version:
        yield case(pack, rows)
    if version == "V3":
        yield case(read, rows, draw.one(-1, count))
        yield case(written_twice, rows, item)
        yield case(unlike, item, rows)
        yield case(split, rows, np.array([index, count + 1], np.int64))
        if dtype != "string":  # TensorFlow has no zeros for strings here.
            yield case(unwritten, item)
            yield case(gradient_with_shape, rows)


def loops(draw):
    x = draw.array([draw.int(1, 5), 2, 3])

    def scan(x):
        return tf.scan(lambda total, row: total * 0.5 + row, tf.ensure_shape(x, [None, 2, 3]))

    def nested(x):
        return tf.map_fn(lambda matrix: tf.map_fn(tf.reduce_sum, matrix), x)

    yield built("scan", scan, x, v1=True)
    yield built("nested_map", nested, x, v1=True)
    yield built("scan_gradient", lambda x: tf.gradients(scan(x), x), x, v1=True)


def stacks(draw):
    x, y = draw.array(draw.shape()), draw.array(draw.shape())

    def stack(version, pops, **attrs):
        def build(x, y):
            handle = getattr(ops, f"Stack{version}")(elem_type=tf.float32, **attrs)
            steps = [("Push", {"elem": x}), ("Push", {"elem": y})]
            steps += [("Pop", {"elem_type": tf.float32})] * pops + [("Close", {})]
            done = []
            for name, given in steps:
                with tf.control_dependencies(done[-1:]):
                    done.append(getattr(ops, f"Stack{name}{version}")(handle=handle, **given))
            with tf.control_dependencies(done[-1:]):
                return [tf.identity(result) for result in done[:-1]]

        return built(f"stack{version}", build, x, y, v1=True)

    yield stack("", 2)
    yield stack("V2", 2, max_size=-1)
    yield stack("V2", draw.int(1, 3), max_size=draw.int(1, 2))
