"""Products that are one call of BLAS."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pbconv.base import workspace
from pbconv.base.dtypes import Array
from pbconv.tuned import gemm
from pbconv.tuned.layer import Sizes

_SMALL_WORK = 2**20


@dataclass(frozen=True, eq=False)
class Dense:
    """The last axis times a matrix."""

    weights: Array

    def prepare(self, shape: Sizes) -> tuple[Callable[[Array], Array], Sizes]:
        weights, rows = self.weights, math.prod(shape[:-1])
        given, made = (rows, len(weights)), (rows, weights.shape[1])
        result_shape = (*shape[:-1], made[1])
        if rows == 1 or rows * weights.size <= _SMALL_WORK:
            return lambda x: (x if x.shape == given else x.reshape(given)).dot(
                weights
            ), result_shape
        multiply = self._forms.multiplier(rows, *weights.shape)

        def product(x: Array) -> Array:
            result = workspace.empty(made)
            multiply(x.reshape(given), result)
            return result

        return product, result_shape

    @cached_property
    def _forms(self) -> gemm.Weights:
        weights = self.weights
        return gemm.Weights(lambda: weights)

    def scaled(self, factors: Array) -> Dense | None:
        return Dense(self.weights * factors) if len(factors) in (1, self.weights.shape[1]) else None

    def flops(self, input_size: int, output_size: int) -> int:
        return 2 * output_size * len(self.weights)


@dataclass(frozen=True, eq=False)
class Average:
    """The mean over neighbouring axes after the first, as a product with a vector of ones."""

    axes: slice
    keep_dims: bool

    def prepare(self, shape: Sizes) -> tuple[Callable[[Array], Array], Sizes]:
        before, inside, after = shape[: self.axes.start], shape[self.axes], shape[self.axes.stop :]
        outer, count, inner = map(math.prod, (before, inside, after))
        ones, divisor = np.ones(count, np.float32), np.array(count, np.float32)

        def average(x: Array) -> Array:
            if inner == 1:
                sums: Array = x.reshape(outer, count).dot(ones)
            else:
                sums = ones @ x.reshape(outer, count, inner)
            sums /= divisor
            return sums

        return average, (*before, *(1,) * (len(inside) * self.keep_dims), *after)

    def scaled(self, factors: Array) -> None:
        return None

    def flops(self, input_size: int, output_size: int) -> int:
        return input_size
