"""Small ops that go with TF2's branches and loops."""

from __future__ import annotations

import numpy as np

from pbconv.base import shapes
from pbconv.base.dtypes import Array, DType
from pbconv.base.errors import PbconvError
from pbconv.base.shapes import Shape
from pbconv.kernel.handles import Handle
from pbconv.kernel.registry import op
from pbconv.kernel.rules import scalar


@op("ToBool", shape=scalar)
def truth(value: Array) -> bool:
    """A scalar is true if it is not zero or empty, and any other tensor if it has elements."""
    return bool(value.size if value.ndim else value.item())


def _stand_in_shape(*, shape: Shape) -> Shape:
    return None if shape is None else tuple(dim or 0 for dim in shape)


@op("FakeParam", shape=_stand_in_shape)
def stand_in(*, dtype: DType, shape: Shape) -> Array:
    """What a branch returns for a value that only the other branch has."""
    sizes = [dim or 0 for dim in shape or ()]
    return np.full(sizes, b"" if dtype.kind == "string" else 0, dtype.numpy)


class OptionalValue(Handle):
    """A branch that was traced for training returns its intermediate values in these."""

    def __init__(self, values: list[Array] | None) -> None:
        self.values = values


@op("OptionalNone", "OptionalFromValue", shape=scalar)
def optional(values: list[Array] | None = None) -> OptionalValue:
    return OptionalValue(values)


@op("OptionalHasValue", shape=scalar)
def has_value(given: OptionalValue) -> bool:
    return given.values is not None


def _declared_shapes(*, output_types: tuple[DType], output_shapes: tuple[Shape]) -> list[Shape]:
    shapes.same_dim(len(output_types), len(output_shapes), "the numbers of types and of shapes")
    return list(output_shapes)


@op("OptionalGetValue", shape=_declared_shapes)
def get_value(
    given: OptionalValue, *, output_types: tuple[DType], output_shapes: tuple[Shape]
) -> list[Array]:
    if given.values is None:
        raise PbconvError("the optional has no value")
    found = [value.dtype for value in given.values]
    if found != [dtype.numpy for dtype in output_types]:
        raise PbconvError(f"the optional holds {[*map(str, found)]}, not {list(output_types)}")
    for value, shape in zip(given.values, output_shapes):
        shapes.merge(value.shape, shape, "the value's shape and attr output_shapes")
    return given.values
