"""Tensors without elements, which many runtimes mishandle."""

from __future__ import annotations

import numpy as np

from pbconv.base import shapes
from pbconv.graph import Node, Ref
from pbconv.kernel.facts import Fact
from pbconv.rewrite.editor import Editor, as_identity, rule


def _is_empty(fact: Fact) -> bool:
    is_plain = fact.dtype is not None and fact.dtype.kind != "handle" and not fact.is_ref
    return is_plain and shapes.is_static(fact.shape) and 0 in fact.shape and not fact.constant


@rule()
def fold_empty(node: Node, editor: Editor) -> Node | None:
    """Make a constant of each tensor that is known to be empty. Assumes no side effects."""

    def constant(ref: Ref, like: Ref) -> Ref:
        fact = editor.fact(ref)
        assert fact.dtype and shapes.is_static(fact.shape)
        return editor.add_constant(np.empty(fact.shape, fact.dtype.numpy), like, fact.dtype)

    if not node.inputs or not node.dtypes:
        return None
    outputs = [Ref(node.name, port) for port in range(len(node.dtypes))]
    if node.op not in ("Identity", "IdentityN") and all(_is_empty(editor.fact(x)) for x in outputs):
        return as_identity(node, [constant(ref, node.inputs[0]) for ref in outputs])
    inputs = tuple(constant(x, x) if _is_empty(editor.fact(x)) else x for x in node.inputs)
    return None if inputs == node.inputs else node.replace(inputs=inputs)
