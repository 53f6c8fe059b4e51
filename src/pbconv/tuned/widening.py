"""Convolution to few channels, with several neighbouring pixels made as if they were one.

The filter is repeated at each of their places, between zeros. That makes the matrix product wide
enough for BLAS, and the pixels share one patch.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from pbconv.base.dtypes import Array
from pbconv.tuned import gemm, patches
from pbconv.tuned.canvas import padder
from pbconv.tuned.geometry import Geometry

_LEAST_PATCH_VALUES = 2**16
_LANES = 16
# In multiply-adds: what copying one float costs, and starting on a run of them.
_COPY_COST = 12
_RUN_COST = 200
_LEAST_GAIN = 1.3


def best_count(geometry: Geometry) -> int | None:
    """How many pixels to make as one, or None if that gains little."""
    *pixels, made = geometry.made
    taken, stride = geometry.given[3], geometry.strides[1]
    values = math.prod((*pixels, *geometry.kernel, taken))
    if geometry.dilations[1] > 1 or made >= 2 * _LANES or values < _LEAST_PATCH_VALUES:
        return None

    def cost(count: int) -> float:
        run = taken * (geometry.kernel[1] + (count - 1) * stride)
        lanes = _LANES * max(-(-count * made // _LANES), 2)
        return -(-pixels[2] // count) * (run * (lanes + _COPY_COST) + _RUN_COST)

    best = min((2, 4, 8, 16, 32), key=cost)
    return best if cost(best) * _LEAST_GAIN < cost(1) else None


def widen_filters(filters: Array, count: int, stride: int) -> Array:
    """[values of the shared patch, count * made]."""
    high, long, taken, made = filters.shape
    wide = np.zeros((high, long + (count - 1) * stride, taken, count, made), np.float32)
    for place in range(count):
        wide[:, place * stride : place * stride + long, :, place] = filters
    return wide.reshape(-1, count * made)


def prepare(
    geometry: Geometry, count: int, weights: gemm.Weights, plain: gemm.Weights
) -> Callable[[Array], Array]:
    batch, height, width, made = geometry.made
    (high, long), (down, stride) = geometry.kernel, geometry.strides
    above, (left, right) = geometry.pads
    groups = -(-width // count)
    pads = (above, (left, right + (groups * count - width) * stride))
    pad, canvas = padder(geometry.given, pads, geometry.before)
    wide = geometry._replace(
        made=(batch, height, groups, count * made),
        kernel=(high, long + (count - 1) * stride),
        strides=(down, count * stride),
    )
    widely = patches.on_canvas(wide, canvas, weights)
    plainly = cache(lambda: patches.on_canvas(geometry, canvas, plain))

    def convolve(x: Array) -> Array:
        padded = pad(x)
        result = widely(padded)
        if not gemm.is_finite(result):  # Zero times an infinity has spoilt its neighbours.
            return plainly()(padded)
        return np.ascontiguousarray(result.reshape(batch, height, -1)[..., : width * made])

    return convolve
