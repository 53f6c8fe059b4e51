"""Depthwise convolution as one einsum over a view of the padded image."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from pbconv.base import workspace
from pbconv.base.dtypes import Array
from pbconv.tuned.canvas import padder, viewer
from pbconv.tuned.geometry import Geometry

_LONG_ROW = 1024


def prepare(geometry: Geometry, filters: Array) -> Callable[[Array], Array]:
    pad, canvas = padder(geometry.given, geometry.pads, geometry.before)
    batch, height, width, channels = geometry.made
    image, row, column, tap_row, tap_column = geometry.patch_steps(canvas)
    # Neighbouring pixels make one long inner loop, against a filter repeated as often.
    joined = 1
    if geometry.strides[1] == 1:
        counts = [count for count in range(1, width + 1) if width % count == 0]
        joined = next((count for count in counts if count * channels >= _LONG_ROW), width)
    weights = np.tile(filters, joined)
    shape = (batch, height, width // joined, joined * channels)
    view = viewer(
        (*shape[:3], *weights.shape), (image, row, column * joined, tap_row, tap_column, 1)
    )

    def convolve(x: Array) -> Array:
        patches = view(pad(x))
        result: Array = np.einsum("nhwijc,ijc->nhwc", patches, weights, out=workspace.empty(shape))
        return result

    return convolve
