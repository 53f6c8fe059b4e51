"""A node as its axis rule sees it, and what follows from the rule's answer.

A rule takes the Site and then an Operand for each flat input. For each axis of the output it gives
    an Axis          which carries those input axes: position i depends only on their position i
    a size, or None for an axis along which the op mixes or generates its values
An input axis that no output axis carries is mixed. A rule returns one list of axes, or a tuple of
such lists for the first few outputs. It may also give a finished Traced for an output.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

from pbconv.base import shapes
from pbconv.graph import Node
from pbconv.infer.symbolic.equations import Equations
from pbconv.infer.symbolic.expressions import (
    Size,
    atom_of,
    by_batch,
    exact_quotient,
    from_inputs,
    highest,
    lowest,
    maximum,
    weight,
)
from pbconv.infer.symbolic.tensors import (
    HOLDS_BATCH_SIZE,
    NOT_KNOWN,
    Batched,
    Listed,
    Obstacle,
    Sizes,
    Traced,
)
from pbconv.kernel.facts import Fact
from pbconv.schema import opdefs

AxisRule = Callable[..., Any]
Decorated = TypeVar("Decorated", bound=AxisRule)

MOST_VALUES = 32
_HEAVIEST = 48
_LARGEST = 2**63
_FIXES = "fixes the batch size"

RULES: dict[str, AxisRule] = {}


def axes_of(ops: str, table: dict[str, AxisRule] = RULES) -> Callable[[Decorated], Decorated]:
    """Register the axis rule of the ops with these names."""

    def register(rule: Decorated) -> Decorated:
        for op in ops.split():
            assert opdefs.find(op) and op not in table, op
            table[op] = rule
        return rule

    return register


class NotKnown(Exception):
    """The rule needs a rank or a value that is not known, or does not cover these attrs."""


def expect(condition: object) -> None:
    if not condition:
        raise NotKnown


class Axis(NamedTuple):
    size: Size
    sources: frozenset[tuple[int, int]] = frozenset()
    """Each as an input's position and its axis. Without any, the output is constant along it."""
    outer: Size | None = None
    """As in `Batched`, where it carries the batch."""


Axes = Sequence["Axis | Size | None"]
"""A list: a tuple is taken for several outputs."""


@dataclass
class Operand:
    position: int
    traced: Traced
    gives_sizes: bool = False

    @property
    def shape(self) -> Sizes:
        if self.traced.shape is None:
            raise NotKnown
        return self.traced.shape

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def axes(self) -> list[Axis]:
        batch = self.traced.batch
        axis, outer = batch[:2] if isinstance(batch, Batched) else (None, None)
        return [
            Axis(size, frozenset({(self.position, i)}), outer if i == axis else None)
            for i, size in enumerate(self.shape)
        ]

    @property
    def values(self) -> Sizes:
        if self.traced.values is None:
            raise NotKnown
        return self.traced.values

    @property
    def sizes(self) -> Sizes:
        """The values, for a rule whose output depends on them only through its own shape."""
        self.gives_sizes = True
        return self.values

    @property
    def ints(self) -> list[int]:
        found = [value for value in self.values if isinstance(value, int)]
        if len(found) < len(self.values):
            raise NotKnown
        return found


@dataclass(frozen=True)
class Scope:
    """The circumstances in which a node runs."""

    equations: Equations
    path: Hashable = ()
    """The calls that lead here."""
    is_certain: bool = True
    """It runs exactly once in every run, so what it needs of its inputs' sizes holds."""
    is_usual: bool = False
    """What it needs of the model's inputs, or would do best with, is taken for granted."""
    in_loop: bool = False
    guard: Obstacle | None = None
    """Set if the batch decides whether it runs."""
    arrays: dict[Hashable, Traced] = field(default_factory=dict)
    """By TensorArray, all that has been written to it so far."""


