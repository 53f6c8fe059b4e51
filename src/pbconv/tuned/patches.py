"""Convolution by copying out the patches, and one matrix product."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from pbconv import workspace
from pbconv.dtypes import Array
from pbconv.tuned.canvas import padder, viewer
from pbconv.tuned.geometry import Geometry

_MOST_PATCH_VALUES = 2**20
_SHORT_RUN = 32


def prepare(geometry: Geometry, filters: Array) -> Callable[[Array], Array]:
    pad, canvas = padder(geometry.given, geometry.pads, geometry.before)
    convolve = on_canvas(geometry, canvas, filters)
    return lambda x: convolve(pad(x))


def on_canvas(
    geometry: Geometry, canvas: tuple[int, ...], filters: Array
) -> Callable[[Array], Array]:
    batch, height, width, made = geometry.made
    weights = filters.reshape(-1, made)
    shape = (batch, height, width, *filters.shape[:3])
    steps = (*geometry.patch_steps(canvas), 1)
    run = shape[-2] * shape[-1]
    if run <= _SHORT_RUN and geometry.dilations[1] == 1:
        # NumPy copies a short run much faster as one opaque item.
        view = viewer(shape[:-2], steps[:-2], 4 * run)
    else:
        view = viewer(shape, steps)
    row_values = width * len(weights)
    band_count = -(-height * row_values // _MOST_PATCH_VALUES)
    rows = -(-height // band_count)
    images = max(_MOST_PATCH_VALUES // (height * row_values), 1)
    bands = [
        np.s_[image : image + images, row : row + rows]
        for image in range(0, batch, images)
        for row in range(0, height, rows)
    ]

    def convolve(padded: Array) -> Array:
        result = workspace.empty(geometry.made)
        patches = view(padded)
        for band in bands:
            part, out = patches[band], result[band].reshape(-1, made)
            columns = workspace.empty((len(out), len(weights)))
            np.ndarray(part.shape, part.dtype, columns)[...] = part
            np.matmul(columns, weights, out=out)
            del columns
        return result

    return convolve
