"""Stateless random ops, with TensorFlow's very values: those of Philox 4x32-10."""

from __future__ import annotations

import math

import numpy as np

from pbconv.base import dtypes, shapes
from pbconv.base.dtypes import Array, DType
from pbconv.base.errors import PbconvError, UnsupportedError
from pbconv.base.shapes import Shape
from pbconv.kernel.inputs import PartialInts, Vector
from pbconv.kernel.registry import op
from pbconv.kernel.rules import requested_shape, scalar
from pbconv.ops.math.sampling import FRACTION_BITS, check_bounds, classes_at, samples_per_row

Start = tuple[int, int]
"""A 64-bit key and a 128-bit counter."""

BLOCKS_A_VALUE = 256
"""How much of the stream is set aside for a value that may need many draws."""
PHILOX, _THREEFRY, _AUTOMATIC = 1, 2, 3
_WORD = 2**32 - 1
_SCRAMBLING_KEY = 0x02461E29_3EC8F720


def blocks_at(start: Start, offsets: Array) -> Array:
    """Four 32-bit words for each offset from the start."""
    key, counter = start
    mask, half = np.uint64(_WORD), np.uint64(32)
    carried = offsets.astype(np.uint64)
    lanes = []
    for shift in range(0, 128, 32):
        carried = carried + np.uint64(counter >> shift & _WORD)
        lanes.append(carried & mask)
        carried = carried >> half
    a, b, c, d = lanes
    for step in range(10):
        low_key = np.uint64(key + step * 0x9E3779B9 & _WORD)
        high_key = np.uint64((key >> 32) + step * 0xBB67AE85 & _WORD)
        first, second = a * np.uint64(0xD2511F53), c * np.uint64(0xCD9E8D57)
        a, b, c, d = (
            (second >> half) ^ b ^ low_key,
            second & mask,
            (first >> half) ^ d ^ high_key,
            first & mask,
        )
    return np.stack([a, b, c, d], -1)


