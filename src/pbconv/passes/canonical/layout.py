"""Channels-first ops rewritten as channels-last ones between Transposes, which then cancel.

A Transpose is postponed only past an op whose traits say how it treats axes, whose result keeps
the rank, and whose other operands are transposed alike or are constants of no higher rank.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pbconv.base import dtypes
from pbconv.graph import Node, Ref
from pbconv.kernel import registry
from pbconv.rewrite.editor import Editor, as_identity, rule
from pbconv.rewrite.sizes import bytes_in_memory

CHANNELS_FIRST = {"NCHW": "NHWC", "NCDHW": "NDHWC"}


def _to_last(rank: int) -> list[int]:
    return [0, *range(2, rank), 1]


def _to_first(rank: int) -> list[int]:
    return [0, rank - 1, *range(1, rank - 1)]


def _transposed(x: Ref, order: Sequence[int], near: Node, editor: Editor) -> Ref:
    return editor.value(x, near).transpose(order).ref


def _listed_last(vector: Ref, rank: int, near: Node, editor: Editor) -> Ref:
    """Reorder something that has an entry for each dimension."""
    sizes = editor.value(vector, near, near.attrs.get("Tshape", dtypes.INT32))
    return sizes.take(_to_last(rank)).ref


def _turned_back(node: Node, last: Node, rank: int, editor: Editor) -> Node:
    """`node`, as its channels-last form followed by a Transpose."""
    image, *others = editor.add_outputs(last)
    return as_identity(node, [_transposed(image, _to_first(rank), node, editor), *others])


@rule()
def turn_channels_last(node: Node, editor: Editor) -> Node | None:
    """Run a channels-first op channels-last."""
    layout = node.attrs.get("data_format")
    if not isinstance(layout, str) or layout not in CHANNELS_FIRST:
        return None
    if not (op := registry.find(node.op)) or not op.images:
        return None
    rank = len(layout)
    if node.op == "BiasAdd":
        if (shape := editor.fact(node.inputs[0]).shape) is None:
            return None
        rank = len(shape)
    inputs = list(node.inputs)
    for index in op.images:
        inputs[index] = _transposed(inputs[index], _to_last(rank), node, editor)
    for index in op.per_axis:
        if editor.fact(inputs[index]).shape != (2,):
            inputs[index] = _listed_last(inputs[index], rank, node, editor)
    attrs = {**node.attrs, "data_format": CHANNELS_FIRST[layout]}
    for name in ("strides", "dilations", "ksize", "explicit_paddings"):
        if attrs.get(name) and len(attrs[name]) % rank == 0:
            attrs[name] = tuple(
                np.reshape(attrs[name], (rank, -1))[_to_last(rank)].ravel().tolist()
            )
    return _turned_back(node, node.replace(inputs=tuple(inputs), attrs=attrs), rank, editor)


def _before_turning(ref: Ref, editor: Editor) -> tuple[Ref, int] | None:
    """The channels-last tensor that `ref` is a Transpose of, and its rank."""
    transpose = editor.producer(ref, "Transpose")
    order = editor.fact(transpose.inputs[1]).value if transpose else None
    if transpose and order is not None and order.size > 2:  # noqa: SIM102
        if order.tolist() == _to_first(order.size):
            return transpose.inputs[0], order.size
    return None


@rule(after=["Transpose"])
def postpone_transposes(node: Node, editor: Editor) -> Node | None:
    """Move a Transpose to channels-first past an op that works in any layout."""
    op = registry.find(node.op)
    if not op or not node.inputs or len(node.dtypes or ()) != 1:
        return None
    has_setting = op.over_axes or (op.pads and len(node.inputs) == 2)
    if not (has_setting or op.elementwise):
        return None
    operands = node.inputs[: -1 if has_setting else None]
    turned = [_before_turning(ref, editor) for ref in operands]
    ranks = {found[1] for found in turned if found}
    if len(ranks) != 1:
        return None
    (rank,) = ranks
    if op.over_axes and len(editor.fact(Ref(node.name)).shape or ()) != rank:
        return None
    constants = [editor.fact(ref).constant for ref, found in zip(operands, turned) if not found]
    setting = editor.fact(node.inputs[-1]).value if has_setting else None
    if not all(c and len(c.shape) <= rank for c in constants) or (has_setting and setting is None):
        return None
    copied = [ref for ref, found in zip(operands, turned) if not found]
    added_bytes = int(bytes_in_memory(map(editor.fact, copied)))
    if any(editor.constant(ref) is None for ref in copied) or not editor.affords(
        added_bytes, copied
    ):
        return None
    inputs = [
        found[0] if found else _turned_constant(ref, rank, editor)
        for ref, found in zip(operands, turned)
    ]
    if setting is not None:
        moved = setting[_to_last(rank)] if op.pads else np.array(_to_first(rank))[setting]
        inputs.append(editor.add_constant(np.asarray(moved, setting.dtype), node.inputs[-1]))
    return _turned_back(node, node.replace(inputs=tuple(inputs)), rank, editor)


def _turned_constant(ref: Ref, rank: int, editor: Editor) -> Ref:
    value = editor.constant(ref)
    assert value is not None
    if value.size == 1:
        return ref
    full = value.reshape((1,) * (rank - value.ndim) + value.shape)
    return editor.add_constant(full.transpose(_to_last(rank)), ref, editor.fact(ref).dtype)
