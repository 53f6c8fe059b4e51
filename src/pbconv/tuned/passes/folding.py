"""Folding whose large results all the plans of a model share, such as dequantized weights."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

from pbconv.graph import Node, Tensor
from pbconv.rewrite.editor import Editor, Rule, as_constant
from pbconv.tuned import sharing

_PREPARING_NAMES = """
    Cast Dequantize Mul AddV2 Sub RealDiv ConcatV2 Pad Tile Transpose Reshape
    FakeQuantWithMinMaxArgs FakeQuantWithMinMaxVars FakeQuantWithMinMaxVarsPerChannel
"""
_PREPARING = frozenset(_PREPARING_NAMES.split())


def with_shared_results(folding: Rule) -> Rule:
    """For a rule that puts a Const in the place of a node whose inputs are constant."""

    def rewrite(node: Node, editor: Editor) -> Node | None:
        if node.op not in _PREPARING or not (recipe := _recipe(node, editor)):
            return folding.rewrite(node, editor)
        if (values := sharing.recall(*recipe)) is None:
            folded = folding.rewrite(node, editor)
            if folded is None or folded.op != "Const":
                return folded
            values = sharing.remember(folded.attrs["value"].array(), *recipe)
        return as_constant(node, Tensor(values, (node.dtypes or [None])[0]))

    return replace(folding, rewrite=rewrite)


def _recipe(node: Node, editor: Editor) -> list[Any] | None:
    """All that the node's result depends on, if that is constant and includes many numbers."""
    tensors = []
    for ref in node.inputs:
        tensor = editor.fact(ref).constant
        if not tensor or tensor.dtype.numpy.hasobject:
            return None
        tensors.append(tensor)
    if all(math.prod(tensor.shape) < sharing.LEAST_SHARED_VALUES for tensor in tensors):
        return None
    return [node.op, repr(sorted(node.attrs.items())), *(tensor.array() for tensor in tensors)]
