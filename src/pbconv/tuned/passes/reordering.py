"""Linear ops in an order that takes less work. Sums are then taken in another order too."""

from __future__ import annotations

import math

import numpy as np

from pbconv.graph import Node, Ref
from pbconv.rewrite.editor import Editor, rule
from pbconv.tuned.passes.nodes import obstacle


@rule("Conv2D")
def narrow_before_pooling(node: Node, editor: Editor) -> Node | None:
    """An average and a 1x1 convolution commute, so pool on the side that has fewer channels.

    Assumes that neither changes the image's size, and that the convolution does not pad.
    """
    pool, filters = editor.absorbable(node.inputs[0], "AvgPool"), editor.fact(node.inputs[1]).shape
    if not pool or obstacle(node, editor) or obstacle(pool, editor):
        return None
    if {*node.attrs["strides"], *pool.attrs["strides"]} != {1} or pool.attrs["padding"] != "SAME":
        return None
    if not filters or filters[:2] != (1, 1) or node.attrs["padding"] == "EXPLICIT":
        return None
    if (filters[3] or math.inf) >= (filters[2] or 0):
        return None
    product = editor.add_node(node.replace(inputs=(pool.inputs[0], node.inputs[1])))
    return pool.replace(inputs=(product,))


@rule("MatMul")
def multiply_input_apart(node: Node, editor: Editor) -> Node | None:
    """A TF1 cell's concat(input, state) @ W as two products, so that the first can leave the loop.

    Assumes constant weights, and two matrices side by side that have the same known rows.
    """
    joined = editor.producer(node.inputs[0], "ConcatV2")
    if not joined or len(joined.inputs) != 3 or obstacle(node, editor) or obstacle(joined, editor):
        return None
    item, state, axis = joined.inputs
    if not editor.producer(item, "TensorListGetItem"):
        return None
    matrix, along = editor.constant(node.inputs[1]), editor.fact(axis).value
    if matrix is None or along is None or along.item() not in (1, -1):
        return None
    if node.attrs["transpose_a"] or node.attrs["transpose_b"]:
        return None
    given, held = editor.fact(item).shape, editor.fact(state).shape
    if not given or not held or not all(given + held) or len(given) != 2:
        return None
    terms: list[Ref] = []
    for x, rows in zip((item, state), np.split(matrix, [given[1] or 0])):
        part = editor.add_constant(rows, node.inputs[1])
        terms.append(editor.add_node(node.replace(inputs=(x, part))))
    return editor.replacement(node, "AddV2", *reversed(terms))


RULES = (narrow_before_pooling, multiply_input_apart)
