"""Einsum, as transposes around one matrix product."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from pbconv.base import limits, shapes
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError
from pbconv.base.shapes import Dim, Shape
from pbconv.kernel import costs
from pbconv.kernel.registry import op
from pbconv.ops.math.matmul import multiply
from pbconv.ops.math.totals import total

Label = str | int
"""A letter, or for an axis under the ellipsis its negative position there."""
Labels = tuple[Label, ...]

_TERM = re.compile(r"[^.,>-]*(\.\.\.)?[^.,>-]*")


@lru_cache(1024)
def _terms(equation: str, count: int) -> tuple[list[str], str]:
    left, arrow, output = equation.partition("->")
    inputs = left.split(",")
    if not arrow or len(inputs) > 2 or not all(map(_TERM.fullmatch, [*inputs, output])):
        raise PbconvError(f"the equation must be like 'ab,bc->ac' or 'a...->a', not {equation!r}")
    if len(inputs) != count:
        raise PbconvError(f"the equation {equation!r} has {len(inputs)} inputs, the node {count}")
    letters = output.replace("...", "")
    if not set(letters) <= set(left):
        raise PbconvError(f"the output of {equation!r} has a label that no input has")
    return inputs, output


def _spelled_out(term: str, unnamed: int) -> Labels:
    before, ellipsis, after = term.partition("...")
    return (*before, *range(-unnamed if ellipsis else 0, 0), *after)


@lru_cache(1024)
def labels_of(equation: str, ranks: tuple[int, ...]) -> tuple[list[Labels], Labels]:
    """The label of each axis of the inputs and of the output."""
    inputs, output = _terms(equation, len(ranks))
    unnamed = [rank - len(term.replace("...", "")) for term, rank in zip(inputs, ranks)]
    for term, rank, count in zip(inputs, ranks, unnamed):
        if count < 0 or (count and "..." not in term):
            raise PbconvError(f"{term!r} in {equation!r} does not fit an input of rank {rank}")
    if max(unnamed) and "..." not in output:
        raise PbconvError(f"the output of {equation!r} needs '...', as the inputs' is not empty")
    return list(map(_spelled_out, inputs, unnamed)), _spelled_out(output, max(unnamed))


def einsum_shape(operands: list[Shape], *, equation: str) -> Shape:
    terms, result = _terms(equation, len(operands))
    known = []
    for term, shape in zip(terms, operands):
        if shape is None and "..." in term and "..." in result:
            return None
        known.append((None,) * len(term.replace("...", "")) if shape is None else shape)
    inputs, output = labels_of(equation, tuple(map(len, known)))
    sizes: dict[Label, Dim] = {}
    batch: Shape = ()
    for labels, shape in zip(inputs, known):
        axes = list(zip(labels, shape))
        batch = shapes.broadcast(batch, tuple(dim for name, dim in axes if isinstance(name, int)))
        for label, dim in axes:
            if isinstance(label, str):
                sizes[label] = shapes.same_dim(sizes.get(label), dim, f"the sizes of {label!r}")
    sizes.update(zip(range(-1, -shapes.MAX_RANK, -1), reversed(batch or ())))
    return tuple(sizes[label] for label in output)


@op("Einsum", shape=einsum_shape, widen=True, cost=costs.einsum)
def einsum(operands: list[Array], *, equation: str) -> Array:
    inputs, output = labels_of(equation, tuple([x.ndim for x in operands]))
    if len(operands) == 1:
        return _arranged(*_simplified(operands[0], inputs[0], output), output)
    a = _simplified(operands[0], inputs[0], output + inputs[1])
    b = _simplified(operands[1], inputs[1], output + inputs[0])
    return _arranged(*_product(*a, *b, output), output)


def _simplified(x: Array, labels: Labels, needed: Labels) -> tuple[Array, Labels]:
    """Take the diagonal over repeated labels, and sum over those that nothing else has."""
    distinct = tuple(dict.fromkeys(labels))
    if distinct != labels:
        numbers = [labels.index(label) for label in labels]
        x = np.asarray(np.einsum(x, numbers, [labels.index(label) for label in distinct]))
    kept = tuple([label for label in distinct if label in needed])
    if kept != distinct:
        x = np.asarray(total(x, [axis for axis, label in enumerate(distinct) if label not in kept]))
    return x, kept


def _product(a: Array, of_a: Labels, b: Array, of_b: Labels, out: Labels) -> tuple[Array, Labels]:
    batch = [label for label in out if label in of_a and label in of_b]
    batch = list(dict.fromkeys(batch))
    inner = [label for label in of_a if label not in out]
    rows = [label for label in of_a if label not in of_b]
    columns = [label for label in of_b if label not in of_a]
    left, right = _stacked(a, of_a, batch, rows, inner), _stacked(b, of_b, batch, inner, columns)
    product = multiply(left, right) if inner else left * right
    free = [a.shape[of_a.index(label)] for label in rows]
    free += [b.shape[of_b.index(label)] for label in columns]
    return product.reshape((*product.shape[:-2], *free)), (*batch, *rows, *columns)


def _stacked(
    x: Array, labels: Labels, batch: list[Label], rows: list[Label], columns: list[Label]
) -> Array:
    """As a stack of matrices: a view, where the strides allow it."""
    x = x.transpose([labels.index(label) for label in batch + rows + columns])
    start, middle = len(batch), len(batch) + len(rows)
    return x.reshape(
        *x.shape[:start], math.prod(x.shape[start:middle]), math.prod(x.shape[middle:])
    )


def _arranged(x: Array, labels: Sequence[Label], output: Labels) -> Array:
    distinct = list(dict.fromkeys(output))
    x = x.transpose([labels.index(label) for label in distinct])
    if len(distinct) == len(output):
        return x
    # A label that the output repeats puts the values on a diagonal.
    numbers = [distinct.index(label) for label in output]
    shape = [x.shape[number] for number in numbers]
    limits.check_tensor(shape, x.itemsize)
    result = np.zeros(shape, x.dtype)
    np.einsum(result, numbers, list(range(x.ndim)))[...] = x
    return result
