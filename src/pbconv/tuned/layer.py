"""A layer: one product with constant weights, then elementwise stages on its result, in place."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from pbconv.base import workspace
from pbconv.base.dtypes import Array
from pbconv.tuned import bands, stages, weights
from pbconv.tuned.bands import Band, Run
from pbconv.tuned.product import PASS_COST, Load, Product, Sizes
from pbconv.tuned.stages import Role, Stage

_MOST_SHAPES = 32
_SHORT_ROW = 512


@dataclass(frozen=True, eq=False)
class Layer:
    """A fused node's kernel. It takes its main input, and one more for each stage that asks."""

    label: str
    product: Product | None = None
    stages: tuple[Stage, ...] = ()
    item_shape: Sizes | None = None
    """What the result is reshaped to, after its first dimension."""
    _runs: dict[Sizes, Run] = field(default_factory=dict, init=False)
    _bands: dict[Product | None, Layer] = field(default_factory=dict, init=False)

    def __call__(self, x: Array, *others: Array) -> Array:
        return (self._runs.get(x.shape) or self._new_run(x.shape, others))(x, others, None)

    def product_shape(self, shape: Sizes) -> Sizes:
        return self.product.result_shape(shape) if self.product else shape

    def flops(self, input_shapes: Sequence[Sizes], output_shapes: Sequence[Sizes]) -> int:
        work = self.product.flops(input_shapes[0], output_shapes[0]) if self.product else 0
        return work + math.prod(output_shapes[0]) * len(self.stages)

    def load(self, shape: Sizes, axis: int) -> Load | None:
        """As a product's. Each band must begin where the stages' constants do."""
        made = self.product_shape(shape)
        size = math.prod(made)
        if axis >= len(made) - 1 or math.prod(made[axis + 1 :]) % stages.period(self.stages):
            return None
        load = self.product.load(shape, axis) if self.product else Load(0, 2 * size, 0)
        passes = len(self.stages)
        return load and load._replace(
            work=load.work + size * passes * PASS_COST, calls=load.calls + max(passes, 1)
        )

    def band(self, shape: Sizes, axis: int, span: slice) -> tuple[slice, Layer]:
        """As a product's. The band's layer does not reshape."""
        taken, product = self.product.band(shape, axis, span) if self.product else (span, None)
        if product not in self._bands:
            self._bands[product] = replace(self, product=product, item_shape=None)
        return taken, self._bands[product]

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
        found = self._absorbing(stage) or self._lowering_last(stage)
        return found or replace(self, stages=(*self.stages, stage))

    def _lowering_last(self, stage: Stage) -> Layer | None:
        last = self.stages[-1] if self.stages else None
        if last is None or last.role is not Role.LOWERING or last.constant is None:
            return None
        if (moved := stages.ahead_of_lowering(stage, last.constant)) is None:
            return None
        layer = replace(self, stages=self.stages[:-1]).with_stage(moved)
        return replace(layer, stages=(*layer.stages, last))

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

    def _new_run(self, shape: Sizes, others: Sequence[Array], may_cut: bool = True) -> Run:
        made = wanted = self.product_shape(shape)
        size = math.prod(made)
        if self.item_shape is not None:
            wanted = (size // math.prod(self.item_shape), *self.item_shape)
        if not size:
            return lambda *_: np.empty(wanted, np.float32)
        # An operand that is broadcast needs the shape after the reshape, where bands are not known.
        may_cut &= wanted == made or all(other.size == size for other in others)
        run = self._in_bands(shape, made, wanted) if may_cut else None
        if len(self._runs) >= _MOST_SHAPES:
            self._runs.clear()
        run = self._runs[shape] = run or self._at_once(shape, wanted)
        return run

    def _in_bands(self, shape: Sizes, made: Sizes, wanted: Sizes) -> Run | None:
        axis = bands.axis_of(made)
        load = self.load(shape, axis)
        if load is None or len(spans := bands.spans(made[axis], load)) < 2:
            return None
        found = []
        for span in spans:
            taken, layer = self.band(shape, axis, span)
            # One image of a batch may be cut again, into rows.
            found.append(Band(taken, span, partial(layer._as_band, span.stop == span.start + 1)))
        return bands.joined(found, axis, made, wanted)

    def _as_band(
        self, may_cut: bool, x: Array, others: Sequence[Array], out: Array | None
    ) -> Array:
        return (self._runs.get(x.shape) or self._new_run(x.shape, others, may_cut))(x, others, out)

    def _at_once(self, given: Sizes, shape: Sizes) -> Run:
        product, size = self.product.prepare(given) if self.product else None, math.prod(shape)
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

        def run(x: Array, others: Sequence[Array], out: Array | None) -> Array:
            if product:
                x = product(x)
            if x.shape != rows:
                x = x.reshape(rows)
            if out is None:
                out = x if product else allocate(rows)
            else:
                out = out.reshape(rows)
                if not steps:
                    out[...] = x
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