def _words(key: int, counter: int, count: int) -> Array:
    return blocks_at((key, counter), np.arange(-(-count // 4))).reshape(-1)[:count]


def _joined(words: Array, width: int) -> int:
    """Words of `width` bits as one number, the least significant first."""
    return sum((word % 2**width) << width * place for place, word in enumerate(words.tolist()))


def from_seed(seed: Array) -> Start:
    mixed = _words(_SCRAMBLING_KEY, _joined(seed, 64), 4)
    return _joined(mixed[:2], 32), _joined(mixed[2:], 32) << 64


def from_state(key: Array, counter: Array, alg: int) -> Start:
    if alg == _THREEFRY:
        raise UnsupportedError("the ThreeFry generator is not supported, only Philox")
    if alg not in (PHILOX, _AUTOMATIC):
        raise PbconvError(f"alg must be 1 (Philox), 2 (ThreeFry) or 3 (automatic), but is {alg}")
    if len(counter) < 2:
        raise PbconvError(f"Philox's counter must have 2 elements, but has {len(counter)}")
    return _joined(key, 64), _joined(counter[:2], 64)


def _words_for(start: Start, count: int, dtype: DType) -> Array:
    return _words(*start, 2 * count if dtype is dtypes.FLOAT64 else count)


def _fractions_of(words: Array, dtype: DType) -> Array:
    if dtype is dtypes.FLOAT64:
        words = words[::2] << np.uint64(32) | words[1::2]
    steps = 2 ** FRACTION_BITS[dtype.name]
    return np.asarray((words & np.uint64(steps - 1)) / steps)


def normals_of(words: Array, dtype: DType) -> Array:
    """By the Box-Muller transform, in float32 or float64."""
    first, second = _fractions_of(words, dtype).reshape(-1, 2).T
    radius = np.sqrt(-2 * np.log(np.maximum(first, 1e-7)))
    angle = (2 * np.pi * second).astype(dtype.numpy)
    return np.stack([radius * np.sin(angle), radius * np.cos(angle)], 1).reshape(-1)


def uniform_from(start: Start, shape: Vector, dtype: DType) -> Array:
    return _fractions_of(_words_for(start, math.prod(shape), dtype), dtype).reshape(shape)


def normal_from(start: Start, shape: Vector, dtype: DType) -> Array:
    count = math.prod(shape)
    wide = dtype if dtype is dtypes.FLOAT64 else dtypes.FLOAT32
    return normals_of(_words_for(start, count + count % 2, wide), wide)[:count].reshape(shape)


def bits_from(start: Start, shape: Vector, dtype: DType) -> Array:
    words = _words(*start, math.prod(shape) * dtype.itemsize // 4).astype("<u4")
    return words.view(f"<u{dtype.itemsize}").reshape(shape)


def integers_from(start: Start, shape: Vector, low: int, high: int, dtype: DType) -> Array:
    if 0 not in shape:
        check_bounds(low, high)
    bits = bits_from(start, shape, dtype)
    span, offset = (bits.dtype.type(n % 2 ** (8 * dtype.itemsize)) for n in (high - low, low))
    return np.asarray(bits % span + offset).astype(dtype.numpy)


def check_seed(seed: Shape) -> None:
    shapes.merge(seed, (2,), "the seed's shape and [2]")


def seeded(shape: PartialInts, seed: Shape, *bounds: Shape) -> Shape:
    check_seed(seed)
    for bound in bounds:
        shapes.with_rank(bound, 0, "each of minval and maxval")
    return requested_shape(shape)


def keyed(shape: PartialInts, key: Shape, counter: Shape, *scalars: Shape) -> Shape:
    shapes.merge(key, (1,), "the key's shape and [1]")
    shapes.with_rank(counter, 1, "counter")
    return seeded(shape, None, *scalars[1:])


def _key_and_counter(seed: Shape) -> list[Shape]:
    check_seed(seed)
    return [(1,), (2,)]


@op("StatelessRandomGetKeyCounter", shape=_key_and_counter)
def get_key_counter(seed: Array) -> list[Array]:
    key, counter = from_seed(seed)
    return [np.array([key], np.uint64), np.array([0, counter >> 64], np.uint64)]


@op("StatelessRandomGetAlg", shape=scalar)
def get_alg() -> int:
    return PHILOX


def _key_counter_and_alg(seed: Shape) -> list[Shape]:
    return [*_key_and_counter(seed), ()]


@op("StatelessRandomGetKeyCounterAlg", shape=_key_counter_and_alg)
def get_key_counter_alg(seed: Array) -> list[Array]:
    return [*get_key_counter(seed), np.array(PHILOX)]


@op("StatelessRandomUniform", shape=seeded)
def uniform(shape: Vector, seed: Array, *, dtype: DType) -> Array:
    return uniform_from(from_seed(seed), shape, dtype)


@op("StatelessRandomUniformV2", shape=keyed)
def uniform_v2(shape: Vector, key: Array, counter: Array, alg: int, *, dtype: DType) -> Array:
    return uniform_from(from_state(key, counter, alg), shape, dtype)


@op("StatelessRandomNormal", shape=seeded)
def normal(shape: Vector, seed: Array, *, dtype: DType) -> Array:
    return normal_from(from_seed(seed), shape, dtype)


@op("StatelessRandomNormalV2", shape=keyed)
def normal_v2(shape: Vector, key: Array, counter: Array, alg: int, *, dtype: DType) -> Array:
    return normal_from(from_state(key, counter, alg), shape, dtype)


@op("StatelessRandomUniformInt", shape=seeded)
def uniform_int(shape: Vector, seed: Array, minval: int, maxval: int, *, dtype: DType) -> Array:
    return integers_from(from_seed(seed), shape, minval, maxval, dtype)


@op("StatelessRandomUniformIntV2", shape=keyed)
def uniform_int_v2(
    shape: Vector, key: Array, counter: Array, alg: int, minval: int, maxval: int, *, dtype: DType
) -> Array:
    return integers_from(from_state(key, counter, alg), shape, minval, maxval, dtype)


@op("StatelessRandomUniformFullInt", shape=seeded)
def full_int(shape: Vector, seed: Array, *, dtype: DType) -> Array:
    return bits_from(from_seed(seed), shape, dtype).astype(dtype.numpy)


@op("StatelessRandomUniformFullIntV2", shape=keyed)
def full_int_v2(shape: Vector, key: Array, counter: Array, alg: int, *, dtype: DType) -> Array:
    return bits_from(from_state(key, counter, alg), shape, dtype).astype(dtype.numpy)


def _seeded_samples(logits: Shape, num_samples: int | None, seed: Shape) -> Shape:
    check_seed(seed)
    return samples_per_row(logits, num_samples)


@op("StatelessMultinomial", shape=_seeded_samples)
def multinomial(logits: Array, num_samples: int, seed: Array) -> Array:
    points = uniform_from(from_seed(seed), (len(logits), num_samples), dtypes.FLOAT64)
    return classes_at(logits, points)


def _shuffled(value: Shape, key: Shape, counter: Shape) -> Shape:
    keyed(None, key, counter)
    return value


@op("StatelessShuffle", shape=_shuffled)
def shuffle(value: Array, key: Array, counter: Array, alg: int) -> Array:
    start = from_state(key, counter, alg)
    if value.size <= 1:
        return value
    order = list(range(len(value)))
    for place, word in enumerate(_words(*start, len(value) - 1).tolist()):
        other = place + word % (len(value) - place)
        order[place], order[other] = order[other], order[place]
    return value[order]
