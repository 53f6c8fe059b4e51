"""Arithmetic on shapes, done size by size and in int64.

A shape is taken apart where it is measured, and put together where an op needs it whole. So known
sizes stay constants, and the slices, packs and casts in between leave no nodes. This assumes a
prepared function. An int32 result still wraps around, in the Cast that ends it.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby
from typing import Any

import numpy as np

from pbconv.base import shapes
from pbconv.base.dtypes import INT32, INT64, Array
from pbconv.base.errors import PbconvError
from pbconv.graph import Function, Node, Ref
from pbconv.infer.forward import Inferred
from pbconv.kernel import registry
from pbconv.kernel.binding import evaluate
from pbconv.kernel.facts import Fact
from pbconv.passes.layout.rebuilding import Rebuilder
from pbconv.rewrite.builder import Value
from pbconv.rewrite.nodes import make

OF_SIZES = "_of_sizes"
"""An attr of the Casts to int32 that this pass makes. What reads one as sizes can skip it."""

_MOST_SIZES = 16
_ARITHMETIC = {"AddV2": operator.add, "Sub": operator.sub, "Mul": operator.mul}
# The inputs whose elements each op moves about.
_MOVING = {
    **dict.fromkeys(["Identity", "ExpandDims", "Reshape", "Squeeze", "Unpack"], slice(1)),
    **dict.fromkeys(["GatherV2", "Slice", "StridedSlice"], slice(1)),
    **{"Pack": slice(None), "ConcatV2": slice(-1)},
}


def split_sizes(function: Function, inferred: Inferred) -> tuple[Function, Inferred]:
    splitter = _Splitter(function)
    for node in function.body.nodes.values():
        splitter.visit(node, inferred.facts[node.name])
    return splitter.finished(function.results)


def _may_be_sizes(fact: Fact) -> bool:
    count = shapes.size(fact.shape) or 0
    return fact.dtype in (INT32, INT64) and 0 < count <= _MOST_SIZES and len(fact.shape or ()) < 2


class _Splitter(Rebuilder):
    def __init__(self, function: Function) -> None:
        super().__init__(function)
        self._sizes: dict[Ref, list[Any]] = {}
        """Each is an int, or an int64 vector of one."""

    def visit(self, node: Node, results: tuple[Fact, ...]) -> None:
        self.begin(node)
        with suppress(PbconvError, OverflowError):  # The node is then left for the run.
            if all(map(_may_be_sizes, results)) and (found := self._results(node, results)):
                refs = [self._whole(*pair).ref for pair in zip(found, results)]
                self._sizes |= {Ref(node.name, port): sizes for port, sizes in enumerate(found)}
                node = make(node.name, "IdentityN", refs, T=tuple(x.dtype for x in results))
        self.nodes[node.name], self.inferred.facts[node.name] = node, results

    def _results(self, node: Node, results: Sequence[Fact]) -> list[list[Any]] | None:
        inputs = [Value(self.b, ref, self.inferred[ref]) for ref in node.inputs]
        if node.op == "Shape" and inputs[0].fact.shape and inputs[0].dtype.kind != "handle":
            return [self._taken_apart(self.b.Shape(inputs[0], out_type=INT64), inputs[0].shape)]
        moved = inputs[_MOVING.get(node.op, slice(None))]
        if not any(x.ref in self._sizes for x in moved):
            return None
        if not all(_may_be_sizes(x.fact) for x in moved):
            return None
        if node.op in _ARITHMETIC:
            x, y = (np.array(self._of(x), object) for x in inputs)
            return [[_ARITHMETIC[node.op](*pair) for pair in np.broadcast(x, y)]]
        if node.op == "Prod" and inputs[1].constant is not None and len(self._of(inputs[1])) == 1:
            sizes = self._of(inputs[0])
            known = math.prod(size for size in sizes if isinstance(size, int))
            return [[math.prod((size for size in sizes if isinstance(size, Value)), start=known)]]
        if node.op in _MOVING and all(x.fact.constant for x in inputs[len(moved) :]):
            return self._moved(node, moved, inputs[len(moved) :])
        return None

    def _moved(self, node: Node, moved: list[Value], others: list[Value]) -> list[list[Any]]:
        """The op's kernel says where each size goes, when it is given their positions."""
        sizes: list[Any] = []
        arrays: list[Array] = []
        for x in moved:
            first, sizes = len(sizes), sizes + self._of(x)
            arrays.append(np.arange(first, len(sizes), dtype=x.dtype.numpy).reshape(x.dims))
        arrays += [x.constant for x in others if x.constant is not None]
        op = registry.find(node.op)
        assert op
        places = evaluate(op, node, [x.fact.without_value() for x in moved + others], arrays)
        return [[sizes[at] for at in np.ravel(found)] for found in places]

    def _of(self, x: Value) -> list[Any]:
        if x.constant is not None:
            return [*x.constant.ravel().tolist()]
        return self._sizes.get(x.ref) or self._taken_apart(
            x.astype(INT64).reshape([x.dim(0) if x.rank else 1]), x.fact.items
        )

    def _taken_apart(self, vector: Value, known: Sequence[int | None] | None) -> list[Any]:
        sizes: list[Any] = list(known or [None] * vector.dim(0))
        if sizes == [None]:
            return [vector]
        return [vector.take(np.array([at])) if n is None else n for at, n in enumerate(sizes)]

    def _whole(self, sizes: list[Any], like: Fact) -> Value:
        pieces: list[Value] = []
        for is_known, run in groupby(sizes, lambda size: isinstance(size, int)):
            alike = list(run)
            pieces += [self.b.constant(np.array(alike, np.int64))] if is_known else alike
        whole = self.b.concat(pieces, 0).reshape(like.shape or ())
        if like.dtype is INT64:
            return whole
        cast = self.b.node("Cast", whole, DstT=INT32)
        return self.b.add(cast.replace(attrs={**cast.attrs, OF_SIZES: True}), [whole])[0]
