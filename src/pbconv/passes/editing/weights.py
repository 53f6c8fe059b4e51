"""Storing float32 weights in fewer bits, with standard ops that widen them again."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Container, Iterator
from functools import partial

import numpy as np

from pbconv.base import dtypes, limits
from pbconv.base.dtypes import Array
from pbconv.graph import Function, Node, Ref, Tensor
from pbconv.graph.order import unused_name
from pbconv.rewrite.editor import as_constant
from pbconv.schema import opdefs

KINDS = ("float16", "int8")
# A smaller matrix saves less than the nodes that widen it take.
_FEWEST_IN_A_MATRIX = 128
# Vectors are biases and statistics, which are few and sensitive.
_FEWEST_IN_A_VECTOR = 2**14
_FEWEST_FOR_A_SCALE = 8
_LARGEST_INT8 = 127


def shrink_weights(function: Function, kind: str) -> tuple[Function, int]:
    """Each weight's name goes to the node that widens it. Also gives how many were changed."""
    old = function.body.nodes
    nodes: dict[str, Node] = {}
    count = 0
    for node in old.values():
        limits.check_time()
        parts = [node]
        if (value := _weights(node)) is not None:
            shrunk = _halved if kind == "float16" else _quantized
            parts = list(shrunk(node, value, partial(_within, node, old))) or parts
        count += len(parts) > 1
        nodes |= {part.name: part for part in parts}
    return dataclasses.replace(function, body=function.body.with_nodes(nodes)), count


def _within(node: Node, taken: Container[str], leaf: str) -> str:
    return unused_name(f"{node.name}/{leaf}", taken)


def _weights(node: Node) -> Array | None:
    if node.op != "Const" or node.dtypes != (dtypes.FLOAT32,):
        return None
    tensor: Tensor = node.attrs["value"]
    fewest = _FEWEST_IN_A_MATRIX if len(tensor.shape) > 1 else _FEWEST_IN_A_VECTOR
    # A constant that repeats its last value is smaller as it is stored.
    stored = tensor.stored_values().size
    if stored < fewest or 2 * stored < np.prod(tensor.shape, dtype=float):
        return None
    value = tensor.array()
    return value if np.isfinite(value).all() else None


def _halved(node: Node, value: Array, named: Callable[[str], str]) -> Iterator[Node]:
    span = np.finfo(np.float16)
    if span.smallest_normal <= np.abs(value).max() <= span.max:
        stored = as_constant(node.replace(name=named("float16")), Tensor(value.astype(np.float16)))
        yield from (stored, _widened(stored, node.name))


def _quantized(node: Node, value: Array, named: Callable[[str], str]) -> Iterator[Node]:
    """Symmetric, so that zero stays zero, with a scale for each output channel."""
    is_depthwise = value.ndim == 4 and value.shape[3] == 1
    axes = tuple(range(value.ndim - (2 if is_depthwise else 1)))
    if np.prod([value.shape[axis] for axis in axes]) < _FEWEST_FOR_A_SCALE:
        axes = tuple(range(value.ndim))
    largest = np.abs(value).max(axes)
    scale = np.maximum(largest / _LARGEST_INT8, np.finfo(np.float32).tiny).astype(np.float32)
    steps = np.rint(value / scale).clip(-_LARGEST_INT8, _LARGEST_INT8).astype(np.int8)
    stored = as_constant(node.replace(name=named("int8")), Tensor(steps))
    scales = as_constant(node.replace(name=named("scale")), Tensor(np.asarray(scale)))
    wide = _widened(stored, named("float32"))
    operands = Ref(wide.name), Ref(scales.name)
    product = Node(node.name, "Mul", operands, {"T": dtypes.FLOAT32}, dtypes=node.dtypes)
    yield from (stored, scales, wide, product)


def _widened(stored: Node, name: str) -> Node:
    attrs = {**opdefs.get("Cast").defaults, "SrcT": stored.attrs["dtype"], "DstT": dtypes.FLOAT32}
    return Node(name, "Cast", (Ref(stored.name),), attrs, dtypes=(dtypes.FLOAT32,))
