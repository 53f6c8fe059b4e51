"""Stateless distributions that take an open number of draws for a value.

As in TensorFlow, each value has its own stretch of Philox's stream, so the values are the same.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from itertools import count, islice

import numpy as np

from pbconv.base import dtypes, limits, shapes
from pbconv.base.dtypes import Array, DType
from pbconv.base.errors import PbconvError
from pbconv.base.shapes import Shape
from pbconv.kernel.inputs import PartialInts, Vector
from pbconv.kernel.registry import op
from pbconv.kernel.rules import broadcast, requested_shape
from pbconv.ops.math import philox
from pbconv.ops.math.philox import BLOCKS_A_VALUE, Start

Blocks = Iterator[list[int]]
"""One value's stretch of the stream, four words at a time."""

_BLOCKS_AT_ONCE = 8
_VALUES_AT_ONCE = 2**12
_BLOCKS_AN_INVERSION = 42
_LEAST_REJECTED_MEAN = 10  # Below it, events are counted one by one.


def _stretches(start: Start, offsets: Array) -> Iterator[Blocks]:
    def blocks(offset: int, first: list[list[int]]) -> Blocks:
        yield from first
        for further in count(offset + _BLOCKS_AT_ONCE, _BLOCKS_AT_ONCE):
            limits.check_time()
            yield from philox.blocks_at(start, further + np.arange(_BLOCKS_AT_ONCE)).tolist()

    for index in range(0, len(offsets), _VALUES_AT_ONCE):
        limits.check_time()
        some = offsets[index : index + _VALUES_AT_ONCE]
        firsts = philox.blocks_at(start, some[:, None] + np.arange(_BLOCKS_AT_ONCE))
        yield from map(blocks, some.tolist(), firsts.tolist())


def _doubles(block: list[int]) -> list[float]:
    return [(block[at] << 32 | block[at + 1]) % 2**52 / 2**52 for at in (0, 2)]


def _normal_pair(block: list[int]) -> list[float]:
    first, second = _doubles(block)
    radius, angle = math.sqrt(-2 * math.log(max(first, 1e-7))), 2 * math.pi * second
    return [radius * math.sin(angle), radius * math.cos(angle)]


def _draws(blocks: Blocks, convert: Callable[[list[int]], list[float]]) -> Iterator[float]:
    """TensorFlow uses up each block's values from the last."""
    for block in blocks:
        yield from reversed(convert(block))


def _log(x: float) -> float:
    return math.log(x) if x > 0 else -math.inf


def _sampled(
    start: Start,
    shape: Vector,
    sample: Callable[..., float],
    *parameters: Array,
    strides: Array | int = BLOCKS_A_VALUE,
) -> Array:
    """The stream serves all the samples of one set of parameters, and then those of the next."""
    size = math.prod(shape)
    if not size:
        return np.zeros(shape)
    *columns, strides = (x.ravel() for x in np.broadcast_arrays(*parameters, strides))
    each = size // len(strides)
    stretches = _stretches(start, np.arange(size) * strides.repeat(each))
    sets = zip(*(column.astype(np.float64).tolist() for column in columns))
    values = [[sample(blocks, *given) for blocks in islice(stretches, each)] for given in sets]
    return np.array(values).T.reshape(shape)


def ending_in(shape: PartialInts, *parameters: Shape) -> Shape:
    result, tail = requested_shape(shape), broadcast(*parameters)
    if result is not None and tail:
        shapes.merge(result[-len(tail) :], tail, "the end of the shape and that of the parameters")
    return result


def seeded_shape(shape: PartialInts, seed: Shape, *parameters: Shape) -> Shape:
    philox.check_seed(seed)
    return ending_in(shape, *parameters)


