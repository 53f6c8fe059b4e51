"""Winograd's convolution: tiles are evaluated at a few points, multiplied, and interpolated.

A tile of m outputs takes m + taps - 1 products a channel pair instead of m * taps. Each transform
is itself a matrix product, one axis after the other.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from functools import cache

import numpy as np

from pbconv import workspace
from pbconv.dtypes import Array
from pbconv.tuned import patches
from pbconv.tuned.canvas import padder, viewer
from pbconv.tuned.geometry import Geometry
from pbconv.tuned.layer import Sizes

_POINTS = (0, 1, -1, 0.5, -2, 2, -0.5)
# Rounding errors grow with the points, and multiply where both axes are transformed.
_MOST_POINTS = {1: 8, 2: 6}
_LEAST_WORK = 2**22
# What moving one float costs, in multiply-adds.
_TRANSFORM_COST = 30
_PATCH_COST = 12
_WEIGHT_COST = 16


def best_tile(geometry: Geometry) -> Sizes | None:
    """The outputs a tile should have along each axis, or None if plain patches are faster."""
    batch, *sizes, made = geometry.made
    kernel, taken = geometry.kernel, geometry.given[3]
    pixels, taps = batch * math.prod(sizes), math.prod(kernel)
    if {*geometry.strides, *geometry.dilations} != {
        1
    } or pixels * taps * taken * made < _LEAST_WORK:
        return None
    most = _MOST_POINTS.get(sum(size > 1 for size in kernel), 0)

    def cost(tile: Sizes) -> float:
        points = math.prod(m + size - 1 for m, size in zip(tile, kernel))
        tiles = batch * math.prod(-(-size // m) for size, m in zip(sizes, tile))
        return points * (
            taken * made * (tiles + _WEIGHT_COST) + tiles * (taken + made) * _TRANSFORM_COST
        )

    options = [range(2, most - size + 2) if size > 1 else [1] for size in kernel]
    best = min(itertools.product(*options), key=cost, default=None) if most else None
    plain = taps * taken * (made * (pixels + _WEIGHT_COST) + pixels * _PATCH_COST)
    return best if best and cost(best) < plain else None


@cache
def _matrices(outputs: int, taps: int) -> tuple[Array, Array, Array]:
    """The transforms of the input, the filter and the products, for one axis."""
    count = outputs + taps - 1

    def powers(terms: int) -> Array:
        """Evaluates a polynomial at the points, and last at infinity."""
        return np.vstack([np.vander(_POINTS[: count - 1], terms, True), np.eye(terms)[-1]])

    found = (np.linalg.inv(powers(count)).T, powers(taps), powers(outputs).T)
    inward, across, outward = (np.ascontiguousarray(matrix, np.float32) for matrix in found)
    return inward, across, outward


def transform_filters(filters: Array, tile: Sizes) -> Array:
    """[points, taken, made]."""
    both = np.kron(*(_matrices(m, size)[1] for m, size in zip(tile, filters.shape)))
    transformed: Array = both @ filters.reshape(both.shape[1], -1)
    return transformed.reshape(-1, *filters.shape[2:])


def prepare(
    geometry: Geometry, tile: Sizes, weights: Array, filters: Array
) -> Callable[[Array], Array]:
    batch, height, width, made = geometry.made
    (tall, wide), taken = tile, geometry.given[3]
    (in_rows, _, out_rows), (in_columns, _, out_columns) = map(_matrices, tile, geometry.kernel)
    down, across = -(-height // tall), -(-width // wide)
    spare = (down * tall - height, across * wide - width)
    pads = [(before, after + extra) for (before, after), extra in zip(geometry.pads, spare)]
    pad, canvas = padder(geometry.given, pads, geometry.before)
    plainly = patches.on_canvas(geometry, canvas, filters)

    high, long = len(in_rows), len(in_columns)
    line, strips = canvas[2] * taken, batch * down
    tiles = strips * across
    by_strip = viewer((batch, down, high, line), (canvas[1] * line, tall * line, line, 1))
    by_tile = viewer(
        (high, strips, across, long, taken), (line, high * line, wide * taken, taken, 1)
    )

    def evaluated(padded: Array) -> Array:
        if high > 1:
            padded = np.matmul(
                in_rows, by_strip(padded), out=workspace.empty((batch, down, high, line))
            )
        if long == 1:
            return padded.reshape(strips, high, across, taken).transpose(1, 0, 2, 3)
        values = workspace.empty((high, long, strips, across, taken))
        np.matmul(in_columns, by_tile(padded), out=values.transpose(0, 2, 3, 1, 4))
        return values

    def interpolated(products: Array) -> Array:
        if high > 1:
            flat = products.reshape(high, -1)
            products = np.matmul(out_rows, flat, out=workspace.empty((tall, flat.shape[1])))
        result = workspace.empty((strips, tall, across, wide, made))
        columns = products.reshape(tall, long, strips, across, made).transpose(2, 0, 3, 1, 4)
        if long > 1:
            return np.matmul(out_columns, columns, out=result)
        result[...] = columns
        return result

    def convolve(x: Array) -> Array:
        padded = pad(x)
        products = np.matmul(
            evaluated(padded).reshape(-1, tiles, taken),
            weights,
            out=workspace.empty((len(weights), tiles, made)),
        )
        result = interpolated(products)
        del products
        flat = result.reshape(-1)
        if not math.isfinite(flat.dot(flat)):  # One infinity would have spread over its whole tile.
            return plainly(padded)
        if any(spare):
            whole, result = result, workspace.empty(geometry.made)
            result[...] = whole.reshape(batch, down * tall, -1, made)[:, :height, :width]
        return result

    return convolve
