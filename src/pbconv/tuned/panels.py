"""A dense layer's large weights, held only as the panels that OpenBLAS multiplies fastest."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from pbconv.base import crew, products, workspace
from pbconv.base.dtypes import FLOAT32, Array
from pbconv.graph import Tensor
from pbconv.graph.attrs import read_only
from pbconv.tuned.gemm import MOST_SMALL_WORK
from pbconv.tuned.product import Compute, Load, Product, Sizes
from pbconv.tuned.sharing import shared

_WIDTH = 64
_DEPTHS = range(384, 127, -1)
_LEAST_BAND_ROWS = 64
_MOST_TERMS = 2**18


def depth_for(taken: int, made: int) -> int | None:
    """How many of a panel's rows one product takes, or None if the matrix has no even panels."""
    return None if made % _WIDTH else next((d for d in _DEPTHS if taken % d == 0), None)


class Panels(Tensor):
    """To all but `PanelProduct` it is a constant that is slow to read."""

    def __init__(self, values: Array, taken_axes: int, depth: int) -> None:
        self.dtype, self.shape, self.taken_axes = FLOAT32, values.shape, taken_axes
        slabs = values.reshape(math.prod(values.shape[:taken_axes]) // depth, depth, -1, _WIDTH)
        self.blocks = workspace.aligned_copy(slabs.swapaxes(1, 2))
        """[slabs, panels, depth, width]."""

    def array(self) -> Array:
        return read_only(shared(np.reshape, self.blocks.swapaxes(1, 2), self.shape))

    @property
    def is_at_hand(self) -> bool:
        return False


@dataclass(frozen=True, eq=False)
class PanelProduct(Product):
    """As `Dense`. Each slab of the weights gives a term, and the terms are summed."""

    weights: Panels

    def result_shape(self, shape: Sizes) -> Sizes:
        axes = self.weights.taken_axes
        return (*shape[:-axes], *self.weights.shape[axes:])

    def flops(self, shape: Sizes, made: Sizes) -> int:
        return 2 * math.prod(shape[: -self.weights.taken_axes]) * self.weights.blocks.size

    def load(self, shape: Sizes, axis: int) -> Load | None:
        rows = shape[axis : -self.weights.taken_axes]
        least = math.ceil(_LEAST_BAND_ROWS / max(math.prod(rows[1:]), 1))
        return self._load(shape, passes=1, calls=2)._replace(least=least) if rows else None

    def prepare(self, shape: Sizes) -> Compute:
        blocks, rows = self.weights.blocks, math.prod(shape[: -self.weights.taken_axes])
        slabs, panels, depth, _ = blocks.shape
        # The rows are cut into equal runs, so that each block is read from memory only once.
        runs = math.ceil(rows / (MOST_SMALL_WORK // (depth * _WIDTH)))
        run = math.ceil(rows / runs)
        jobs = max(products.job_count(rows, blocks.size), 1)
        jobs *= math.ceil(slabs * rows * panels * _WIDTH / (jobs * _MOST_TERMS))
        spans = crew.spans(panels, jobs)

        def multiply(x: Array, span: slice, out: Array) -> None:
            terms = workspace.empty((slabs, runs, run, span.stop - span.start, _WIDTH))
            np.matmul(x, blocks[:, span, None], out=terms.transpose(0, 3, 1, 2, 4))
            columns = out[:, span.start * _WIDTH : span.stop * _WIDTH]
            np.add.reduce(terms.reshape(slabs, runs * run, -1)[:, :rows], 0, out=columns)

        def product(x: Array) -> Array:
            padded = workspace.empty((slabs, runs * run, depth))
            padded[:, :rows], padded[:, rows:] = x.reshape(rows, slabs, depth).swapaxes(0, 1), 0
            x, out = (
                padded.reshape(slabs, 1, runs, run, depth),
                workspace.empty((rows, panels * _WIDTH)),
            )
            crew.share([partial(multiply, x, span, out) for span in spans])
            return out

        return product