def truncated_normal_from(start: Start, shape: Vector, dtype: DType) -> Array:
    """A group of values is the first draws of its stretch that are within two deviations."""
    wide, group = (dtype, 2) if dtype is dtypes.FLOAT64 else (dtypes.FLOAT32, 4)
    size = math.prod(shape)
    values = np.empty((-(-size // group), group))
    pending, depth = np.arange(len(values)), 2
    while pending.size:
        offsets = pending[:, None] * (group * BLOCKS_A_VALUE // 4) + np.arange(depth)
        words = philox.blocks_at(start, offsets).ravel()
        draws = philox.normals_of(words, wide).reshape(len(pending), -1)
        is_kept = np.abs(draws) < 2
        firsts = np.argsort(~is_kept, 1, kind="stable")[:, :group]
        values[pending] = np.take_along_axis(draws, firsts, 1)
        pending, depth = pending[is_kept.sum(1) < group], 2 * depth
    return values.ravel()[:size].reshape(shape)


@op("StatelessTruncatedNormal", shape=philox.seeded)
def truncated_normal(shape: Vector, seed: Array, *, dtype: DType) -> Array:
    return truncated_normal_from(philox.from_seed(seed), shape, dtype)


@op("StatelessTruncatedNormalV2", shape=philox.keyed)
def truncated_normal_v2(
    shape: Vector, key: Array, counter: Array, alg: int, *, dtype: DType
) -> Array:
    return truncated_normal_from(philox.from_state(key, counter, alg), shape, dtype)


def _gamma(blocks: Blocks, alpha: float) -> float:
    """By Marsaglia and Tsang's method."""
    normals, uniforms = _draws(blocks, _normal_pair), _draws(blocks, _doubles)
    if alpha == 1:
        return -math.log(1 - next(uniforms))
    if not 0 < alpha < math.inf:
        return alpha if alpha >= 0 else math.nan
    d = alpha + 2 / 3 if alpha < 1 else alpha - 1 / 3
    while True:
        x = next(normals)
        if (v := (1 + x / math.sqrt(9 * d)) ** 3) <= 0:
            continue
        u = next(uniforms)
        if u < 1 - 0.0331 * x**4 or _log(u) < x * x / 2 + d * (1 - v + math.log(v)):
            return d * v * math.pow(next(uniforms), 1 / alpha) if alpha < 1 else d * v


@op("StatelessRandomGammaV2", shape=seeded_shape)
def gamma(shape: Vector, seed: Array, alpha: Array) -> Array:
    return _sampled(philox.from_seed(seed), shape, _gamma, alpha)


def _keyed(shape: PartialInts, key: Shape, counter: Shape, alg: Shape, alpha: Shape) -> Shape:
    philox.keyed(shape, key, counter)
    return ending_in(shape, alpha)


@op("StatelessRandomGammaV3", shape=_keyed)
def gamma_v3(shape: Vector, key: Array, counter: Array, alg: int, alpha: Array) -> Array:
    return _sampled(philox.from_state(key, counter, alg), shape, _gamma, alpha)


def _poisson(blocks: Blocks, rate: float) -> float:
    """By Knuth's products, or by Hörmann's transformed rejection."""
    uniforms = _draws(blocks, _doubles)
    if rate < _LEAST_REJECTED_MEAN:
        events, product = 0, next(uniforms)
        while product > math.exp(-max(rate, 0)):
            events, product = events + 1, product * next(uniforms)
        return events
    b = 0.931 + 2.53 * math.sqrt(rate)
    a, scale = 0.02483 * b - 0.059, 1.1239 + 1.1328 / (b - 3.4)
    while True:
        u, v = next(uniforms) - 0.5, next(uniforms)
        if not (margin := 0.5 - abs(u)):
            continue
        k = math.floor((2 * a / margin + b) * u + rate + 0.43)
        if margin >= 0.07 and v <= 0.9277 - 3.6224 / (b - 2):
            return k
        if k < 0 or (margin < 0.013 and v > margin):
            continue
        if _log(v * scale / (a / margin**2 + b)) <= k * math.log(rate) - rate - math.lgamma(k + 1):
            return k


@op("StatelessRandomPoisson", shape=seeded_shape)
def poisson(shape: Vector, seed: Array, rate: Array) -> Array:
    if not (rate.astype(np.float64) < 1e18).all():
        raise PbconvError(f"the rates must be below 1e18, but reach {rate.max()}")
    return _sampled(philox.from_seed(seed), shape, _poisson, rate)


def _binomial(blocks: Blocks, n: float, p: float) -> float:
    """By waiting times, or by Hörmann's transformed rejection."""
    if n <= 0 or p <= 0:
        return 0
    if p >= 1:
        return n
    if not math.isfinite(n * p):
        return math.nan
    if p > 0.5:
        return n - _binomial(blocks, n, 1 - p)
    uniforms = _draws(blocks, _doubles)
    if n * p < _LEAST_REJECTED_MEAN:
        successes, trials = -1, 0.0
        while trials <= n:
            successes += 1
            trials += np.ceil(_log(next(uniforms)) / math.log1p(-p))
        return successes
    deviation = math.sqrt(n * p * (1 - p))
    b = 1.15 + 2.53 * deviation
    a, scale = 0.0248 * b + 0.01 * p - 0.0873, (2.83 + 5.1 / b) * deviation

    def log_weight(k: int) -> float:
        return k * math.log(p / (1 - p)) - math.lgamma(k + 1) - math.lgamma(n - k + 1)

    while True:
        u, v = next(uniforms) - 0.5, next(uniforms)
        if not (margin := 0.5 - abs(u)):
            continue
        k = math.floor((2 * a / margin + b) * u + n * p + 0.5)
        if margin >= 0.07 and v <= 0.92 - 4.2 / b:
            return k
        height = _log(v * scale / (a / margin**2 + b))
        if 0 <= k <= n and height <= log_weight(k) - log_weight(math.floor((n + 1) * p)):
            return k


def binomial_from(start: Start, shape: Vector, counts: Array, chances: Array) -> Array:
    counts, chances = counts.astype(np.float64), chances.astype(np.float64)
    is_rare = counts * np.minimum(chances, 1 - chances) < _LEAST_REJECTED_MEAN
    strides = np.where(is_rare, _BLOCKS_AN_INVERSION, BLOCKS_A_VALUE)
    return _sampled(start, shape, _binomial, counts, chances, strides=strides)


@op("StatelessRandomBinomial", shape=seeded_shape)
def binomial(shape: Vector, seed: Array, counts: Array, chances: Array) -> Array:
    return binomial_from(philox.from_seed(seed), shape, counts, chances)
