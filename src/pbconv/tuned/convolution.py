"""A 2-D convolution with a constant filter, and the choice of how to compute it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from pbconv.base.dtypes import Array
from pbconv.tuned import depthwise, gemm, patches, planes, widening, winograd
from pbconv.tuned.dense import Dense
from pbconv.tuned.geometry import Geometry
from pbconv.tuned.product import Compute, Load, Sizes, Sliding, WeightedProduct
from pbconv.tuned.sharing import shared
from pbconv.tuned.stages import Stage

# Twice their number, since tiles take half the work that is counted.
_TILED_CALLS = 40
_LEAST_TILED_PIXELS = 300


@dataclass(frozen=True, eq=False)
class Convolution(WeightedProduct, Sliding):
    """Its weights are [height, width, taken, made], or if depthwise [height, width, channels]."""

    before: Stage | None = None
    """What is still to be done to the input. It is done while padding."""
    is_plain: bool = False
    """Whether each output must be the sum of its own window's terms, with no Winograd tiles."""
    _forms: set[gemm.Weights] = field(default_factory=set, init=False)
    """The filters as each strategy needs them, kept from one input shape to the next."""

    @cached_property
    def _pointwise(self) -> Dense:
        return Dense(self.weights[0, 0])

    @property
    def is_pointwise(self) -> bool:
        pads, shape = self.window.explicit_pads or (), self.weights.shape
        return shape[:2] == (1, 1) and len(shape) == 4 and not any(map(any, pads))

    @property
    def kernel(self) -> Sizes:
        return self.weights.shape[:2]

    def result_shape(self, shape: Sizes) -> Sizes:
        return (*self._positions(shape), self.weights.shape[-1])

    def load(self, shape: Sizes, axis: int) -> Load | None:
        if not self._has_bands(shape, axis):
            return None
        if self.weights.ndim == 3:
            return self._load(shape, passes=4, calls=5)
        if self.is_plain or {*self.window.strides, *self.window.dilations} != {1}:
            load = self._load(shape, passes=1, calls=2 if self.is_pointwise else 8)
            return load._replace(least=self._least(shape, axis))
        least = self._least(shape, axis, _LEAST_TILED_PIXELS)
        step = winograd.USUAL_TILE if axis else 1
        return self._load(shape, passes=3, calls=_TILED_CALLS)._replace(least=least, step=step)

    def prepare(self, shape: Sizes) -> Compute:
        window, filters, kernel = self.window, self.weights, self.kernel
        result = self.result_shape(shape)
        if self.is_pointwise and window.strides == (1, 1):
            return self._pointwise.prepare(shape)
        pads = window.pads(shape[1:3], kernel)
        geometry = Geometry(
            shape, result, kernel, window.strides, window.dilations, pads, self.before
        )
        if filters.ndim == 3:
            return depthwise.prepare(geometry, filters)
        if planes.suits(geometry):
            return planes.prepare(geometry, shared(planes.by_plane, filters))
        plain = self._form(np.reshape, (-1, result[3]))
        if not self.is_plain and (tile := winograd.best_tile(geometry)):
            transformed = self._form(winograd.transform_filters, tile)
            return winograd.prepare(geometry, tile, transformed, plain)
        if count := widening.best_count(geometry):
            widened = self._form(widening.widen_filters, count, window.strides[1])
            return widening.prepare(geometry, count, widened, plain)
        return patches.prepare(geometry, plain)

    def _form(self, make: Callable[..., Array], *settings: Any) -> gemm.Weights:
        form = shared(gemm.Weights, make, self.weights, *settings)
        self._forms.add(form)
        return form
