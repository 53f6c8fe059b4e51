"""What is known of a tensor before it is computed."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from pbconv.base import shapes
from pbconv.base.dtypes import Array, DType
from pbconv.base.shapes import Dim, Shape
from pbconv.graph import Tensor


@dataclass(slots=True, eq=False)
class Fact:
    """Never changed once made. A fact must hold in every run: when in doubt, say less."""

    dtype: DType | None = None
    shape: Shape = None
    constant: Tensor | None = None
    items: tuple[Dim, ...] | None = None
    """The flat values of a small integer tensor, where only some are known."""
    content: Fact | None = None
    """For a handle: the variable's value, or the list's elements stacked."""
    is_ref: bool = False
    """A TF1 reference: at run time a boxed `Handle`, whose value has this dtype and shape."""

    @classmethod
    def of(cls, value: Array, dtype: DType | None = None) -> Fact:
        tensor = Tensor(value, dtype)
        return cls(tensor.dtype, tensor.shape, tensor)

    @classmethod
    def of_items(cls, items: Sequence[Dim], shape: tuple[int, ...], dtype: DType) -> Fact:
        """An integer tensor from its flat values, None where unknown."""
        most = 2 ** (8 * dtype.itemsize - 1)
        known = tuple(None if item is None or abs(item) >= most else item for item in items)
        if None in known:
            return cls(dtype, shape, items=known)
        return cls.of(np.array(known, dtype.numpy).reshape(shape), dtype)

    @property
    def value(self) -> Array | None:
        """The value, if it is known and cheap to get."""
        return self.constant.array() if self.constant and self.constant.is_at_hand else None

    def without_value(self) -> Fact:
        return Fact(self.dtype, self.shape, content=self.content, is_ref=self.is_ref)

    def either(self, other: Fact) -> Fact:
        """What is known of a tensor that is this one or the other."""
        if other is self:
            return self
        return Fact(
            self.dtype or other.dtype,
            shapes.either(self.shape, other.shape),
            self.constant if self.constant is other.constant else None,
            content=self.content.either(other.content) if self.content and other.content else None,
            is_ref=self.is_ref and other.is_ref,
        )

    def key(self) -> Hashable:
        """Equal for facts that say the same."""
        content = self.content and self.content.key()
        return self.dtype, self.shape, self.constant, self.items, content, self.is_ref
