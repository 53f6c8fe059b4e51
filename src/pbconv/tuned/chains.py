"""A layer and the next product, made band by band, so that what lies between stays in the cache."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

from pbconv.tuned.layer import Layer
from pbconv.tuned.product import Compute, Load, Product, Sizes, Sliding

# The rows that two bands share are made twice, so a band has several times as many.
ROWS_PER_SHARED_ROW = 3


@dataclass(frozen=True, eq=False)
class Chain(Product):
    """`first` has no other input, and does not reshape its result."""

    first: Layer
    second: Product
    """It slides, or makes each pixel from that pixel alone."""
    _bands: dict[tuple[Layer, Product], Product] = field(default_factory=dict, init=False)

    def result_shape(self, shape: Sizes) -> Sizes:
        return self.second.result_shape(self.first.product_shape(shape))

    def prepare(self, shape: Sizes) -> Compute:
        first, second = self.first, self.second.prepare(self.first.product_shape(shape))
        return lambda x: second(first(x))

    def load(self, shape: Sizes, axis: int) -> Load | None:
        between = self.first.product_shape(shape)
        first, second = self.first.load(shape, axis), self.second.load(between, axis)
        if first is None or second is None:
            return None
        stride, least = 1, first.least
        if axis and isinstance(self.second, Sliding):
            stride = self.second.window.strides[axis - 1]
            least = max(least, (self.second.reach(axis) - stride) * ROWS_PER_SHARED_ROW)
        return Load(
            first.work + second.work,
            max(first.values, second.values),
            first.calls + second.calls,
            max(math.ceil(least / stride), second.least),
            max(first.step // stride, second.step),
        )

    def band(self, shape: Sizes, axis: int, span: slice) -> tuple[slice, Product]:
        between, second = self.second.band(self.first.product_shape(shape), axis, span)
        taken, first = self.first.band(shape, axis, between)
        return taken, self._bands.setdefault((first, second), Chain(first, second))

    def flops(self, shape: Sizes, made: Sizes) -> int:
        between = self.first.product_shape(shape)
        return self.first.flops([shape], [between]) + self.second.flops(between, made)
