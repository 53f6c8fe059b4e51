"""Softmax and ArgMax over the last axis, as products, so that they are made in bands."""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from pbconv.base import dtypes, workspace
from pbconv.base.dtypes import Array
from pbconv.ops.math.reductions import arg_max
from pbconv.ops.nn.activations import softmax
from pbconv.tuned.gemm import is_finite
from pbconv.tuned.moments import sums
from pbconv.tuned.product import Compute, Load, Product, Sizes

_LEAST_SUM = 2.0**-24
# Along fewer classes than these, NumPy spends its time on starting each row.
_FEW_TO_DIVIDE = 16
_FEW_TO_SEARCH = 40


class OverClasses(Product):
    is_over_classes = True

    def load(self, shape: Sizes, axis: int) -> Load | None:
        return self._load(shape, passes=3, calls=6)


class Softmax(OverClasses):
    """The largest logit is not subtracted, which is most of the work.

    That assumes that each row's sum is finite, and so large that no result above 1e-30 has lost
    digits. Each run checks it.
    """

    def prepare(self, shape: Sizes) -> Compute:
        rows, classes = math.prod(shape[:-1]), shape[-1]

        def compute(x: Array) -> Array:
            powers: Array = np.exp(x.reshape(rows, classes), workspace.empty((rows, classes)))
            totals = sums(powers[..., None])
            if not (totals.min() >= _LEAST_SUM and totals.max() < np.inf):
                return np.ascontiguousarray(softmax(x))
            powers /= totals.repeat(classes, 1) if classes < _FEW_TO_DIVIDE else totals
            return powers

        return compute

    def flops(self, shape: Sizes, made: Sizes) -> int:
        return 5 * math.prod(shape)


class ArgMax(OverClasses):
    """It keeps the last axis, and gives floats, as every layer does."""

    def result_shape(self, shape: Sizes) -> Sizes:
        return (*shape[:-1], 1)

    def prepare(self, shape: Sizes) -> Compute:
        search = _first_largest if shape[-1] < _FEW_TO_SEARCH else partial(np.argmax, axis=-1)

        def compute(x: Array) -> Array:
            found = search(x) if is_finite(x) else arg_max(x, -1, output_type=dtypes.INT64)
            return np.ascontiguousarray(found, np.float32)

        return compute


def _first_largest(x: Array) -> Array:
    classes = x.shape[-1]
    by_class = workspace.empty((classes, x.size // classes))
    by_class[...] = x.reshape(-1, classes).T
    ranks = (by_class == by_class.max(0)).view(np.uint8)
    ranks *= np.arange(classes, 0, -1, dtype=np.uint8)[:, None]
    found: Array = classes - ranks.max(0)
    return found
