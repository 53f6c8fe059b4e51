"""Storing a dense layer's large variable in the order in which it is multiplied soonest.

That is in panels where OpenBLAS has a kernel for small products, and otherwise by columns. The
variable keeps its shape and its values. The new form takes the old one's place, so the weights are
still held once.
"""

from __future__ import annotations

import dataclasses
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from pbconv.base import blas
from pbconv.base.dtypes import FLOAT32, RESOURCE, Array
from pbconv.base.errors import PbconvError
from pbconv.graph import Function, Node, Tensor
from pbconv.graph.subgraph import VARIABLES
from pbconv.kernel.handles import box
from pbconv.kernel.registry import USER_OPS
from pbconv.kernel.state import State
from pbconv.passes.variables import variable_of
from pbconv.rewrite.editor import as_constant
from pbconv.tuned.panels import Panels, depth_for
from pbconv.tuned.passes.products import LEAST_LARGE_MATRIX, einsum_labels
from pbconv.tuned.weights import faint_factors

Users = Mapping[str, Sequence[tuple[Node, int]]]
_READING = ("Identity", "ReadVariableOp")
_HELD_TYPES = ((FLOAT32,), (RESOURCE,))
_COPIED_ROWS = 128


def lay_out_variables(function: Function, state: State) -> Function:
    """Only those that this function uses for nothing but such layers' weights.

    It assumes that the run writes to no variable. The nodes that read panels become constants.
    """
    nodes = function.body.nodes
    large = [node for node in nodes.values() if node.op in VARIABLES and _is_large(node)]
    users = defaultdict(list)
    for node in nodes.values() if large else ():
        for port, ref in enumerate(node.inputs):
            users[ref.node].append((node, port))
    constants = {}
    for node in large:
        readers = _readers(node, users)
        uses = [use for reader in readers for use in users[reader.name] if use[0] not in readers]
        found = {_summed_axes(*use) for use in uses}
        if len(found) != 1 or not (axes := found.pop()):
            continue
        try:
            variable = variable_of(node, state)
        except PbconvError:
            continue
        held = variable.held
        if isinstance(held, np.ndarray) and variable.is_settled and _can_move(held, axes):
            variable.swap(held, _as_panels(held, axes) or _by_columns(held, axes))
        if isinstance(held := variable.held, Tensor) and variable.is_settled:
            handle = Tensor(box(variable), RESOURCE)
            for reader in readers:
                is_handle = reader.dtypes == (RESOURCE,)
                constants[reader.name] = as_constant(reader, handle if is_handle else held)
    if not constants:
        return function
    return dataclasses.replace(function, body=function.body.with_nodes(nodes | constants))


def _is_large(node: Node) -> bool:
    dims = node.attrs["shape"].dims
    is_float = node.attrs["dtype"] is FLOAT32
    return is_float and math.prod(size or 0 for size in dims or ()) >= LEAST_LARGE_MATRIX


def _readers(variable: Node, users: Users) -> list[Node]:
    """It, and the nodes that pass on its handle or its value."""
    found = [variable]
    for source in found:
        found += [
            node
            for node, _ in users[source.name]
            if node.op in _READING and node.op not in USER_OPS and node.dtypes in _HELD_TYPES
        ]
    return found


def _summed_axes(node: Node, port: int) -> int:
    """How many of its weights' leading axes a dense layer sums over, or 0 for another use."""
    if node.op == "MatMul":
        return port == 1 and not node.attrs["transpose_a"] and not node.attrs["transpose_b"]
    if node.op == "Einsum" and port == 1 and (labels := einsum_labels(node)):
        held, summed, new = labels
        return len(summed) if held == summed + new else 0
    return 0


def _can_move(value: Array, axes: int) -> bool:
    """One that is mapped from its file is left there."""
    is_in_memory = isinstance(value.base, np.ndarray) and value.base.flags.owndata
    return is_in_memory and value.flags.c_contiguous and value.ndim > axes


def _as_panels(value: Array, axes: int) -> Tensor | None:
    matrix = value.reshape(math.prod(value.shape[:axes]), -1)
    depth = blas.has_small_kernel() and depth_for(*matrix.shape)
    return Panels(value, int(axes), depth) if depth and faint_factors(matrix) is None else None


def _by_columns(value: Array, axes: int) -> Array:
    matrix = value.reshape(math.prod(value.shape[:axes]), -1)
    turned = np.empty(matrix.shape, matrix.dtype, "F")
    for start in range(0, len(matrix), _COPIED_ROWS):  # In runs that the cache holds.
        turned[start : start + _COPIED_ROWS] = matrix[start : start + _COPIED_ROWS]
    return turned.reshape(value.shape)
