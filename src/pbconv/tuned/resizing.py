"""A bilinear enlargement as a layer's product, so that it is made in bands."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from pbconv.base import workspace
from pbconv.base.dtypes import Array
from pbconv.ops.image.resizing import Taps
from pbconv.tuned.product import Compute, Load, Product, Sizes


@dataclass(frozen=True, eq=False)
class Resize(Product):
    """Its arithmetic is that of the plain kernel, bit for bit."""

    rows: Taps
    columns: Taps
    _bands: dict[tuple[int, int], Resize] = field(default_factory=dict, init=False)

    def result_shape(self, shape: Sizes) -> Sizes:
        return shape[0], len(self.rows[0]), len(self.columns[0]), shape[3]

    def load(self, shape: Sizes, axis: int) -> Load | None:
        if axis > 1:
            return None
        load = self._load(shape, passes=4, calls=10)
        return load._replace(values=4 * load.values)

    def band(self, shape: Sizes, axis: int, span: slice) -> tuple[slice, Product]:
        if axis == 0:
            return span, self
        pixels, weights = (taps[span] for taps in self.rows)
        start, stop = int(pixels.min()), int(pixels.max()) + 1
        band = replace(self, rows=(pixels - start, weights))
        return slice(start, stop), self._bands.setdefault((span.start, span.stop), band)

    def prepare(self, shape: Sizes) -> Compute:
        across = self.columns[1][:, 1:].repeat(shape[3], 1)
        down = self.rows[1][:, 1:, None]
        return lambda x: _blend(_blend(x, 2, self.columns[0], across), 1, self.rows[0], down)


def _blend(x: Array, axis: int, pixels: Array, shares: Array) -> Array:
    shape = (*x.shape[:axis], len(pixels), *x.shape[axis + 1 :])
    low, result = (np.take(x, side, axis, workspace.empty(shape), "clip") for side in pixels.T)
    result -= low
    result *= shares
    result += low
    return result
