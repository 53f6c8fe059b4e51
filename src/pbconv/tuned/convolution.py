"""A 2-D convolution with a constant filter, and the choice of how to compute it."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from pbconv.dtypes import Array
from pbconv.ops.sliding import output_sizes
from pbconv.schema.window import Window
from pbconv.tuned import depthwise, patches, winograd
from pbconv.tuned.dense import multiplier
from pbconv.tuned.geometry import Geometry
from pbconv.tuned.layer import Sizes
from pbconv.tuned.stages import Stage


@dataclass(frozen=True, eq=False)
class Convolution:
    filters: Array
    """[height, width, taken, made], or for a depthwise one [height, width, channels]."""
    window: Window
    before: Stage | None = None
    """What is still to be done to the input. It is done while padding."""
    _transformed: dict[Sizes, Array] = field(default_factory=dict, init=False)

    @property
    def is_pointwise(self) -> bool:
        pads = self.window.explicit_pads or ()
        return (
            self.filters.shape[:2] == (1, 1) and self.filters.ndim == 4 and not any(map(any, pads))
        )

    def prepare(self, shape: Sizes) -> tuple[Callable[[Array], Array], Sizes]:
        window, kernel = self.window, self.filters.shape[:2]
        positions = output_sizes(shape[1:3], kernel, window)
        result = (shape[0], *positions, self.filters.shape[-1])
        if 0 in result:
            return np.asarray, result
        if self.is_pointwise and window.strides == (1, 1):
            return multiplier(math.prod(shape[:3]), self.filters[0, 0]), result
        pads = window.pads(shape[1:3], kernel)
        geometry = Geometry(
            shape, result, kernel, window.strides, window.dilations, pads, self.before
        )
        if self.filters.ndim == 3:
            return depthwise.prepare(geometry, self.filters), result
        if tile := winograd.best_tile(geometry):
            if tile not in self._transformed:
                self._transformed[tile] = winograd.transform_filters(self.filters, tile)
            return winograd.prepare(geometry, tile, self._transformed[tile], self.filters), result
        return patches.prepare(geometry, self.filters), result

    def scaled(self, factors: Array) -> Convolution | None:
        fits = len(factors) in (1, self.filters.shape[-1])
        return replace(self, filters=self.filters * factors) if fits else None

    def flops(self, input_size: int, output_size: int) -> int:
        return 2 * output_size * math.prod(self.filters.shape[:-1])
