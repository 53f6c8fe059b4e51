"""Storing a dense layer's large variable by columns, which few rows are multiplied by sooner.

The variable keeps its shape and its values. The new array takes the old one's place, so the weights
are still held once.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from pbconv.base.dtypes import FLOAT32, Array
from pbconv.base.errors import PbconvError
from pbconv.graph import Function, Node
from pbconv.kernel.state import State
from pbconv.passes.variables import VARIABLES, variable_of
from pbconv.tuned.passes.products import LEAST_LARGE_MATRIX, einsum_labels

Users = Mapping[str, Sequence[tuple[Node, int]]]
_READING = ("Identity", "ReadVariableOp")
_COPIED_ROWS = 128


def turn_variables(function: Function, state: State) -> None:
    """Only those that this function uses for nothing but such layers' weights."""
    nodes = function.body.nodes.values()
    large = [node for node in nodes if node.op in VARIABLES and _is_large(node)]
    users = defaultdict(list)
    for node in nodes if large else ():
        for port, ref in enumerate(node.inputs):
            users[ref.node].append((node, port))
    for node in large:
        found = set(_summed_axes(node, users))
        if len(found) == 1 and (axes := found.pop()):
            try:
                variable = variable_of(node, state)
            except PbconvError:
                continue
            value = variable.value
            if value is not None and variable.is_settled and _can_turn(value, axes):
                variable.swap(value, _by_columns(value, axes))


def _is_large(node: Node) -> bool:
    dims = node.attrs["shape"].dims
    is_float = node.attrs["dtype"] is FLOAT32
    return is_float and math.prod(size or 0 for size in dims or ()) >= LEAST_LARGE_MATRIX


def _summed_axes(variable: Node, users: Users) -> Iterator[int]:
    """For each use, how many leading axes a dense layer sums over, or 0 for another use."""
    pending = [variable.name]
    while pending:
        for node, port in users.get(pending.pop(), ()):
            if node.op in _READING:
                pending.append(node.name)
            elif node.op == "MatMul":
                yield port == 1 and not node.attrs["transpose_a"] and not node.attrs["transpose_b"]
            elif node.op == "Einsum" and port == 1 and (labels := einsum_labels(node)):
                held, summed, new = labels
                yield len(summed) if held == summed + new else 0
            else:
                yield 0


def _can_turn(value: Array, axes: int) -> bool:
    """One that is mapped from its file is left there."""
    is_in_memory = isinstance(value.base, np.ndarray) and value.base.flags.owndata
    return is_in_memory and value.flags.c_contiguous and value.ndim > axes


def _by_columns(value: Array, axes: int) -> Array:
    matrix = value.reshape(math.prod(value.shape[:axes]), -1)
    turned = np.empty(matrix.shape, matrix.dtype, "F")
    for start in range(0, len(matrix), _COPIED_ROWS):  # In runs that the cache holds.
        turned[start : start + _COPIED_ROWS] = matrix[start : start + _COPIED_ROWS]
    return turned.reshape(value.shape)
