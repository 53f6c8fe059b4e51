"""A 2-D convolution with a constant filter, and the choice of how to compute it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from pbconv.base.dtypes import Array
from pbconv.ops.nn.sliding import output_sizes
from pbconv.schema.window import Window
from pbconv.tuned import depthwise, gemm, patches, planes, widening, winograd
from pbconv.tuned.dense import Dense
from pbconv.tuned.geometry import Geometry
from pbconv.tuned.layer import Prepared, Sizes, WeightedProduct
from pbconv.tuned.sharing import shared
from pbconv.tuned.stages import Stage


@dataclass(frozen=True, eq=False)
class Convolution(WeightedProduct):
    """Its weights are [height, width, taken, made], or if depthwise [height, width, channels]."""

    window: Window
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

    def prepare(self, shape: Sizes) -> Prepared:
        window, filters, kernel = self.window, self.weights, self.weights.shape[:2]
        positions = output_sizes(shape[1:3], kernel, window)
        result = (shape[0], *positions, filters.shape[-1])
        if 0 in result:
            return np.asarray, result
        if self.is_pointwise and window.strides == (1, 1):
            return self._pointwise.prepare(shape)
        pads = window.pads(shape[1:3], kernel)
        geometry = Geometry(
            shape, result, kernel, window.strides, window.dilations, pads, self.before
        )
        if filters.ndim == 3:
            return depthwise.prepare(geometry, filters), result
        if planes.suits(geometry):
            return planes.prepare(geometry, shared(planes.by_plane, filters)), result
        plain = self._form(np.reshape, (-1, result[3]))
        if not self.is_plain and (tile := winograd.best_tile(geometry)):
            transformed = self._form(winograd.transform_filters, tile)
            return winograd.prepare(geometry, tile, transformed, plain), result
        if count := widening.best_count(geometry):
            widened = self._form(widening.widen_filters, count, window.strides[1])
            return widening.prepare(geometry, count, widened, plain), result
        return patches.prepare(geometry, plain), result

    def _form(self, make: Callable[..., Array], *settings: Any) -> gemm.Weights:
        form = shared(gemm.Weights, make, self.weights, *settings)
        self._forms.add(form)
        return form
