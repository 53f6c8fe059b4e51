"""What the tuned rules share: fused nodes, and remarks on the nodes that stay plain.

Every tuned rule assumes float32 tensors with their channels last. None takes a TF1 reference, whose
value is read only when its user runs.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

from pbconv.base import dtypes, shapes
from pbconv.base.dtypes import Array
from pbconv.graph import Node, Ref
from pbconv.rewrite.editor import FUSED, Editor, Rule, rule
from pbconv.tuned.layer import Layer

REMARKS = "<remarks>"
"""The attr that tells a profile why a node missed a fast path: a tuple of sentences."""
Lowering = Callable[[Node, Editor], Node | str]


def as_fused(node: Node, kernel: Any, inputs: Sequence[Ref]) -> Node:
    attrs, types = {"kernel": kernel}, (dtypes.FLOAT32,)
    return Node(node.name, FUSED, tuple(inputs), attrs, node.controls, node.device, types)


def with_remark(node: Node, remark: str) -> Node:
    return node.replace(attrs={**node.attrs, REMARKS: (*node.attrs.get(REMARKS, ()), remark)})


def lowering(*ops: str) -> Callable[[Lowering], Rule]:
    """A rule for costly ops, which gives the fused node or else the reason why there is none."""

    def decorate(lower: Lowering) -> Rule:
        @wraps(lower)
        def rewrite(node: Node, editor: Editor) -> Node | None:
            if REMARKS in node.attrs:
                return None
            found = obstacle(node, editor) or lower(node, editor)
            return with_remark(node, f"not tuned: {found}") if isinstance(found, str) else found

        return rule(*ops)(rewrite)

    return decorate


def obstacle(node: Node, editor: Editor) -> str | None:
    """Why no tuned rule may take it."""
    if node.dtypes and node.dtypes[0] is not dtypes.FLOAT32:
        return f"it computes in {node.dtypes[0]}"
    if node.attrs.get("data_format", "").startswith("NC"):
        return "its channels come first"
    for ref in node.inputs:
        if editor.fact(ref).is_ref:
            return "it reads a variable that may change"
    return None


def layer_of(node: Node) -> Layer | None:
    kernel = node.attrs.get("kernel")
    return kernel if isinstance(kernel, Layer) else None


def layer_before(ref: Ref, editor: Editor) -> tuple[Node, Layer] | None:
    """The layer that makes `ref` for one use alone."""
    source = editor.absorbable(ref, FUSED)
    layer = source and layer_of(source)
    return (source, layer) if source and layer else None


def repeating(ref: Ref, shape: shapes.Ranked, editor: Editor) -> Array | None:
    """A constant that is broadcast only along the leading dimensions of `shape`."""
    tensor = editor.fact(ref).constant
    if tensor is None or 0 in tensor.shape or len(tensor.shape) > len(shape):
        return None
    dims = tensor.shape
    while dims[:1] == (1,):
        dims = dims[1:]
    fits = len(dims) < len(shape) and dims == shape[len(shape) - len(dims) :]
    return tensor.array() if fits else None
