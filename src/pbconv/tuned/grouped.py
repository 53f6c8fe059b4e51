"""A convolution in groups, as an ordinary one for each bundle of neighbouring groups.

Narrow groups are bundled, with zeros between their filters, to make products that suit BLAS.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pbconv.base import workspace
from pbconv.base.dtypes import Array
from pbconv.ops.nn.convolution import convolve
from pbconv.tuned import gemm, winograd
from pbconv.tuned.convolution import Convolution
from pbconv.tuned.product import Compute, Load, Sizes, Sliding, WeightedProduct
from pbconv.tuned.sharing import shared

_MOST_BUNDLED_CHANNELS = 16
# Each bundle costs some calls of its own.
_LEAST_BAND_PIXELS = 1024


@dataclass(frozen=True, eq=False)
class GroupedConvolution(WeightedProduct, Sliding):
    """Its weights are [height, width, taken by one group, made by all]."""

    groups: int

    @cached_property
    def _bundles(self) -> list[Convolution]:
        most = max(_MOST_BUNDLED_CHANNELS // self.weights.shape[2], 1)
        size = next(size for size in range(most, 0, -1) if self.groups % size == 0)
        return [
            Convolution(
                filters, window=self.window, is_plain=size > 1 or not winograd.suits(filters)
            )
            for filters in shared(_bundled, self.weights, self.groups, size)
        ]

    @property
    def kernel(self) -> Sizes:
        return self.weights.shape[:2]

    def result_shape(self, shape: Sizes) -> Sizes:
        return (*self._positions(shape), self.weights.shape[3])

    def load(self, shape: Sizes, axis: int) -> Load | None:
        if not self._has_bands(shape, axis):
            return None
        least = self._least(shape, axis, _LEAST_BAND_PIXELS)
        return self._load(shape, passes=3, calls=10 * len(self._bundles))._replace(least=least)

    def prepare(self, shape: Sizes) -> Compute:
        bundles = self._bundles
        *_, taken, made = bundles[0].weights.shape
        prepared = [bundle.prepare((*shape[:3], taken)) for bundle in bundles]
        result_shape = self.result_shape(shape)
        part_shape = (*result_shape[:3], made)

        def product(x: Array) -> Array:
            result = workspace.empty(result_shape)
            for index, convolve_bundle in enumerate(prepared):
                part = convolve_bundle(x[..., index * taken : (index + 1) * taken])
                result[..., index * made : (index + 1) * made] = part.reshape(part_shape)
            if len(bundles) < self.groups and not gemm.is_finite(result):  # Zero times an infinity.
                return convolve(x, self.weights, self.window).copy()
            return result

        return product


def _bundled(filters: Array, groups: int, size: int) -> Array:
    """[bundles, height, width, taken, made], with `size` groups in each."""
    high, long, taken, _ = filters.shape
    by_group = filters.reshape(high, long, taken, groups // size, size, -1).transpose(
        3, 4, 0, 1, 2, 5
    )
    whole = np.zeros(
        (groups // size, high, long, size, taken, size, by_group.shape[-1]), np.float32
    )
    for place in range(size):
        whole[:, :, :, place, :, place] = by_group[:, place]
    return whole.reshape(groups // size, high, long, size * taken, -1)
