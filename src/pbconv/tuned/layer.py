"""A layer: one product with constant weights, then elementwise stages on its result, in place."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from pbconv.base import workspace
from pbconv.base.dtypes import Array
from pbconv.tuned import stages, weights
from pbconv.tuned.stages import Role, Stage

Sizes = tuple[int, ...]
Prepared = tuple[Callable[[Array], Array], Sizes]
_MOST_SHAPES = 8
_SHORT_ROW = 512


class Product:
    """The first step of a layer: the only one in which a value depends on others than itself."""

    mixes_items = False
    """Whether values meet that differ in their first index."""

    def prepare(self, shape: Sizes) -> Prepared:
        """How to compute it for inputs of this shape, and the result's shape.

        The result is a new C-contiguous array, of that shape or of any other of the same size.
        """
        raise NotImplementedError

    def scaled(self, factors: Array) -> Product | None:
        """The product times one factor, or one for each channel, if that is as cheap and exact."""
        return None

    def flops(self, input_size: int, output_size: int) -> int:
        return input_size


@dataclass(frozen=True, eq=False)
class WeightedProduct(Product):
    weights: Array
    """The last axis lists the channels that it makes."""

    def scaled(self, factors: Array) -> Product | None:
        found = weights.scaled(self.weights, factors)
        return None if found is None else replace(self, weights=found)

    def flops(self, input_size: int, output_size: int) -> int:
        return 2 * output_size * math.prod(self.weights.shape[:-1])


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

    def flops(self, input_shapes: Sequence[Sizes], output_shapes: Sequence[Sizes]) -> int:
        size = math.prod(output_shapes[0])
        work = self.product.flops(math.prod(input_shapes[0]), size) if self.product else 0
        return work + size * len(self.stages)

    def keeps_apart(self, item_size: int) -> bool:
        """Whether each run of that many values of the result could be made on its own."""
        mixes = self.product is not None and self.product.mixes_items
        return not mixes and item_size % stages.period(self.stages) == 0

    def then(self, after: Layer) -> Layer:
        """This layer, followed by one that has no product."""
        item_shape = self.item_shape if after.item_shape is None else after.item_shape
        layer = replace(self, label=f"{self.label}+{after.label}", item_shape=item_shape)
        for stage in after.stages:
            layer = layer.with_stage(stage)
        return layer

    def with_stage(self, stage: Stage) -> Layer:
        if self.stages and (first := self.stages[-1].bounds) and stage.bounds:
            merged = stages.merged_clamps(first, stage.bounds)
            return replace(self, stages=(*self.stages[:-1], merged))
        return self._absorbing(stage) or replace(self, stages=(*self.stages, stage))

    def _absorbing(self, stage: Stage) -> Layer | None:
        """A product and its bias take a scale into both of them, and a shift into the bias."""
        values = stage.constant
        if self.product is None or values is None or len(self.stages) > 1:
            return None
        bias = self.stages[0].constant if self.stages else None
        if self.stages and not self.stages[0].is_movable_shift:
            return None
        if bias is not None and min(len(bias), len(values)) > 1 and len(bias) != len(values):
            return None
        if bias is not None and stage.is_movable_shift:
            return replace(self, stages=(stages.shift(bias + values),))
        if stage.role is not Role.SCALE or not (product := self.product.scaled(values)):
            return None
        if bias is None:
            return replace(self, product=product)
        bias = weights.product_in_range(bias, values)
        if bias is None:
            return None
        return replace(self, product=product, stages=(stages.shift(bias),))

    def _prepare(self, shape: Sizes) -> Callable[[Array, Sequence[Array]], Array]:
        product, shape = self.product.prepare(shape) if self.product else (None, shape)
        size = math.prod(shape)
        if self.item_shape is not None:
            shape = (size // math.prod(self.item_shape), *self.item_shape)
        if not size:
            return lambda *_: np.empty(shape, np.float32)
        length = stages.row_length(size, stages.period(self.stages))
        # Even a reshape counts on a small tensor, so one that is a single row keeps its shape.
        row = shape if length == size else (length,)
        rows = shape if length == size else (size // length, length)
        is_reshaped = rows != shape
        inputs = itertools.count()
        steps = [
            (stage.function, stages.row_of(stage, row), next(inputs) if stage.takes_input else None)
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
