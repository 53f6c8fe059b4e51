"""What the analysis knows of one tensor."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from pbconv.graph import Node
from pbconv.infer.symbolic.expressions import Size, by_batch
from pbconv.kernel.facts import Fact

Sizes = tuple[Size, ...]
PartialSizes = tuple["Size | None", ...]


class Batched(NamedTuple):
    """Each item has a part of the tensor that depends on no other item, nor on the batch's size.

    The axis splits into [outer, batch, the rest], and no other axis's size depends on the batch.
    Or the items have any number of rows each, and `outer` is the symbol for the axis's size.
    """

    axis: int
    outer: Size = 1


class Pointers(NamedTuple):
    """Indices whose first column names rows of the same item. Any others are as in `Batched`."""

    rows: Size
    target: Size
    """The sizes of its own first axis, and of the one that it indexes."""
    is_full: bool = False
    """They are sorted, and leave no row of the target out."""
    form: Literal["indices", "lengths", "ends", "splits"] = "indices"
    """A ragged tensor's row splits say the same as indices of the items, and are made in steps."""


class Obstacle(NamedTuple):
    """The node at which the items can no longer be told apart."""

    node: str
    op: str
    reason: str
    mixes: bool = False
    """The op is known to work across the batch. Otherwise it is only not known not to."""

    @classmethod
    def at(cls, node: Node, reason: str, mixes: bool = False) -> Obstacle:
        return cls(node.name, node.op, reason, mixes)

    def __str__(self) -> str:
        return f"{self.node} ({self.op}) {self.reason}" if self.node else self.reason


NOT_KNOWN = "is not known to keep the items apart"
HOLDS_BATCH_SIZE = Obstacle("", "", "uses the batch size as a number", True)
"""For a shape tensor. It is harmless as the size of a result; any other reader takes the blame."""


class Listed(NamedTuple):
    """The elements of a TensorList or a TensorArray. None is a size that is unknown or varies."""

    length: Size | None
    declared: PartialSizes | None
    """With -1 for a size that is left to the elements. None leaves their rank to them too."""
    written: tuple[PartialSizes | None, ...] = ()
    """The shape of all elements that were set; empty if none was."""


@dataclass(slots=True, eq=False)
class Traced:
    """Never changed once made. Like a Fact, it must hold in every run."""

    fact: Fact
    shape: Sizes | None
    batch: Batched | Obstacle | None = None
    """None if the tensor is the same for every batch. For a list, this is about its elements."""
    values: Sizes | None = None
    """The flat elements of a small tensor, such as a shape."""
    listed: Listed | None = None
    pointers: Pointers | None = None
    array: Hashable = None
    """For a TensorArray's handle: where it was made."""

    @property
    def is_shared(self) -> bool:
        """The same for every batch. Even an empty list is not, if its elements' shape differs."""
        declared = self.listed and self.listed.declared
        return self.batch is None and not any(n is None or by_batch(n) for n in declared or ())

    def key(self) -> Hashable:
        """Equal for a loop's variable that has come to rest."""
        fact = self.fact
        plain = fact.shape, fact.constant is None, fact.content and fact.content.key()
        return plain, self.shape, self.batch, self.values, self.listed, self.pointers, self.array
