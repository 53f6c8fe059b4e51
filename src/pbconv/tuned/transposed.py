"""A transposed convolution, as an ordinary one that makes a block of pixels for each that it takes.

With a stride of s, every s-th tap of the filter reaches the same place in a block.
"""

from __future__ import annotations

import math
from collections.abc import Hashable
from dataclasses import dataclass, field, replace

import numpy as np

from pbconv.base import workspace
from pbconv.base.dtypes import Array
from pbconv.ops.nn.convolution_gradients import transposed_conv
from pbconv.schema.window import Window
from pbconv.tuned import gemm, winograd
from pbconv.tuned.convolution import Convolution
from pbconv.tuned.product import Compute, Load, Product, Sizes, WeightedProduct
from pbconv.tuned.sharing import shared

_LEAST_BAND_BLOCKS = 128


@dataclass(frozen=True, eq=False)
class TransposedConvolution(WeightedProduct):
    """Its weights are [height, width, taken, made]. The window has no dilation."""

    window: Window
    sizes: Sizes
    """The result's height and width."""
    _inner: dict[Hashable, Convolution] = field(default_factory=dict, init=False)
    """By their padding. They hold the prepared filters."""

    def result_shape(self, shape: Sizes) -> Sizes:
        return (shape[0], *self.sizes, self.weights.shape[3])

    def load(self, shape: Sizes, axis: int) -> Load | None:
        if axis > 1:
            return None
        down, across = self.window.strides
        least = self._least(shape, axis, _LEAST_BAND_BLOCKS * down * across)
        return self._load(shape, passes=2, calls=10)._replace(least=least, step=down if axis else 1)

    def band(self, shape: Sizes, axis: int, span: slice) -> tuple[slice, Product]:
        if axis == 0:
            return span, self
        (top, _), sides = self.window.pads(self.sizes, self.weights.shape[:2])
        high, down = len(self.weights), self.window.strides[0]
        # These count the rows that all the windows cover together, before any are cropped.
        start, stop = span.start + top, span.stop + top
        last = min((stop - 1) // down, shape[1] - 1)
        first = max(min((start - high) // down + 1, start // down, last), 0)
        pads = (start - first * down, max(last * down + high - stop, 0))
        window = replace(self.window, explicit_pads=(pads, sides))
        return slice(first, last + 1), replace(
            self, window=window, sizes=(stop - start, self.sizes[1])
        )

    def prepare(self, shape: Sizes) -> Compute:
        filters, window, (height, width) = self.weights, self.window, self.sizes
        kernel, made, (down, across) = filters.shape[:2], filters.shape[3], window.strides
        result_shape = self.result_shape(shape)
        by_block = shared(_filters_by_block, filters, window.strides)
        cropped = [before for before, _ in window.pads(self.sizes, kernel)]
        axes = zip(shape[1:3], self.sizes, by_block.shape, window.strides, cropped)
        pads = tuple(
            (taps - 1, max(-(-(size + crop) // stride) - given, 0))
            for given, size, taps, stride, crop in axes
        )
        has_gaps = by_block.size != filters.size
        is_plain = has_gaps or not winograd.suits(filters)
        inner = Convolution(by_block, window=Window((1, 1), (1, 1), pads), is_plain=is_plain)
        inner = self._inner.setdefault(pads, inner)
        convolve, (batch, rows, columns, _) = inner.prepare(shape), inner.result_shape(shape)
        wanted = np.s_[:, cropped[0] : cropped[0] + height, cropped[1] : cropped[1] + width]

        def product(x: Array) -> Array:
            blocks = convolve(x)
            if has_gaps and not gemm.is_finite(blocks):  # Zero times an infinity.
                swapped = filters.swapaxes(2, 3)
                return transposed_conv(result_shape, swapped, x, window=window).copy()
            image = workspace.empty((batch, rows, down, columns, across * made))
            image[...] = blocks.reshape(batch, rows, columns, down, -1).swapaxes(2, 3)
            image = image.reshape(batch, rows * down, columns * across, made)
            return np.ascontiguousarray(image[wanted])

        return product

    def flops(self, shape: Sizes, made: Sizes) -> int:
        return 2 * math.prod(shape) * self.weights.size // int(self.weights.shape[2])


def _filters_by_block(filters: Array, strides: Sizes) -> Array:
    """[height, width, taken, the values of a block]."""
    (high, long, taken, made), (down, across) = filters.shape, strides
    rows, columns = math.ceil(high / down), math.ceil(long / across)
    whole = np.zeros((rows * down, columns * across, taken, made), np.float32)
    whole[:high, :long] = filters
    flipped = whole.reshape(rows, down, columns, across, taken, made)[::-1, :, ::-1]
    return flipped.transpose(0, 2, 4, 1, 3, 5).reshape(rows, columns, taken, -1)
