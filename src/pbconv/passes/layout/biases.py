"""A constant bias as part of the layer before it, for a target whose layers take one.

This assumes a prepared function that is channels first. No kernel knows the attr that it adds, so
only lowering can follow.
"""

from __future__ import annotations

import dataclasses
from collections import Counter

from pbconv.base.dtypes import BFLOAT16, FLOAT16, FLOAT32, Array
from pbconv.graph import Function, Node, Tensor
from pbconv.infer.forward import Inferred
from pbconv.kernel.facts import Fact
from pbconv.rewrite.nodes import make

BIAS = "_bias"
"""The attr: a vector to add along axis 1 of the node's result."""

_CONVOLUTIONS = (
    *("Conv2D", "Conv3D", "DepthwiseConv2dNative"),
    *("Conv2DBackpropInput", "Conv3DBackpropInputV2", "DepthwiseConv2dNativeBackpropInput"),
)


def merge_biases(function: Function, inferred: Inferred) -> Function:
    nodes = dict(function.body.nodes)
    uses = Counter([*function.results, *(ref for node in nodes.values() for ref in node.inputs)])
    for add in function.body.nodes.values():
        if add.op not in ("AddV2", "BiasAdd") or add.attrs["T"] not in (FLOAT32, FLOAT16, BFLOAT16):
            continue
        for source, constant in (add.inputs, add.inputs[::-1]):
            layer = nodes[source.node]
            if _squeezes_pixels(layer) and uses[layer.inputs[0]] == 1:  # As in a 1-D convolution.
                layer = nodes[layer.inputs[0].node]
            if uses[source] > 1 or not _takes_bias(layer, inferred):
                continue
            if (bias := _per_channel(inferred[constant], inferred[source])) is not None:
                attrs = {**layer.attrs, BIAS: Tensor(bias, add.attrs["T"])}
                nodes[layer.name] = layer.replace(attrs=attrs)
                nodes[add.name] = make(add.name, "Identity", [source], T=add.attrs["T"])
                break
    return dataclasses.replace(function, body=function.body.with_nodes(nodes))


def _per_channel(constant: Fact, x: Fact) -> Array | None:
    """As a vector, if `constant` has one number for each index of axis 1 of `x`."""
    shape = x.shape or ()
    if not constant.constant or len(shape) < max(len(constant.constant.shape), 2):
        return None
    array = constant.constant.array()
    dims = (1,) * (len(shape) - array.ndim) + array.shape
    return array.reshape(-1) if dims[1] == shape[1] == array.size else None


def _squeezes_pixels(node: Node) -> bool:
    return node.op == "Squeeze" and min(node.attrs["squeeze_dims"], default=0) >= 2


def _takes_bias(node: Node, inferred: Inferred) -> bool:
    if node.op in ("MatMul", "BatchMatMulV2"):
        return all(len(inferred[ref].shape or ()) == 2 for ref in node.inputs)
    if node.op == "Mul":  # With a bias, it is a batch norm.
        x, scale = inferred.inputs_of(node)
        is_image = x.shape is not None and len(x.shape) == 4 and all(x.shape[1:])
        return is_image and _per_channel(scale, x) is not None
    return node.op in _CONVOLUTIONS
