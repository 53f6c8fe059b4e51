"""A pool as a layer's product, so that it is made in bands."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from pbconv.ops.nn.pooling import average_pool, max_pool
from pbconv.tuned.product import Compute, Load, Sizes, Sliding


@dataclass(frozen=True, eq=False)
class Pool(Sliding):
    """Its window has more than one cell, and one channel."""

    is_average: bool

    @property
    def kernel(self) -> Sizes:
        return self.window.size

    def result_shape(self, shape: Sizes) -> Sizes:
        return (*self._positions(shape), shape[3])

    def prepare(self, shape: Sizes) -> Compute:
        pool = average_pool if self.is_average else max_pool
        return lambda x: np.ascontiguousarray(pool(x, window=self.window))

    def load(self, shape: Sizes, axis: int) -> Load | None:
        return self._load(shape, passes=3, calls=10) if self._has_bands(shape, axis) else None

    def flops(self, shape: Sizes, made: Sizes) -> int:
        return math.prod(made) * math.prod(self.kernel)
