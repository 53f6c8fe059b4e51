"""The sizes of one convolution."""

from __future__ import annotations

from typing import NamedTuple

from pbconv.tuned.canvas import Pads
from pbconv.tuned.layer import Sizes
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
