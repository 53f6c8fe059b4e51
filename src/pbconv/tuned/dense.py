"""Products that are one call of BLAS."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pbconv import workspace
from pbconv.dtypes import Array
from pbconv.tuned.layer import Sizes

_SMALL = 2**14


def multiplier(rows: int, weights: Array) -> Callable[[Array], Array]:
    """Multiply anything of `rows` times as many values as `weights` has rows."""
    given, made = (rows, len(weights)), (rows, weights.shape[1])
    if math.prod(made) < _SMALL:
        return lambda x: (x if x.shape == given else x.reshape(given)).dot(weights)
    return lambda x: np.matmul(x.reshape(given), weights, out=workspace.empty(made))


@dataclass(frozen=True, eq=False)
class Dense:
    """The last axis times a matrix."""

    weights: Array

    def prepare(self, shape: Sizes) -> tuple[Callable[[Array], Array], Sizes]:
        return multiplier(math.prod(shape[:-1]), self.weights), (*shape[:-1], self.weights.shape[1])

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
