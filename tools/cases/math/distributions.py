"""Distributions by rejection, random crops, and the ops of tf.random.Generator."""

import numpy as np
from oracle import FLOATS, built, raw, tf

ROUNDS = 2


def _stateless(draw):
    seed = draw.array([2], "int64", -(2**30), 2**30)
    keyed = draw.array([1], "uint64", 0, 2**62), draw.array([2], "uint64", 0, 2**62), 1
    for dtype in FLOATS:
        yield raw("StatelessTruncatedNormal", [3, 11], seed, dtype=dtype)
    yield raw("StatelessTruncatedNormalV2", np.int32(draw.shape()), *keyed)
    yield raw("StatelessShuffle", draw.array(draw.shape(0, 2, 9)), *keyed)
    alpha = np.array([0.3, 1, 2.5, 40], draw.one("float32", "float64"))
    yield raw("StatelessRandomGammaV2", [9, 4], seed, alpha)
    yield raw("StatelessRandomGammaV3", [2, 3, 4], *keyed, alpha)
    yield raw("StatelessRandomGammaV2", [3], seed, alpha)
    for dtype in ("float32", "float16", "int32"):
        rates = np.array([0, 3, 9, 12, 300], dtype)
        yield raw("StatelessRandomPoisson", [9, 5], seed, rates, dtype=draw.one("float32", "int64"))
    counts, chances = np.float32([[0], [7], [90]]), np.float32([0, 0.2, 0.7, 1])
    yield raw("StatelessRandomBinomial", [6, 3, 4], seed, counts, chances)
    for _ in range(3):
        size, boxes = [draw.int(5, 300), draw.int(5, 300), 3], [[[0.2, 0.1, 0.7, 0.6]]]
        attrs = {"area_range": [draw.one(0.05, 0.5), 1], "max_attempts": draw.one(1, 100)}
        yield raw("StatelessSampleDistortedBoundingBox", size, boxes, 0.7, seed, **attrs)


def _by_what_holds(draw):
    low, high = np.float32([-1, 2, 50, -np.inf]), np.float32([1, np.inf, 51, -3])
    bounds = {"minvals": low, "maxvals": high}

    def by_rows(shape):
        x = tf.raw_ops.ParameterizedTruncatedNormal(shape=shape, means=0.0, stdevs=1.0, **bounds)
        return facts(tf.transpose(x))

    def by_seed(shape):
        op = tf.raw_ops.StatelessParameterizedTruncatedNormal
        return facts(op(shape=shape, seed=[1, 2], means=0.0, stddevs=1.0, **bounds))

    def facts(x):
        is_centred = tf.abs(tf.reduce_mean(x, 0) - [0, 2.373, 50.02, -3.283]) < 0.15
        return tf.reduce_all((low <= x) & (x <= high), 0), is_centred

    def crops(size):
        given = {"image_size": size, "bounding_boxes": [[[0.0, 0, 1, 1]]], "area_range": [0.5, 1]}
        first = tf.raw_ops.SampleDistortedBoundingBox(**given)
        second = tf.raw_ops.SampleDistortedBoundingBoxV2(min_object_covered=0.1, **given)
        return [
            (tf.reduce_all(begin + extent <= size), extent[0] * extent[1] >= 600)
            for begin, extent, _ in (first, second)
        ]

    def integers(shape):
        return tf.size(tf.unique(tf.raw_ops.NonDeterministicInts(shape=shape)).y)

    yield built("ParameterizedTruncatedNormal", by_rows, [4, 600])
    yield built("StatelessParameterizedTruncatedNormal", by_seed, [600, 4])
    yield built("SampleDistortedBoundingBox", crops, [30, 40, 3])
    yield built("NonDeterministicInts", integers, [draw.int(1, 9)])


def _with_generator(op, **arguments):
    def build(initial):
        fresh = initial + 0  # TensorFlow's binomial loses its update to a buffer that is shared.
        state = tf.raw_ops.VarHandleOp(dtype=tf.int64, shape=[3], shared_name="state")
        with tf.control_dependencies([tf.raw_ops.AssignVariableOp(resource=state, value=fresh)]):
            made = getattr(tf.raw_ops, op)(resource=state, **arguments)
        with tf.control_dependencies([made]):
            after = tf.raw_ops.ReadVariableOp(resource=state, dtype=tf.int64)
        return [made, after] if tf.is_tensor(made) else after

    return build


def _generators(draw):
    state = np.int64([draw.one(5, -100), draw.int(0, 9), draw.int(-(2**62), 2**62)])
    usual = {"algorithm": 1, "shape": np.int64([draw.int(1, 5), 2])}
    floats = {"dtype": draw.one(tf.float32, tf.float64, tf.float16), **usual}
    for op, arguments in {
        "RngSkip": {"algorithm": 1, "delta": 7},
        "RngReadAndSkip": {"alg": 1, "delta": 7},
        "StatefulUniform": floats,
        "StatefulStandardNormalV2": floats,
        "StatefulTruncatedNormal": floats,
        "StatefulUniformFullInt": {"dtype": draw.one(tf.uint64, tf.int32), **usual},
        "StatefulUniformInt": {"minval": -3, "maxval": 90, **usual},
        "StatefulRandomBinomial": {"counts": [5.0, 70.0], "probs": 0.4, **usual, "shape": [3, 2]},
    }.items():
        yield built(op, _with_generator(op, **arguments), state)


def cases(draw):
    for family in (_stateless, _by_what_holds, _generators):
        yield from family(draw)
