"""Products of matrices, and Einsum as transposes around one."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from pbconv.decompose.driver import decomposition
from pbconv.decompose.sizes import broadcast_sizes
from pbconv.ops.math.einsum import Labels, labels_of
from pbconv.rewrite.builder import Builder, Value, require

_MOST_TERMS = 2**24


def _swapped(x: Value) -> Value:
    return x.moveaxis(-1, -2)


@decomposition("MatMul")
def product(b: Builder, x: Value, y: Value, *, transpose_a: bool, transpose_b: bool) -> Any:
    return b.BatchMatMulV2(_swapped(x) if transpose_a else x, _swapped(y) if transpose_b else y)


@decomposition("BatchMatMulV2", priority=3)
def without_adjoints(b: Builder, x: Value, y: Value, *, adj_x: bool, adj_y: bool) -> Any:
    require(adj_x or adj_y, "it has no adjoint")

    def adjoint(z: Value) -> Value:
        return _swapped(b.Conj(z) if z.dtype.kind == "complex" else z)

    return b.BatchMatMulV2(adjoint(x) if adj_x else x, adjoint(y) if adj_y else y)


@decomposition("BatchMatMulV2", priority=2)
def of_no_terms(b: Builder, x: Value, y: Value, *, adj_x: bool, adj_y: bool) -> Value:
    require(not adj_x and not adj_y, "it has an adjoint")
    require(0 in (*x.shape, *y.shape), "it is not empty")
    batch = broadcast_sizes(b, x.sizes[:-2], y.sizes[:-2])
    return b.full([*batch, x.size(-2), y.size(-1)], 0, x.dtype)


@decomposition("BatchMatMulV2", priority=1)
def with_one_batch_axis(b: Builder, x: Value, y: Value, *, adj_x: bool, adj_y: bool) -> Any:
    require(not adj_x and not adj_y, "it has an adjoint")
    require(max(x.rank, y.rank) > 3, "it has at most one batch axis")
    batch = broadcast_sizes(b, x.sizes[:-2], y.sizes[:-2])
    x, y = (
        z.broadcast_to([*batch, *z.sizes[-2:]]).reshape([math.prod(batch), *z.sizes[-2:]])
        for z in (x, y)
    )
    return b.BatchMatMulV2(x, y).reshape([*batch, x.size(1), y.size(2)])


@decomposition("BatchMatMulV2")
def term_by_term(b: Builder, x: Value, y: Value, *, adj_x: bool, adj_y: bool) -> Any:
    """For a type that the target can multiply and add, but not as matrices."""
    require(not adj_x and not adj_y, "it has an adjoint")
    require(x.dtype.itemsize >= 4, f"it sums in {x.dtype}")
    terms = math.prod(size or 1 for size in (*x.shape, y.shape[-1]))
    require(terms <= _MOST_TERMS, "it is too large to multiply term by term")
    return b.Sum(x.expand(-1) * y.expand(-3), -2)


@decomposition("Einsum")
def einsum(b: Builder, operands: list[Value], *, equation: str) -> Value:
    inputs, output = labels_of(equation, tuple(x.rank for x in operands))
    require(len(set(output)) == len(output), "its output repeats a label")
    if len(operands) == 1:
        x, labels = _simplified(b, operands[0], inputs[0], output)
    else:
        left = _simplified(b, operands[0], inputs[0], output + inputs[1])
        right = _simplified(b, operands[1], inputs[1], output + inputs[0])
        x, labels = _contracted(b, *left, *right, output)
    return x.transpose(labels.index(label) for label in output)


def _simplified(b: Builder, x: Value, labels: Labels, needed: Labels) -> tuple[Value, Labels]:
    """Take the diagonal over repeated labels, and sum over those that nothing else has."""
    while repeated := [label for label in labels if labels.count(label) > 1]:
        pair = [axis for axis, label in enumerate(labels) if label == repeated[0]][:2]
        others = [axis for axis in range(x.rank) if axis not in pair]
        size, x = x.size(pair[0]), x.transpose([*others, *pair])
        x = x.reshape([*x.sizes[:-2], size * size]).take(b.arange(size) * (size + 1), -1)
        labels = (*(labels[axis] for axis in others), repeated[0])
    if summed := [axis for axis, label in enumerate(labels) if label not in needed]:
        x = b.Sum(x, summed)
    return x, tuple(label for label in labels if label in needed)


def _contracted(
    b: Builder, x: Value, of_x: Labels, y: Value, of_y: Labels, output: Labels
) -> tuple[Value, Labels]:
    batch = [label for label in output if label in of_x and label in of_y]
    inner = [label for label in of_x if label not in output]
    rows = [label for label in of_x if label not in of_y]
    columns = [label for label in of_y if label not in of_x]

    def sizes(z: Value, labels: Labels, chosen: Sequence[Any]) -> list[Any]:
        return [z.size(labels.index(label)) for label in chosen]

    def stacked(z: Value, labels: Labels, first: list[Any], second: list[Any]) -> Value:
        moved = z.transpose(labels.index(label) for label in batch + first + second)
        if len(first) == len(second) == 1:
            return moved
        matrix = [math.prod(sizes(z, labels, group)) for group in (first, second)]
        return moved.reshape([*sizes(z, labels, batch), *matrix])

    multiply = b.BatchMatMulV2 if batch else b.MatMul
    result = multiply(stacked(x, of_x, rows, inner), stacked(y, of_y, inner, columns))
    if not len(rows) == len(columns) == 1:
        free = [*sizes(x, of_x, rows), *sizes(y, of_y, columns)]
        result = result.reshape([*result.sizes[:-2], *free])
    return result, (*batch, *rows, *columns)
