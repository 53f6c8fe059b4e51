"""Winograd's convolution: tiles are evaluated at a few points, multiplied, and interpolated.

A tile of m outputs takes m + taps - 1 products a channel pair instead of m * taps. Each transform
is itself a matrix product, one axis after the other.

An output's rounding error then goes with the largest values of its tile, not of its own window. So
this assumes that nothing has to come out exactly, and that all windows hold values of a like size.
`suits` checks the filters for that, and `_is_even` each input.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from functools import cache, reduce

import numpy as np

from pbconv.base import blas, workspace
from pbconv.base.dtypes import Array
from pbconv.tuned import gemm, patches
from pbconv.tuned.canvas import padder, viewer
from pbconv.tuned.geometry import Bands, Geometry
from pbconv.tuned.product import Sizes

_POINTS = (0, 1, -1, 0.5, -2, 2, -0.5, 0.75, -4 / 3)
# Rounding errors grow with the points, and multiply where both axes are transformed.
_MOST_POINTS = {1: 10, 2: 6}
USUAL_TILE = 4
_LEAST_WORK = 2**22
# A band of tiles stays in the cache, yet has enough of them to be worth reading the filters for.
_MOST_BAND_VALUES = 2**20
_LEAST_BAND_TILES = 96
# What moving one float costs, in multiply-adds.
_TRANSFORM_COST = 30
_PATCH_COST = 12
_WEIGHT_COST = 16
_SAMPLED_WEIGHTS = 2**10
_LEAST_DISTINCT_WEIGHTS = 40
_MOST_WEIGHT = 2.0**40
# Of a window's sum of squares, to that of the image's strongest pixel.
_LEAST_ENERGY_SHARE = 2.0**-14
# Smaller values have squares that vanish.
_LEAST_ENERGY = 2.0**-100


def suits(filters: Array) -> bool:
    """Whether they look learned. Those of masks, counts, stencils and selections must be exact."""
    flat = filters.reshape(-1)
    # An odd step meets every channel, where their number is a power of two.
    sample = np.sort(np.abs(flat[:: flat.size // _SAMPLED_WEIGHTS | 1]))
    return bool(
        np.count_nonzero(np.diff(sample)) >= _LEAST_DISTINCT_WEIGHTS
        and sample[len(sample) // 2] > 0
        and (sample % 1).any()
        and max(flat.max(), -flat.min()) < _MOST_WEIGHT
    )


def _is_even(padded: Array, geometry: Geometry) -> bool:
    """Whether an image is finite, and has no window that is empty or dwarfed by other values."""
    (_, height, width, _), (high, long) = geometry.made, geometry.kernel
    energy = np.einsum("nhwc,nhwc->nhw", padded, padded)
    least = energy.max((1, 2)) * _LEAST_ENERGY_SHARE + _LEAST_ENERGY
    (top, bottom), (left, right) = geometry.pads
    if max(top, bottom) < high and max(left, right) < long:  # Each window has a pixel of the image.
        image = energy[:, top : top + geometry.given[1], left : left + geometry.given[2]]
        if image.size and (image.min((1, 2)) > least).all():
            return True
    columns = reduce(np.add, (energy[:, tap : tap + height] for tap in range(high)))
    windows = reduce(np.add, (columns[:, :, tap : tap + width] for tap in range(long)))
    return bool((windows.min((1, 2)) > least).all())


def best_tile(geometry: Geometry) -> Sizes | None:
    """The outputs a tile should have along each axis, or None if plain patches are faster."""
    batch, *sizes, made = geometry.made
    kernel, taken = geometry.kernel, geometry.given[3]
    pixels, taps = batch * math.prod(sizes), math.prod(kernel)
    is_dense = {*geometry.strides, *geometry.dilations} == {1}
    if not is_dense or pixels * taps * taken * made < _LEAST_WORK:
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
    geometry: Geometry, tile: Sizes, weights: gemm.Weights, plain: gemm.Weights
) -> Callable[[Array], Array]:
    batch, height, width, made = geometry.made
    (tall, wide), taken = tile, geometry.given[3]
    (in_rows, _, out_rows), (in_columns, _, out_columns) = map(_matrices, tile, geometry.kernel)
    down, across = -(-height // tall), -(-width // wide)
    spare = (down * tall - height, across * wide - width)
    pads = [(before, after + extra) for (before, after), extra in zip(geometry.pads, spare)]
    pad, canvas = padder(geometry.given, pads, geometry.before)
    plainly = cache(lambda: patches.on_canvas(geometry, canvas, plain))

    high, long = len(in_rows), len(in_columns)
    line = canvas[2] * taken
    by_strip = viewer((batch, down, high, line), (canvas[1] * line, tall * line, line, 1))
    most_tiles = max(_MOST_BAND_VALUES // (high * long * (taken + made)), _LEAST_BAND_TILES)
    bands = Bands(batch, down, most_tiles // across)
    multiply = weights.multiplier(bands.rows * across, taken, made)
    # Without such a kernel, a product for each tile costs more than a copy that joins them.
    by_tile = blas.has_small_kernel()

    def evaluated(strips: Array) -> Array:
        """From [images, strips, high, line] to [points, tiles, taken]."""
        if high > 1:
            strips = np.matmul(in_rows, strips, out=workspace.empty(strips.shape))
        count = strips.size // (high * line)
        if long == 1:
            return strips.reshape(count, high, -1).swapaxes(0, 1).reshape(high, -1, taken)
        steps = (line, high * line, wide * taken, taken, 1)
        tiles = viewer((high, count, across, long, taken), steps)(strips)
        values = workspace.empty((high, long, count, across, taken))
        if by_tile:
            np.matmul(in_columns, tiles, out=values.transpose(0, 2, 3, 1, 4))
        else:
            gathered = workspace.empty((high, long, count * across * taken))
            gathered.reshape(values.shape)[...] = tiles.transpose(0, 3, 1, 2, 4)
            np.matmul(in_columns, gathered, out=values.reshape(gathered.shape))
        return values.reshape(high * long, -1, taken)

    def interpolate(products: Array, out: Array) -> None:
        """From [points, tiles, made] to [strips, tall, across, wide, made]."""
        if long == 1:
            rows = products.reshape(high, len(out), -1).swapaxes(0, 1)
            np.matmul(out_rows, rows, out=out.reshape(len(out), tall, -1))
            return
        if high > 1:
            rows = products.reshape(high, long, -1).swapaxes(0, 1)
            products = workspace.empty((tall, long, rows.shape[2]))
            np.matmul(out_rows, rows, out=products.swapaxes(0, 1))
        if by_tile:
            columns = products.reshape(tall, long, -1, across, made).transpose(2, 0, 3, 1, 4)
            np.matmul(out_columns, columns, out=out)
        else:
            gathered = workspace.empty((tall, wide, len(out) * across * made))
            np.matmul(out_columns, products.reshape(tall, long, -1), out=gathered)
            out[...] = gathered.reshape(tall, wide, -1, across, made).transpose(2, 0, 3, 1, 4)

    def convolve_band(strips: Array, out: Array) -> None:
        values = evaluated(strips)
        products = workspace.empty((*values.shape[:2], made))
        multiply(values, products)
        del values
        shape = (len(strips) * strips.shape[1], tall, across, wide, made)
        whole = workspace.empty(shape) if any(spare) else out.reshape(shape)
        interpolate(products, whole)
        if any(spare):
            out[...] = whole.reshape(len(out), -1, across * wide, made)[:, : out.shape[1], :width]

    def convolve(x: Array) -> Array:
        padded = pad(x)
        if not _is_even(padded.reshape(canvas), geometry):
            return plainly()(padded)
        strips, result = by_strip(padded), workspace.empty(geometry.made)
        for images, rows in bands.slices:
            out = result[images, rows.start * tall : rows.stop * tall]
            convolve_band(strips[images, rows], out)
        return result

    return convolve
