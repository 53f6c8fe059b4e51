"""Taking a batch size out of the shapes that lists and loops declare."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from pbconv.base.dtypes import Array
from pbconv.graph import Function, Node, Ref, ShapeAttr, Tensor
from pbconv.graph.order import unused_name
from pbconv.graph.subgraph import FEEDABLE, VARIABLES
from pbconv.rewrite.editor import as_constant

_SHAPE_ATTRS = ("shape", "element_shape", "output_shapes")
# The input at which each list op is told its items' shape.
ITEM_SHAPES = {
    "EmptyTensorList": 0,
    "TensorListReserve": 0,
    "TensorListFromTensor": 1,
    "TensorListStack": 1,
    "TensorListPopBack": 1,
    "TensorListGetItem": 2,
    "TensorListGather": 2,
}


def with_open_items(function: Function, old: int) -> Function:
    """A loop's or a branch's function, whose lists no longer insist on items of the old batch."""
    nodes = dict(function.body.nodes)
    for node in function.body.nodes.values():
        if node.op in ITEM_SHAPES:
            source = nodes[node.inputs[ITEM_SHAPES[node.op]].node]
            if source.op == "Const" and (sizes := _opened(source.attrs["value"].array(), old)):
                name = unused_name(f"{node.name}/item_shape", nodes)
                nodes[name] = as_constant(source.replace(name=name), sizes)
                node = with_input(node, ITEM_SHAPES[node.op], Ref(name))
        nodes[node.name] = _without_batch_attrs(node, old)
    if all(nodes[name] is node for name, node in function.body.nodes.items()):
        return function
    return dataclasses.replace(function, body=function.body.with_nodes(nodes))


def _opened(sizes: Array, old: int) -> Tensor | None:
    if sizes.ndim != 1 or not sizes.size or sizes[0] != old:
        return None
    return Tensor(np.array([-1, *sizes[1:]], sizes.dtype))


def _without_batch_attrs(node: Node, old: int) -> Node:
    def opened(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(opened, value))
        is_batched = isinstance(value, ShapeAttr) and value.dims and value.dims[0] == old
        return ShapeAttr((None, *value.dims[1:])) if is_batched else value

    if node.op in FEEDABLE or node.op in VARIABLES:
        return node
    attrs = {name: opened(node.attrs[name]) for name in _SHAPE_ATTRS if name in node.attrs}
    is_same = all(node.attrs[name] == value for name, value in attrs.items())
    return node if is_same else node.replace(attrs={**node.attrs, **attrs})


def with_input(node: Node, position: int, ref: Ref) -> Node:
    inputs = list(node.inputs)
    inputs[position] = ref
    return node.replace(inputs=tuple(inputs))
