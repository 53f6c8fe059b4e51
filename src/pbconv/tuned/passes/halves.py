"""Regions of float16 and bfloat16 computed in float32, for which alone BLAS is there.

A region starts at a convolution or matrix product, and takes in the ordinary layers that follow.
Values are rounded to the narrow type where they leave it, not inside: so they neither lose bits nor
overflow there. A Cast to the narrow type and straight back is there to round, and still does.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from pbconv.base import dtypes
from pbconv.graph import Node, Ref
from pbconv.kernel.facts import Fact
from pbconv.rewrite.editor import Editor, Rule, as_identity
from pbconv.rewrite.passes import Rewriter, graph_pass
from pbconv.tuned.sharing import shared

_HALVES = (dtypes.FLOAT16, dtypes.BFLOAT16)
_PRODUCT_NAMES = """
    Conv2D DepthwiseConv2dNative Conv2DBackpropInput MatMul BatchMatMulV2 Einsum
"""
_FOLLOWER_NAMES = """
    Cast BiasAdd AddV2 Sub Mul RealDiv Maximum Minimum Relu Relu6 LeakyRelu Elu Selu Sigmoid
    Tanh Softmax _Swish _Gelu _PRelu _LayerNorm MaxPool AvgPool Mean Pad ConcatV2 Reshape Squeeze
    ExpandDims Transpose FusedBatchNormV3
"""
_PRODUCTS = frozenset(_PRODUCT_NAMES.split())
_MEMBERS = _PRODUCTS.union(_FOLLOWER_NAMES.split())


@graph_pass
def widen_halves(rewriter: Rewriter) -> None:
    nodes = rewriter.function.body.nodes
    if not (region := _region(nodes)):
        return

    def wide(ref: Ref, user: Node, editor: Editor) -> Ref:
        fact, narrowing = editor.fact(ref), editor.producer(ref, "Cast")
        if fact.dtype not in _HALVES:
            return ref
        if narrowing and ref.node in region and _is_plain_narrowing(narrowing):
            return narrowing.inputs[0]
        if fact.constant:
            values = shared(np.ndarray.astype, fact.constant.array(), "float32")
            return editor.add_constant(values, ref)
        return editor.value(ref, user).astype(dtypes.FLOAT32).ref

    def widen(node: Node, editor: Editor) -> Node | None:
        if node.name not in region or any(editor.fact(ref).is_ref for ref in node.inputs):
            return None
        if node.op == "Cast":
            source = node.inputs[0]
            is_round_trip = source.node not in nodes or nodes[source.node].op == "Cast"
            if is_round_trip or node.attrs["DstT"] is not dtypes.FLOAT32:
                return None
            narrowing = editor.producer(source, "Cast")
            return narrowing and as_identity(node, narrowing.inputs)
        half, ports = node.attrs["T"], range(1, len(node.dtypes or ()))
        if half not in _HALVES or any(editor.uses(Ref(node.name, port)) for port in ports):
            return None
        twin = node.replace(
            inputs=tuple(wide(ref, node, editor) for ref in node.inputs),
            attrs={**node.attrs, "T": dtypes.FLOAT32},
            dtypes=(dtypes.FLOAT32, *(node.dtypes or ())[1:]),
        )
        fact = None if ports else Fact(dtypes.FLOAT32, editor.fact(Ref(node.name)).shape)
        return editor.replacement(node, "Cast", editor.add_node(twin, fact), DstT=half)

    rewriter.sweep([Rule("widen_halves", tuple(_MEMBERS), widen)])


def _region(nodes: Mapping[str, Node]) -> set[str]:
    found: set[str] = set()
    for name, node in nodes.items():
        if node.op not in _MEMBERS or not node.dtypes:
            continue
        starts = node.op in _PRODUCTS and node.dtypes[0] in _HALVES
        follows = any(ref.node in found for ref in node.inputs)
        if starts or (follows and node.dtypes[0] in (*_HALVES, dtypes.FLOAT32)):
            found.add(name)
    return found


def _is_plain_narrowing(cast: Node) -> bool:
    return cast.attrs["SrcT"] is dtypes.FLOAT32 and not cast.attrs["Truncate"]