class Site:
    def __init__(
        self, scope: Scope, node: Node, inputs: Sequence[Traced], facts: Sequence[Fact]
    ) -> None:
        """`facts` are what plain inference knows of the outputs."""
        self.scope = scope
        self.node = node
        self.attrs = node.attrs
        self.facts = facts
        self.operands = [Operand(*pair) for pair in enumerate(inputs)]
        self.resolve = scope.equations.resolve

    def equal(self, a: Size, b: Size) -> Size:
        """A size that the op needs to equal both."""
        if a != b and self._may_rely_on(a - b):
            self.scope.equations.equate(a, b)
        return min(map(self.resolve, (a, b)), key=lambda x: (not from_inputs(x), weight(x)))

    def require(self, size: Size) -> None:
        """The op fails if this is negative."""
        if self._may_rely_on(size):
            self.scope.equations.require(size)

    def clamped(self, size: Size, usual_least: int = 1) -> Size:
        """max(size, 0), for a size that is at least `usual_least` unless the result is empty."""
        size = self.resolve(size)
        if self.scope.is_usual and from_inputs(size) and highest(size) >= usual_least:
            self.scope.equations.require(size - usual_least)
            return self.resolve(size)
        return maximum(size, 0)

    def same(self, *axes: Axis) -> Axis:
        """One axis for several that must have the same size."""
        size = axes[0].size
        for axis in axes[1:]:
            size = self.equal(size, axis.size)
        return _joined(axes, size)

    def broadcast(self, *operands: Sequence[Axis]) -> list[Axis]:
        result = []
        for place in range(-max(map(len, operands)), 0):
            column = [axes[place] for axes in operands if len(axes) >= -place]
            if len(column := [axis for axis in column if axis.size != 1]) < 2:
                result.append(column[0] if column else Axis(1))
                continue
            size = column[0].size
            for axis in column[1:]:
                size = self._stretched(size, axis.size, place)
            result.append(_joined(column, size))
        return result

    def _stretched(self, a: Size, b: Size, place: int) -> Size:
        if a != b and self.scope.is_usual and from_inputs(a - b):
            self.scope.equations.equate(a, b)
        a, b = self.resolve(a), self.resolve(b)
        if a == b or b == 1:
            return a
        least, larger = sorted((a, b), key=lowest)
        if lowest(larger) > 1 or least == 1:
            return larger
        return maximum(a, b) if lowest(least) > 0 else self.unknown((place, a, b), a, b)

    def _may_rely_on(self, size: Size) -> bool:
        return self.scope.is_certain or (self.scope.is_usual and from_inputs(size))

    def unknown(
        self, label: Hashable, *causes: Size | None, varies: bool = False, least: float = 0
    ) -> Size:
        """A new symbol. It depends on the batch if it `varies`, or if one of its `causes` does."""
        varies = varies or any(map(by_batch, causes))
        key = (self.scope.path, self.node.name, label)
        symbol = self.scope.equations.symbol(
            key, least, by_batch=varies, in_loop=self.scope.in_loop
        )
        return self.resolve(symbol.size)

    def obstacle(self, operands: Iterable[Operand] | None = None) -> Obstacle | None:
        """The first among the inputs."""
        for operand in self.operands if operands is None else operands:
            if isinstance(found := operand.traced.batch, Obstacle) and not operand.gives_sizes:
                return found if found.node else found._replace(node=self.node.name, op=self.node.op)
        return None

    def unexplained(self, operands: Sequence[Operand] | None = None) -> Obstacle | None:
        """What becomes of the batch in an output that no rule explains."""
        operands = self.operands if operands is None else operands
        if all(operand.traced.is_shared for operand in operands):
            return None
        plain = [replace(operand, gives_sizes=False) for operand in operands]
        return self.obstacle(plain) or Obstacle.at(self.node, NOT_KNOWN)

    def output(self, port: int, axes: Axes) -> Traced:
        """The output whose axes a rule has given."""
        shape = [axis.size if isinstance(axis, Axis) else axis for axis in axes]
        return self.made(port, shape, self.obstacle() or self._carried(axes))

    def _carried(self, axes: Axes) -> Batched | Obstacle | None:
        batched = {
            (operand.position, batch.axis)
            for operand in self.operands
            if isinstance(batch := operand.traced.batch, Batched)
        }
        for place, axis in enumerate(axes):
            if isinstance(axis, Axis) and not batched and not axis.sources and by_batch(axis.size):
                is_ragged = atom_of(axis.size) not in (None, self.scope.equations.batch)
                return Batched(place, axis.size if is_ragged else 1)
            if isinstance(axis, Axis) and axis.sources & batched:
                if axis.sources > batched:
                    return Obstacle.at(self.node, "ties the batch to the size of another tensor")
                if axis.sources == batched and axis.outer is not None:
                    return Batched(place, axis.outer)
        return Obstacle.at(self.node, "mixes the items", True) if batched else None

    def made(
        self,
        port: int,
        shape: Sequence[Size | None] | None,
        batch: Batched | Obstacle | None,
        values: Sequence[Size | None] | None = None,
        listed: Listed | None = None,
    ) -> Traced:
        """An output, with symbols for its unknown sizes and all that plain inference adds."""
        fact = self.facts[port]
        if shape is None or (fact.shape is not None and len(fact.shape) != len(shape)):
            batch = batch if shape is None else self.unexplained()
            shape = fact.shape
        if shape is None or (fact.is_ref and None in shape):
            return Traced(fact, None, self.unexplained() if isinstance(batch, Batched) else batch)
        varies = isinstance(batch, Obstacle)
        sizes = []
        for axis, (size, plain) in enumerate(zip(shape, fact.shape or (None,) * len(shape))):
            if plain is not None:
                if by_batch(size) and isinstance(batch, Batched):
                    return self.made(port, shape, Obstacle.at(self.node, _FIXES), values, listed)
                size = plain if size is None or size == plain else self.equal(plain, size)
            elif size is None or not _is_handy(size := self.resolve(size)) or highest(size) < 0:
                size = self.unknown((port, axis), size, varies=varies)
            sizes.append(size)
        if not varies and listed is None and (obstacle := self._misfit(sizes, batch)):
            return self.made(port, shape, obstacle, values)  # Now the unknown sizes may vary.
        known = tuple([size if isinstance(size, int) else None for size in sizes])
        if known != fact.shape:
            fact = Fact(fact.dtype, known, content=fact.content)
        traced = Traced(fact, tuple(sizes), batch, listed=listed)
        if None not in known and (shapes.size(known) or 0) <= MOST_VALUES:
            self._add_values(port, traced, values)
        return traced

    def _misfit(self, sizes: list[Size], batch: Any) -> Obstacle | None:
        """The batch's size must show in the batch axis, and nowhere else."""
        varying = [axis for axis, size in enumerate(sizes) if by_batch(size)]
        if batch is None and not varying:
            return None
        if batch and varying == [batch.axis] and (items := self.scope.equations.batch):
            if atom_of(batch.outer) and sizes[batch.axis] == batch.outer != items.size:
                return None
            rest = exact_quotient(sizes[batch.axis], items.size * batch.outer)
            if rest is not None and not by_batch(rest) and not by_batch(batch.outer):
                return None
        for operand in self.operands:
            if isinstance(found := operand.traced.batch, Obstacle) and found.node:
                return found
        if not varying:
            return Obstacle.at(self.node, _FIXES)
        return Obstacle.at(self.node, HOLDS_BATCH_SIZE.reason, True)

    def _add_values(self, port: int, traced: Traced, values: Sequence[Size | None] | None) -> None:
        fact = traced.fact
        is_index = fact.dtype is not None and fact.dtype.name in ("int32", "int64", "bool")
        if is_index and (value := fact.value) is not None:
            traced.values, traced.batch = tuple(map(int, value.flat)), None
            return
        if not is_index and values is None:
            return
        varies = values is None and traced.batch is not None
        traced.values = tuple(
            self.unknown((port, "value", index), value, varies=varies, least=-math.inf)
            if value is None or not _is_handy(value)
            else self.resolve(value)
            for index, value in enumerate(values or [None] * (shapes.size(fact.shape) or 0))
        )
        if not any(map(by_batch, traced.values)):
            traced.batch = None
        elif not isinstance(traced.batch, Obstacle):
            traced.batch = HOLDS_BATCH_SIZE
        items = [value if isinstance(value, int) else None for value in traced.values]
        if is_index and fact.dtype and shapes.is_static(fact.shape) and set(items) != {None}:
            traced.fact = Fact.of_items(items, fact.shape, fact.dtype)


def _is_handy(size: Size) -> bool:
    """Hostile graphs must not make expressions or their numbers grow without end."""
    if isinstance(size, int):
        return abs(size) < _LARGEST
    return size.weight <= _HEAVIEST and all(abs(n) < _LARGEST for n in size.terms.values())


def _joined(axes: Sequence[Axis], size: Size) -> Axis:
    outers = {axis.outer for axis in axes if axis.sources}
    sources = frozenset().union(*(axis.sources for axis in axes))
    return Axis(size, sources, outers.pop() if len(outers) == 1 else None)
