"""The sizes of one convolution."""

from __future__ import annotations

import math
from typing import NamedTuple

from pbconv.tuned.canvas import Pads
from pbconv.tuned.product import Sizes
from pbconv.tuned.stages import Stage


class Geometry(NamedTuple):
    """Shapes are [batch, height, width, channels]; the rest have an entry for height and width."""

    given: Sizes
    made: Sizes
    kernel: Sizes
    strides: Sizes
    dilations: Sizes
    pads: Pads
    before: Stage | None

    def patch_steps(self, canvas: Sizes) -> Sizes:
        """Floats from one image, output row, output column, kernel row and column to the next."""
        _, height, width, channels = canvas
        row = width * channels
        steps = (row, channels) * 2
        factors, counts = (*self.strides, *self.dilations), (*self.made[1:3], *self.kernel)
        moves = [step * (by if count > 1 else 1) for step, by, count in zip(steps, factors, counts)]
        return (height * row, *moves)


class Bands:
    """A batch cut into contiguous, even parts: whole images, or else rows of one image."""

    def __init__(self, batch: int, height: int, most_rows: int) -> None:
        images, rows = _even_part(batch, most_rows // height), _even_part(height, most_rows)
        self.rows = images * rows
        """In the largest band."""
        self.slices = [
            (slice(image, image + images), slice(row, row + rows))
            for image in range(0, batch, images)
            for row in range(0, height, rows)
        ]


def _even_part(size: int, most: int) -> int:
    return math.ceil(size / math.ceil(size / max(most, 1)))
