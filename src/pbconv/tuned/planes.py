"""Convolution to few channels: the product first, and then a sum of its shifted planes.

Each pixel is multiplied by every tap of the filter at once. That copies no patches, and makes a
plane for each tap and output channel, so it suits a filter that makes far fewer than it takes.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from pbconv.base import workspace
from pbconv.base.dtypes import Array
from pbconv.tuned.canvas import padder, viewer
from pbconv.tuned.geometry import Bands, Geometry

_MOST_MADE = 12
_LEAST_NARROWING = 4
_LEAST_WIDTH = 16
_LEAST_PATCH_VALUES = 2**16
_MOST_BAND_VALUES = 2**19
_MOST_PLANE_VALUES = 2**24
# The rows of a band's halo are multiplied twice, so a band has several times as many.
_ROWS_PER_HALO_ROW = 4


def suits(geometry: Geometry) -> bool:
    *pixels, made = geometry.made
    taken = geometry.given[3]
    reach = geometry.kernel[0] * geometry.dilations[0]
    least_band = math.prod(geometry.kernel) * made * pixels[2] * reach * _ROWS_PER_HALO_ROW
    return (
        least_band <= _MOST_PLANE_VALUES
        and geometry.strides == (1, 1)
        and made <= min(_MOST_MADE, taken // _LEAST_NARROWING)
        and pixels[2] >= max(_LEAST_WIDTH, geometry.kernel[1] * geometry.dilations[1])
        and math.prod((*pixels, *geometry.kernel, taken)) >= _LEAST_PATCH_VALUES
    )


def by_plane(filters: Array) -> Array:
    """[height * width * made, taken]."""
    return filters.swapaxes(2, 3).reshape(-1, filters.shape[2]).copy()


def prepare(geometry: Geometry, weights: Array) -> Callable[[Array], Array]:
    pad, canvas = padder(geometry.given, geometry.pads, geometry.before)
    batch, height, width, made = geometry.made
    (high, long), (down, across) = geometry.kernel, geometry.dilations
    line, halo = canvas[2], (high - 1) * down
    bands = Bands(
        batch, height, max(_MOST_BAND_VALUES // (len(weights) * line), _ROWS_PER_HALO_ROW * halo)
    )

    def convolve_band(pixels: Array, out: Array) -> None:
        count = pixels.size // canvas[3]
        planes = workspace.empty((len(weights), count))
        np.matmul(weights, pixels.reshape(count, -1).T, out=planes)
        # A plane is summed as one long row, with the cells between the image's rows.
        length = count - halo * line - (long - 1) * across
        steps = (long * made * count + down * line, made * count + across, count, 1)
        sums = workspace.empty((made, count))
        shifted = viewer((high, long, made, length), steps)(planes)
        np.add.reduce(shifted, (0, 1), out=sums[:, :length])
        images = sums.reshape(made, len(pixels), -1, line)
        for channel, image in enumerate(images[:, :, : out.shape[1], :width]):
            out[..., channel] = image

    def convolve(x: Array) -> Array:
        padded, result = pad(x).reshape(canvas), workspace.empty(geometry.made)
        for images, rows in bands.slices:
            convolve_band(padded[images, rows.start : rows.stop + halo], result[images, rows])
        return result

    return convolve
