"""A 2-D convolution with a constant filter, and the choice of how to compute it."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from pbconv.base.dtypes import Array
from pbconv.ops.nn.sliding import output_sizes
from pbconv.schema.window import Window
from pbconv.tuned import depthwise, gemm, patches, widening, winograd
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
    _forms: dict[Hashable, gemm.Weights] = field(default_factory=dict, init=False)
    """The filters as each strategy needs them, kept from one input shape to the next."""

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
        filters = self.filters
        plain = self._weights(None, partial(np.reshape, filters, (-1, result[3])))
        if tile := winograd.best_tile(geometry):
            weights = self._weights(tile, partial(winograd.transform_filters, filters, tile))
            return winograd.prepare(geometry, tile, weights, plain), result
        if count := widening.best_count(geometry):
            widen = partial(widening.widen_filters, filters, count, window.strides[1])
            return widening.prepare(geometry, count, self._weights(count, widen), plain), result
        return patches.prepare(geometry, plain), result

    def _weights(self, form: Hashable, make: Callable[[], Array]) -> gemm.Weights:
        return self._forms.setdefault(form, gemm.Weights(make))

    def scaled(self, factors: Array) -> Convolution | None:
        fits = len(factors) in (1, self.filters.shape[-1])
        return replace(self, filters=self.filters * factors) if fits else None

    def flops(self, input_size: int, output_size: int) -> int:
        return 2 * output_size * math.prod(self.filters.shape[:-1])
