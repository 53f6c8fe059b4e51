"""A loop's product with each step's input, made for all steps at once."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

import numpy as np

from pbconv.base import dtypes
from pbconv.base.dtypes import Array
from pbconv.graph.attrs import read_only
from pbconv.kernel.handles import unbox
from pbconv.ops.state.list_values import TensorList
from pbconv.ops.state.tensor_lists import get_item
from pbconv.tuned.layer import Layer
from pbconv.tuned.product import Sizes

_MOST_HOISTED_VALUES = 2**22


@dataclass(frozen=True, eq=False)
class ListLayer:
    """A layer on one element of a list, computed for all elements when first asked for one.

    It assumes that a list never changes: an op that sets an element gives another list.
    """

    layer: Layer
    width: int
    _results: WeakKeyDictionary[TensorList, Array | None] = field(default_factory=WeakKeyDictionary)

    @property
    def label(self) -> str:
        return f"TensorListGetItem+{self.layer.label}"

    def __call__(self, handle: Array, index: Array, element_shape: Array) -> Array:
        source, position = unbox(handle, TensorList), index.item()
        try:
            results = self._results[source]
        except KeyError:
            results = self._results[source] = self._for_all(source)
        if results is not None and 0 <= position < len(results):
            return results[position]  # type: ignore[no-any-return]
        return self.layer(get_item(handle, index, element_shape, element_dtype=dtypes.FLOAT32))

    def _for_all(self, source: TensorList) -> Array | None:
        whole = source.whole
        if whole is None or whole.dtype != np.float32 or whole.ndim < 3:
            return None
        fits = whole.size // whole.shape[-1] * self.width <= _MOST_HOISTED_VALUES
        return read_only(self.layer(whole)) if fits else None

    def keeps_apart(self, item_size: int) -> bool:
        return False

    def flops(self, input_shapes: Sequence[Sizes], output_shapes: Sequence[Sizes]) -> int:
        return self.layer.flops(output_shapes, output_shapes)
