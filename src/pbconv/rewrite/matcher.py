"""A small matcher for trees of ops.

A pattern is one of
    "x"                   any tensor, which is bound to the name; each use must be the same tensor
    0.5                   a scalar constant, as near to that as its type allows
    Op("Mul", a, b)       the first output of such a node, whose leading inputs match a and b
    OneOf(a, b)           the first of these that leads to a match
    Product(0.5, a, b)    these factors, in any order and grouping; a name binds the number
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import permutations
from typing import TypeAlias

from pbconv.base import shapes
from pbconv.base.dtypes import DType
from pbconv.graph import Node, Ref
from pbconv.rewrite.editor import Editor
from pbconv.schema import opdefs

Pattern: TypeAlias = "str | float | Op | OneOf | Product"
_DEEPEST_PRODUCT = 3
_EPSILONS = {"bfloat16": 2**-7, "float16": 2**-10, "float32": 2**-23, "float64": 2**-52}


class Op:
    def __init__(self, ops: str, *inputs: Pattern, name: str = "") -> None:
        """`ops` may list several, with spaces between. `name` binds the node's first output."""
        self.ops, self.inputs, self.name = ops.split(), inputs, name
        opdefs.check_names(self.ops, "a pattern")


class OneOf:
    def __init__(self, *choices: Pattern) -> None:
        self.choices = choices


class Product:
    def __init__(self, number: float | str, *factors: Pattern) -> None:
        self.number, self.factors = number, factors


@dataclass(frozen=True)
class Match:
    refs: Mapping[str, Ref] = field(default_factory=dict)
    numbers: Mapping[str, float] = field(default_factory=dict)
    nodes: tuple[Node, ...] = ()
    """Those that the pattern's ops and products cover, the root first."""

    def __getitem__(self, name: str) -> Ref:
        return self.refs[name]

    def node(self, name: str) -> Node:
        return next(node for node in self.nodes if node.name == self.refs[name].node)


def matches(pattern: Pattern, root: Node, editor: Editor) -> Iterator[Match]:
    """Each way in which `root` is the pattern, and nothing else needs the nodes inside it."""
    for match in _Matcher(root, editor).match(pattern, Ref(root.name), Match()):
        if editor.go_with(root, match.nodes[1:]):
            yield match


def number_of(ref: Ref, editor: Editor) -> float | None:
    """The value of a real constant that cannot add to the rank of what it meets."""
    return scalar_of(ref, editor) if editor.fact(ref).shape == () else None


def is_near(number: float, wanted: float, dtype: DType | None) -> bool:
    """Whether they differ by no more than rounding a few constants to `dtype` explains."""
    return math.isclose(number, wanted, rel_tol=2 * _EPSILONS.get(str(dtype), 0))


class _Matcher:
    def __init__(self, root: Node, editor: Editor) -> None:
        self._root = root
        self._editor = editor

    def match(self, pattern: Pattern, ref: Ref, found: Match) -> Iterator[Match]:
        if isinstance(pattern, str):
            if found.refs.get(pattern, ref) == ref:
                yield replace(found, refs={**found.refs, pattern: ref})
        elif isinstance(pattern, Op):
            yield from self._op(pattern, ref, found)
        elif isinstance(pattern, OneOf):
            for choice in pattern.choices:
                yield from self.match(choice, ref, found)
        elif isinstance(pattern, Product):
            yield from self._product(pattern, ref, found)
        elif (number := number_of(ref, self._editor)) is not None:  # noqa: SIM102
            if is_near(number, pattern, self._editor.fact(ref).dtype):
                yield found

    def _all(
        self, patterns: Sequence[Pattern], refs: Sequence[Ref], found: Match
    ) -> Iterator[Match]:
        if not patterns:
            yield found
            return
        for partial in self.match(patterns[0], refs[0], found):
            yield from self._all(patterns[1:], refs[1:], partial)

    def _producer(self, ref: Ref, *ops: str) -> Node | None:
        if ref.node == self._root.name:
            return self._root if self._root.op in ops else None
        return None if ref.port else self._editor.producer(ref, *ops)

    def _op(self, pattern: Op, ref: Ref, found: Match) -> Iterator[Match]:
        node = self._producer(ref, *pattern.ops)
        if node is None or len(node.inputs) < len(pattern.inputs):
            return
        found = replace(found, nodes=(*found.nodes, node))
        for named in self.match(pattern.name, ref, found) if pattern.name else [found]:
            for inputs in operand_pairs(node):
                yield from self._all(pattern.inputs, inputs, named)

    def _product(self, pattern: Product, ref: Ref, found: Match) -> Iterator[Match]:
        for number, factors, nodes in self._factorings(ref, _DEEPEST_PRODUCT):
            if len(factors) != len(pattern.factors):
                continue
            numbers = found.numbers
            if isinstance(pattern.number, str):
                numbers = {**numbers, pattern.number: number}
            elif not is_near(number, pattern.number, self._editor.fact(ref).dtype):
                continue
            covered = Match(found.refs, numbers, found.nodes + nodes)
            for order in permutations(factors):
                yield from self._all(pattern.factors, order, covered)

    def _factorings(
        self, ref: Ref, depth: int
    ) -> Iterator[tuple[float, tuple[Ref, ...], tuple[Node, ...]]]:
        """Each way to see `ref` as a number times other tensors, with the nodes that say so."""
        if (number := number_of(ref, self._editor)) is not None:
            yield number, (), ()
            return
        if ref.node != self._root.name:
            yield 1, (ref,), ()
        node = self._producer(ref, "Mul", "Neg", "RealDiv") if depth else None
        if node is None:
            return
        if node.op == "Mul":
            seconds = list(self._factorings(node.inputs[1], depth - 1))
        elif node.op == "Neg":
            seconds = [(-1, (), ())]
        else:
            divisor = number_of(node.inputs[1], self._editor)
            seconds = [(1 / divisor, (), ())] if divisor else []
        for number, factors, nodes in self._factorings(node.inputs[0], depth - 1):
            for other, more_factors, more_nodes in seconds:
                yield number * other, factors + more_factors, (node, *nodes, *more_nodes)


def scalar_of(ref: Ref, editor: Editor) -> float | None:
    """The value of a real constant with one element."""
    tensor = editor.fact(ref).constant
    if tensor is None or shapes.size(tensor.shape) != 1 or tensor.dtype.kind != "float":
        return None
    value = editor.constant(ref)
    return None if value is None else float(value.item())


def operand_pairs(node: Node) -> tuple[tuple[Ref, ...], ...]:
    """A binary op's inputs in each order that means the same."""
    commutes = node.op in ("Mul", "Maximum", "Minimum", "AddV2")
    return (node.inputs, node.inputs[::-1]) if commutes else (node.inputs,)
