"""What is known of a TensorList before it is made."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, replace

from pbconv.base import dtypes, shapes
from pbconv.base.shapes import Dim, Shape
from pbconv.kernel.facts import Fact
from pbconv.kernel.inputs import partial_ints


@dataclass(slots=True, eq=False)
class Elements(Fact):
    """The `content` of a list. `shape` follows from the other fields: it is the list stacked.

    An element that was never set reads as zeros, of the shape that the list and the reading op
    declare between them; where that is incomplete, of the shape of the elements that were set.
    """

    length: Dim = None
    declared: Shape = None
    is_exact: bool = False
    """The list declares no more than `declared`."""
    written: tuple[Shape, ...] = (None,)
    """The shape of every element that was set; empty if none was."""
    has_gaps: bool = True

    def __post_init__(self) -> None:
        self.shape = stacked(self.length, self.element(None, False, self.length != 0))

    def element(self, asked: Shape, is_exact: bool, is_read: bool = True) -> Shape:
        """An element's shape, for an op that declares `asked` and may read no element at all."""
        zeros = narrowed(self.declared, asked)
        if not self.written:
            return zeros
        never_zeros = self.is_exact and is_exact and not shapes.is_static(zeros)
        if never_zeros or (is_read and not self.has_gaps):
            return self.written[0]
        return shapes.either(self.written[0], zeros)

    def with_item(self, item: Shape, length: Dim) -> Elements:
        return replace(self, length=length, written=joined(self.written, (item,)))

    def either(self, other: Fact) -> Fact:
        if not isinstance(other, Elements):
            return Fact.either(self, other)
        return Elements(
            self.dtype if self.dtype is other.dtype else None,
            length=self.length if self.length == other.length else None,
            declared=shapes.either(self.declared, other.declared),
            is_exact=self.is_exact and other.is_exact and self.declared == other.declared,
            written=joined(self.written, other.written),
            has_gaps=self.has_gaps or other.has_gaps,
        )

    def key(self) -> Hashable:
        return self.dtype, self.length, self.declared, self.is_exact, self.written, self.has_gaps


def elements_of(handle: Fact) -> Elements:
    return handle.content if isinstance(handle.content, Elements) else Elements()


def list_of(elements: Elements) -> Fact:
    return Fact(dtypes.VARIANT, (), content=elements)


def declared_by(element_shape: Fact) -> tuple[Shape, bool]:
    """What an `element_shape` input declares, and whether that is known to be all of it."""
    if element_shape.shape is None or len(element_shape.shape) != 1:
        return None, element_shape.shape == ()
    dims = partial_ints(element_shape)
    if dims is None:
        return None, False
    return tuple(None if dim is None or dim < 0 else dim for dim in dims), None not in dims


def count_in(scalar: Fact) -> Dim:
    value = scalar.value
    return value.item() if value is not None and value.ndim == 0 and value >= 0 else None


def leading(shape: Shape) -> Dim:
    return shape[0] if shape else None


def trailing(shape: Shape) -> Shape:
    return shape[1:] if shape else None


def stacked(length: Dim, element: Shape) -> Shape:
    return None if element is None else (length, *element)


def narrowed(shape: Shape, other: Shape) -> Shape:
    """As `shapes.merge`, leaving a conflict for the kernel to report."""
    return shapes.merge(shape, other) if shapes.compatible(shape, other) else shape


def joined(a: tuple[Shape, ...], b: tuple[Shape, ...]) -> tuple[Shape, ...]:
    return (shapes.either(a[0], b[0]),) if a and b else a or b
