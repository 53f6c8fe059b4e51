"""The padded copy of an image that a window slides over."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pbconv.base import workspace
from pbconv.base.dtypes import Array
from pbconv.tuned.product import Sizes
from pbconv.tuned.stages import Stage, row_of

Pads = Sequence[tuple[int, int]]


def padder(shape: Sizes, pads: Pads, stage: Stage | None) -> tuple[Callable[[Array], Array], Sizes]:
    """How to pad an image with zeros, C-contiguous, and the shape that it then has.

    A stage, if there is one, is applied in the place of the copying.
    """
    batch, height, width, channels = shape
    (top, bottom), (left, right) = pads
    outer = (batch, top + height + bottom, left + width + right, channels)
    rows = (batch, height, width * channels)
    constants = () if stage is None or stage.constant is None else (row_of(stage, rows[2:]),)
    if stage is None and outer == shape:
        return np.ascontiguousarray, outer
    start, stop = left * channels, (left + width) * channels
    inside = np.s_[:, top : top + height, start:stop]
    margins: Sequence[Any] = (
        np.s_[:, :top],
        np.s_[:, top + height :],
        np.s_[..., :start],
        np.s_[..., stop:],
    )
    borders = [margin for margin, cells in zip(margins, (top, bottom, left, right)) if cells]
    flat = (batch, outer[1], outer[2] * channels)

    def pad(x: Array) -> Array:
        canvas = workspace.empty(flat)
        for border in borders:
            canvas[border] = 0
        if stage is None:
            canvas[inside] = x.reshape(rows)
        else:
            stage.function(x.reshape(rows), *constants, out=canvas[inside])
        return canvas

    return pad, outer


def viewer(shape: Sizes, steps: Sizes, itemsize: int = 4) -> Callable[[Array], Array]:
    """How to see a C-contiguous array with these strides, which count floats."""
    strides = tuple(4 * step for step in steps)
    dtype = np.dtype(np.float32 if itemsize == 4 else (np.void, itemsize))
    return lambda array: np.ndarray(shape, dtype, array, 0, strides)
