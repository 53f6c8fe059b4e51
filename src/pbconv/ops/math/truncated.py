"""Normal distributions between given bounds: TensorFlow's distribution, but not its values."""

from __future__ import annotations

import math
from statistics import NormalDist

import numpy as np

from pbconv.base import dtypes, shapes
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError
from pbconv.base.shapes import Shape
from pbconv.graph import Node
from pbconv.kernel.inputs import PartialInts, Vector
from pbconv.kernel.registry import op
from pbconv.kernel.rules import requested_shape
from pbconv.kernel.state import State
from pbconv.ops.math import philox
from pbconv.ops.math.rejection import seeded_shape
from pbconv.ops.math.sampling import generator_of

_FAR_TAIL = -30  # Here the distribution function nears the least float.


def _quantile(share: float, low: float, high: float) -> float:
    """Of the standard distribution. Its left tail is the one that floats resolve."""
    if low + high > 0:
        return -_quantile(share, -high, -low)
    if high < _FAR_TAIL:  # It is all but exponential.
        return high - math.log1p(share * math.expm1(high * (high - low))) / high
    least, most = (math.erfc(-bound / math.sqrt(2)) / 2 for bound in (low, high))
    return NormalDist().inv_cdf(min(max(least + share * (most - least), 1e-300), 1 - 1e-16))


def _between(shares: Array, *parameters: Array) -> Array:
    mean, deviation, low, high = (part.astype(np.float64) for part in parameters)
    if not ((deviation > 0) & (low < high) & np.isfinite(mean + deviation)).all():
        raise PbconvError("each stdev must be positive, and each minval below its maxval")
    bounds = (low - mean) / deviation, (high - mean) / deviation
    standard = np.vectorize(_quantile, [np.float64])(shares, *bounds)
    return np.asarray(np.clip(mean + deviation * standard, low, high))


def _by_rows(shape: PartialInts, *parameters: Shape) -> Shape:
    result = requested_shape(shape)
    shapes.min_rank(result, 1, "the result")
    for given in parameters:
        if given and given != (1,):
            shapes.merge(given, result and result[:1], "a parameter's shape and the batch size")
    return result


@op("ParameterizedTruncatedNormal", shape=_by_rows)
def truncated_by_rows(
    shape: Vector, *parameters: Array, seed: int, seed2: int, state: State, node: Node
) -> Array:
    shares = generator_of(state, node, seed, seed2).random(shape)
    column = (-1,) + (1,) * (len(shape) - 1)
    return _between(shares, *(part.reshape(column) for part in parameters))


@op("StatelessParameterizedTruncatedNormal", shape=seeded_shape)
def truncated_by_seed(shape: Vector, seed: Array, *parameters: Array) -> Array:
    shares = philox.uniform_from(philox.from_seed(seed), shape, dtypes.FLOAT64)
    return _between(shares, *parameters)
