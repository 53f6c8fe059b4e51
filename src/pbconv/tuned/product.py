"""The first step of a layer, and how it is cut into bands."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import NamedTuple

from pbconv.base.dtypes import Array
from pbconv.ops.nn.sliding import output_sizes
from pbconv.schema.window import Window
from pbconv.tuned import weights

Sizes = tuple[int, ...]
Compute = Callable[[Array], Array]
PASS_COST = 12
"""What one pass over a value costs, in multiply-adds."""
_LEAST_BAND_PIXELS = 64
_output_sizes = lru_cache(maxsize=256)(output_sizes)


class Load(NamedTuple):
    """What decides how many bands are made along an axis."""

    work: int
    """In multiply-adds."""
    values: int
    """How many it holds at once."""
    calls: int
    """Of NumPy, for each band. Threads wait for one another at each, so it must not be short."""
    least: int = 1
    """The length of a band that is worth reading the weights for."""
    step: int = 1
    """A band's length should be a multiple of this."""


class Product:
    """The only step of a layer in which a value depends on others than itself."""

    mixes_items = False
    """Whether values meet that differ in their first index."""
    is_over_classes = False
    """Whether it takes each run along the last axis on its own, and has no weights."""

    def result_shape(self, shape: Sizes) -> Sizes:
        return shape

    def prepare(self, shape: Sizes) -> Compute:
        """How to compute it for inputs of this shape, whose result is not empty.

        The result is a new C-contiguous array, of its own shape or of any other of the same size.
        """
        raise NotImplementedError

    def load(self, shape: Sizes, axis: int) -> Load | None:
        """None unless bands along that axis of the result can be made apart."""
        return None

    def band(self, shape: Sizes, axis: int, span: slice) -> tuple[slice, Product]:
        """What a band of the result takes along the same axis of the input, and what makes it."""
        return span, self

    def scaled(self, factors: Array) -> Product | None:
        """The product times one factor, or one for each channel, if that is as cheap and exact."""
        return None

    def flops(self, shape: Sizes, made: Sizes) -> int:
        return math.prod(shape)

    def _load(self, shape: Sizes, passes: int, calls: int) -> Load:
        made = self.result_shape(shape)
        values = math.prod(shape) + math.prod(made)
        return Load(self.flops(shape, made) // 2 + values * passes * PASS_COST, values, calls)


@dataclass(frozen=True, eq=False)
class WeightedProduct(Product):
    weights: Array
    """The last axis lists the channels that it makes."""

    def scaled(self, factors: Array) -> Product | None:
        found = weights.scaled(self.weights, factors)
        return None if found is None else replace(self, weights=found)

    def flops(self, shape: Sizes, made: Sizes) -> int:
        return 2 * math.prod(made) * math.prod(self.weights.shape[:-1])

    def _least(self, shape: Sizes, axis: int, pixels: int = _LEAST_BAND_PIXELS) -> int:
        """The length of a band with that many pixels. The weights' columns make one."""
        inner = math.prod(self.result_shape(shape)[axis + 1 :])
        return math.ceil(pixels * int(self.weights.shape[-1]) / max(inner, 1))


@dataclass(frozen=True, eq=False, kw_only=True)
class Sliding(Product):
    """A window over the height and width of images. A band is an image with padding of its own."""

    window: Window
    _bands: dict[Window, Product] = field(default_factory=dict, init=False)

    @property
    def kernel(self) -> Sizes:
        raise NotImplementedError

    def reach(self, axis: int) -> int:
        """How many cells a window spans along that axis of an image."""
        return (self.kernel[axis - 1] - 1) * self.window.dilations[axis - 1] + 1

    def _positions(self, shape: Sizes) -> Sizes:
        return (shape[0], *_output_sizes(shape[1:3], self.kernel, self.window))

    def _has_bands(self, shape: Sizes, axis: int) -> bool:
        """Not where a window may lie wholly in the padding."""
        pads = self.window.pads(shape[1:3], self.kernel)
        return axis == 0 or (axis < 3 and 0 not in shape and max(pads[axis - 1]) < self.reach(axis))

    def band(self, shape: Sizes, axis: int, span: slice) -> tuple[slice, Product]:
        if axis == 0:
            return span, self
        pads = list(self.window.pads(shape[1:3], self.kernel))
        stride, before = self.window.strides[axis - 1], pads[axis - 1][0]
        start = span.start * stride - before
        stop = (span.stop - 1) * stride - before + self.reach(axis)
        pads[axis - 1] = (max(-start, 0), max(stop - shape[axis], 0))
        window = replace(self.window, explicit_pads=tuple(pads))
        if window not in self._bands:
            self._bands[window] = replace(self, window=window)
        return slice(max(start, 0), min(stop, shape[axis])), self._bands[window]
