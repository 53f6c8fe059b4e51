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
# Several stages take a large tensor in pieces of this size, so that it is in the cache for them.
_PIECE_VALUES = 2**15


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
        pieces = _pieces(rows) if steps and length < size else []
        allocate = workspace.empty

        def apply(x: Array, others: Sequence[Array], out: Array) -> None:
            for function, constant, index in steps:
                if constant is not None:
                    function(x, constant, out=out)
                elif index is None:
                    function(x, out=out)
                elif (other := others[index]).size == x.size:
                    function(x, other if other.shape == x.shape else other.reshape(rows), out=out)
                else:
                    function(x.reshape(shape), _lengthened(other, shape), out=out.reshape(shape))
                x = out

        def run(x: Array, others: Sequence[Array]) -> Array:
            if product:
                x = product(x)
            if x.shape != rows:
                x = x.reshape(rows)
            out = x if product else allocate(rows)
            if pieces and all(other.size == size for other in others):
                others = [other.reshape(rows) for other in others]
                for piece in pieces:
                    apply(x[piece], [other[piece] for other in others], out[piece])
            else:
                apply(x, others, out)
            return out.reshape(shape) if is_reshaped else out

        return run


def _pieces(rows: Sizes) -> list[slice]:
    """None at all for a tensor that fits the cache."""
    count, length = rows
    if count * length <= 2 * _PIECE_VALUES:
        return []
    step = max(_PIECE_VALUES // length, 1)
    return [slice(start, start + step) for start in range(0, count, step)]


def _lengthened(operand: Array, shape: Sizes) -> Array:
    """Repeat a vector of channels along an image's row, so that NumPy's inner loop is that row."""
    if len(shape) == 4 and operand.shape[1:] == (1, 1, shape[3]) and shape[3] < _SHORT_ROW:
        return operand.repeat(shape[2], 2)
    return operand
