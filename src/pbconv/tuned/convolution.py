"""A 2-D convolution with a constant filter, and the choice of how to compute it."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from pbconv.dtypes import Array
from pbconv.ops.sliding import output_sizes
from pbconv.schema.window import Window
from pbconv.tuned import depthwise, gemm, patches, winograd
from pbconv.tuned.dense import Dense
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
    _weights: dict[Sizes | None, gemm.Weights] = field(default_factory=dict, init=False)
    """By Winograd's tile."""

    @cached_property
    def _pointwise(self) -> Dense:
        return Dense(self.filters[0, 0])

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
            return self._pointwise.prepare(shape)
        pads = window.pads(shape[1:3], kernel)
        geometry = Geometry(
            shape, result, kernel, window.strides, window.dilations, pads, self.before
        )
        if self.filters.ndim == 3:
            return depthwise.prepare(geometry, self.filters), result
        if tile := winograd.best_tile(geometry):
            weights = self._weights_for(tile), self._weights_for(None)
            return winograd.prepare(geometry, tile, *weights), result
        return patches.prepare(geometry, self._weights_for(None)), result

    def _weights_for(self, tile: Sizes | None) -> gemm.Weights:
        if tile:
            make = partial(winograd.transform_filters, self.filters, tile)
        else:
            make = partial(np.reshape, self.filters, (-1, self.filters.shape[3]))
        return self._weights.setdefault(tile, gemm.Weights(make))

    def scaled(self, factors: Array) -> Convolution | None:
        fits = len(factors) in (1, self.filters.shape[-1])
        return replace(self, filters=self.filters * factors) if fits else None

    def flops(self, input_size: int, output_size: int) -> int:
        return 2 * output_size * math.prod(self.filters.shape[:-1])
