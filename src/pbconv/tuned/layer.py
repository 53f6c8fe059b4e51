"""A layer: one product with constant weights, then elementwise stages on its result, in place."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

from pbconv.base import workspace
from pbconv.base.dtypes import Array
from pbconv.tuned.stages import Stage, row_length, row_of

Sizes = tuple[int, ...]
_MOST_SHAPES = 8
_SHORT_ROW = 512


class Product(Protocol):
    def prepare(self, shape: Sizes) -> tuple[Callable[[Array], Array], Sizes]:
        """How to compute it for inputs of this shape, and the result's shape.

        The result is a new C-contiguous array, of that shape or of any other of the same size.
        """

    def scaled(self, factors: Array) -> Product | None:
        """The product times one factor, or one for each channel, if that is as cheap."""

    def flops(self, input_size: int, output_size: int) -> int: ...


@dataclass(frozen=True, eq=False)
class Layer:
    """A fused node's kernel. It takes its main input, and one more for each stage that asks."""

    label: str
    product: Product | None = None
    stages: tuple[Stage, ...] = ()
    item_shape: Sizes | None = None
    """What the result is reshaped to, after its first dimension."""
    _runs: dict[Sizes, Callable[..., Array]] = field(default_factory=dict, init=False)

    def __call__(self, x: Array, *others: Array) -> Array:
        run = self._runs.get(x.shape)
        if run is None:
            if len(self._runs) >= _MOST_SHAPES:
                self._runs.clear()
            run = self._runs[x.shape] = self._prepare(x.shape)
        return run(x, others)

    def then(self, after: Layer) -> Layer:
        """This layer, followed by one that has no product."""
        item_shape = self.item_shape if after.item_shape is None else after.item_shape
        layer = replace(self, label=f"{self.label}+{after.label}", item_shape=item_shape)
        for stage in after.stages:
            layer = layer.with_stage(stage)
        return layer

    def flops(self, input_shapes: Sequence[Sizes], output_shapes: Sequence[Sizes]) -> int:
        size = math.prod(output_shapes[0])
        work = self.product.flops(math.prod(input_shapes[0]), size) if self.product else 0
        return work + size * len(self.stages)

    def with_stage(self, stage: Stage) -> Layer:
        factors = stage.constant
        if self.product and stage.function is np.multiply and factors is not None:
            shifts = [
                s.constant for s in self.stages if s.function is np.add and s.constant is not None
            ]
            fits = all(len(factors) in (1, len(shift)) for shift in shifts)
            if fits and len(shifts) == len(self.stages) and np.isfinite(factors).all():  # noqa: SIM102
                if product := self.product.scaled(factors):
                    stages = tuple(Stage(np.add, shift * factors) for shift in shifts)
                    return replace(self, product=product, stages=stages)
        return replace(self, stages=(*self.stages, stage))

    def _prepare(self, shape: Sizes) -> Callable[[Array, Sequence[Array]], Array]:
        product, shape = self.product.prepare(shape) if self.product else (None, shape)
        size = math.prod(shape)
        if self.item_shape is not None:
            shape = (size // math.prod(self.item_shape), *self.item_shape)
        if not size:
            return lambda *_: np.empty(shape, np.float32)
        length = row_length(size, self.stages)
        # Even a reshape counts on a small tensor, so one that is a single row keeps its shape.
        row = shape if length == size else (length,)
        rows = shape if length == size else (size // length, length)
        is_reshaped = rows != shape
        inputs = itertools.count()
        steps = [
            (stage.function, row_of(stage, row), next(inputs) if stage.takes_input else None)
            for stage in self.stages
        ]
        allocate = workspace.empty

        def run(x: Array, others: Sequence[Array]) -> Array:
            if product:
                x = product(x)
            if x.shape != rows:
                x = x.reshape(rows)
            out = x if product else allocate(rows)
            for function, constant, index in steps:
                if constant is not None:
                    function(x, constant, out=out)
                elif index is None:
                    function(x, out=out)
                elif (other := others[index]).size == size:
                    function(x, other if other.shape == rows else other.reshape(rows), out=out)
                else:
                    function(x.reshape(shape), _lengthened(other, shape), out=out.reshape(shape))
                x = out
            return out.reshape(shape) if is_reshaped else out

        return run


def _lengthened(operand: Array, shape: Sizes) -> Array:
    """Repeat a vector of channels along an image's row, so that NumPy's inner loop is that row."""
    if len(shape) == 4 and operand.shape[1:] == (1, 1, shape[3]) and shape[3] < _SHORT_ROW:
        return operand.repeat(shape[2], 2)
    return operand
