"""Stateful ops are recorded by what always holds of their values; stateless ones exactly."""

import numpy as np
from oracle import FLOATS, INDICES, built, raw, tf

from pbconv.schema import opdefs

ROUNDS = 2


def _facts(op, holds, *inputs, **attrs):
    def build(*placeholders):
        names = [arg.name for arg in opdefs.get(op).inputs]
        values = getattr(tf.raw_ops, op)(**dict(zip(names, placeholders)), **attrs)
        return tf.zeros_like(values), tf.reduce_all(holds(tf.cast(values, tf.float64)))

    return built(op, build, *inputs)


def _stateful(draw):
    shape = np.array(draw.shape(), draw.one(*INDICES))
    seeds = {"seed": draw.int(-1, 1), "seed2": draw.int(0, 2)}
    for op, holds in [
        ("RandomUniform", lambda x: (x >= 0) & (x < 1)),
        ("RandomStandardNormal", lambda x: tf.abs(x) < 9),
        ("TruncatedNormal", lambda x: tf.abs(x) <= 2),
    ]:
        yield _facts(op, holds, shape, dtype=draw.one(*FLOATS), **seeds)
        yield raw(op, [2, -1], dtype="float32")
    low, high = np.array([-3, 2], draw.one(*INDICES))
    yield _facts("RandomUniformInt", lambda x: (x >= -3) & (x < 2), shape, low, high, **seeds)
    yield raw("RandomUniformInt", [2], high, high)
    yield raw("RandomUniformInt", [0], high, high)
    yield raw("RandomUniformInt", [2], [0], [3])
    rates = draw.array(draw.shape(0, 2), draw.one("float32", "float64"), 0.5, 20)
    for op in ("RandomGamma", "RandomPoissonV2"):
        yield _facts(op, lambda x: x >= 0, shape, rates, **seeds)
    yield raw("RandomPoisson", shape, np.zeros_like(rates))
    rows = draw.array([5, 2])
    yield built("RandomShuffle", lambda x: tf.reduce_max(tf.random.shuffle(x), 0), rows)
    yield raw("RandomShuffle", draw.array([], "string"))
    logits = np.array([[-np.inf, 1, -np.inf], [50, -50, np.nan], [-np.inf] * 3], "float32")
    yield raw("Multinomial", logits, draw.int(0, 4), output_dtype=draw.one(*INDICES), **seeds)
    yield raw("Multinomial", logits, -1)
    yield raw("Multinomial", logits[0], 1)
    yield raw("Multinomial", logits[:, :0], 1)
    classes, sampled = draw.array([4, 2], "int64", 0, 6), draw.array([5], "int64", 0, 6)
    yield raw("ComputeAccidentalHits", classes, sampled, num_true=2).data_dependent()
    yield raw("ComputeAccidentalHits", classes, sampled, num_true=3)


def _stateless(draw):
    shape = np.array(draw.shape(), "int32")
    seed = draw.array([2], draw.one(*INDICES), -(2**30), 2**30)
    key = draw.array([1], "uint64", 0, 2**62)
    counter = np.array([draw.one(5, 2**64 - 2, 2**32 - 1), draw.int(0, 2**40)], "uint64")
    for suffix, state in [("", [seed]), ("V2", [key, counter, draw.one(1, 3)])]:
        for dtype in FLOATS:
            yield raw(f"StatelessRandomUniform{suffix}", shape, *state, dtype=dtype)
            yield raw(f"StatelessRandomNormal{suffix}", shape, *state, dtype=dtype)
        for dtype in INDICES:
            low, high = np.array([-7, draw.one(9, np.iinfo(dtype).max)], dtype)
            yield raw(f"StatelessRandomUniformInt{suffix}", shape, *state, low, high)
            yield raw(f"StatelessRandomUniformInt{suffix}", [2], *state, high, low)
        for dtype in (*INDICES, "uint32", "uint64"):
            yield raw(f"StatelessRandomUniformFullInt{suffix}", shape, *state, dtype=dtype)
    yield raw("StatelessRandomUniform", shape, [1, 2, 3])
    yield raw("StatelessRandomUniformV2", [2], key, counter, 7)
    yield raw("StatelessRandomGetKeyCounter", seed)
    yield raw("StatelessRandomGetKeyCounterAlg", seed)
    yield raw("StatelessRandomGetAlg")
    logits = draw.array([draw.int(1, 4), 6], draw.one("float32", "float64"), -1, 1)
    logits[:, 1] = -np.inf
    yield raw("StatelessMultinomial", logits, draw.int(0, 5), seed, output_dtype=draw.one(*INDICES))


def cases(draw):
    yield from _stateful(draw)
    yield from _stateless(draw)
