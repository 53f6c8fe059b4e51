"""Convolution by copying out the patches, and one matrix product."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from pbconv.base import workspace
from pbconv.base.dtypes import Array
from pbconv.tuned import gemm
from pbconv.tuned.canvas import padder, viewer
from pbconv.tuned.geometry import Bands, Geometry

_MOST_PATCH_VALUES = 2**19
_SHORT_RUN = 32


def prepare(geometry: Geometry, weights: gemm.Weights) -> Callable[[Array], Array]:
    pad, canvas = padder(geometry.given, geometry.pads, geometry.before)
    convolve = on_canvas(geometry, canvas, weights)
    return lambda x: convolve(pad(x))


def on_canvas(
    geometry: Geometry, canvas: tuple[int, ...], weights: gemm.Weights
) -> Callable[[Array], Array]:
    batch, height, width, made = geometry.made
    shape = (batch, height, width, *geometry.kernel, canvas[3])
    depth = math.prod(shape[3:])
    steps = (*geometry.patch_steps(canvas), 1)
    run = shape[-2] * shape[-1]
    if run <= _SHORT_RUN and geometry.dilations[1] == 1:
        # NumPy copies a short run much faster as one opaque item.
        view = viewer(shape[:-2], steps[:-2], 4 * run)
    else:
        view = viewer(shape, steps)
    bands = Bands(batch, height, _MOST_PATCH_VALUES // (width * depth))
    multiply = weights.multiplier(bands.rows * width, depth, made)

    def convolve(padded: Array) -> Array:
        result = workspace.empty(geometry.made)
        patches = view(padded)
        for band in bands.slices:
            part, out = patches[band], result[band].reshape(-1, made)
            columns = workspace.empty((len(out), depth))
            np.ndarray(part.shape, part.dtype, columns)[...] = part
            multiply(columns, out)
            del columns
        return result

    return convolve
