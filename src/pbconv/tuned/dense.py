"""A product that is one call of BLAS."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pbconv.base import workspace
from pbconv.base.dtypes import Array
from pbconv.tuned import gemm
from pbconv.tuned.product import Compute, Load, Product, Sizes, WeightedProduct
from pbconv.tuned.sharing import shared

_SMALL_WORK = 2**20
_MOST_COPIED_WEIGHTS = 2**21


@dataclass(frozen=True, eq=False)
class Dense(WeightedProduct):
    """The last axes, taken as one, times a matrix."""

    taken_axes: int = 1
    made: Sizes | None = None
    """The dimensions that the matrix's columns stand for, if not one."""
    may_copy: bool = True
    """Whether the weights may be held a second time, in panels."""

    def result_shape(self, shape: Sizes) -> Sizes:
        return (*shape[: -self.taken_axes], *(self.made or self.weights.shape[1:]))

    def load(self, shape: Sizes, axis: int) -> Load | None:
        if axis >= len(shape) - self.taken_axes or not self.may_copy:
            return None
        return self._load(shape, passes=1, calls=2)._replace(least=self._least(shape, axis))

    def prepare(self, shape: Sizes) -> Compute:
        weights, rows = self.weights, math.prod(shape[: -self.taken_axes])
        given, made = (rows, len(weights)), (rows, weights.shape[1])

        # With one term, `dot` scales a vector, and takes zero times an infinity for zero.
        if len(weights) > 1 and (rows == 1 or rows * weights.size <= _SMALL_WORK):
            small = gemm.small_multiplier(rows, weights)
            return small if shape == given else lambda x: small(x.reshape(given))
        multiply = self._forms.multiplier(rows, given[1], made[1], self.may_copy)

        def product(x: Array) -> Array:
            result = workspace.empty(made)
            multiply(x.reshape(given), result)
            return result

        return product

    def scaled(self, factors: Array) -> Product | None:
        """A second copy of a large matrix costs more than the pass that it would spare."""
        return None if self.weights.size > _MOST_COPIED_WEIGHTS else super().scaled(factors)

    @cached_property
    def _forms(self) -> gemm.Weights:
        return shared(gemm.Weights, np.asarray, self.weights)
