"""What training and careless exporting leave behind.

Dropping `+ 0` assumes, as TensorFlow's own optimizer does, that the sign of a zero does not matter.
A dropout is idle only if its mask is all ones and has the shape of what it masks. Nodes are
duplicates only if they are pure, and alike in their inputs, control inputs and attrs.
"""

from __future__ import annotations

import numpy as np

from pbconv.base import shapes
from pbconv.graph import Node, Ref, Tensor
from pbconv.graph.subgraph import FEEDABLE
from pbconv.kernel import registry
from pbconv.kernel.binding import is_pure
from pbconv.rewrite.editor import Editor, as_identity, rule
from pbconv.rewrite.matcher import operand_pairs, scalar_of

_NEVER_MERGED = FEEDABLE | {"Identity", "IdentityN", "LoopCond"}


@rule("Mul", "RealDiv", "Sub", "AddV2", needs_constant=True)
def drop_neutral_operands(node: Node, editor: Editor) -> Node | None:
    """Remove multiplying by one and adding zero."""
    neutral = float(node.op in ("Mul", "RealDiv"))
    for x, operand in operand_pairs(node):
        if scalar_of(operand, editor) == neutral:
            shape, extent = editor.fact(x).shape, editor.fact(operand).shape
            if not extent or (shape is not None and len(extent) <= len(shape)):
                return as_identity(node, [x])
    return None


@rule("Mul", after=["RandomUniform"])
def drop_idle_dropout(node: Node, editor: Editor) -> Node | None:
    """Remove a dropout that keeps everything."""
    for x, mask in operand_pairs(node):
        noise = _noise_of_full_mask(mask, editor)
        if noise is None:
            continue
        shape = editor.fact(x).shape
        measured = editor.producer(noise.inputs[0], "Shape")
        if (measured and measured.inputs[0] == x) or (
            shapes.is_static(shape) and shape == editor.fact(mask).shape
        ):
            return as_identity(node, [x])
    return None


def _noise_of_full_mask(mask: Ref, editor: Editor) -> Node | None:
    """Match floor(1 + noise) and cast(noise >= 0)."""
    outer = editor.producer(mask, "Floor", "Cast")
    if outer is None:
        return None
    op, bound = ("AddV2", 1) if outer.op == "Floor" else ("GreaterEqual", 0)
    if inner := editor.producer(outer.inputs[0], op):
        for noise, operand in operand_pairs(inner):
            if scalar_of(operand, editor) == bound and editor.fact(operand).shape == ():
                return editor.producer(noise, "RandomUniform")
    return None


@rule("CheckNumerics", "Print")
def drop_debugging(node: Node, editor: Editor) -> Node | None:
    """Remove CheckNumerics and Print."""
    return as_identity(node, node.inputs[:1])


@rule("Transpose")
def merge_transposes(node: Node, editor: Editor) -> Node | None:
    """Make one Transpose of two in a row."""
    if not (first := editor.producer(node.inputs[0], "Transpose")):
        return None
    inner, outer = editor.fact(first.inputs[1]).value, editor.fact(node.inputs[1]).value
    if inner is None or outer is None or inner.shape != outer.shape:
        return None
    order = editor.add_constant(inner[outer].astype(outer.dtype), node.inputs[1])
    return node.replace(inputs=(first.inputs[0], order))


@rule()
def merge_duplicates(node: Node, editor: Editor) -> Node | None:
    """Compute once what several nodes compute alike, and keep one of equal constants."""
    op = registry.find(node.op)
    if not op or not node.dtypes or node.op in _NEVER_MERGED:
        return None
    if not is_pure(op, [editor.fact(ref) for ref in node.inputs]):
        return None
    value = node.attrs.get("value")
    if isinstance(value, Tensor) and value.dtype.kind == "handle":
        return None
    content = hash(_content(value)) if isinstance(value, Tensor) else None
    key = (node.op, node.inputs, node.controls, repr(sorted(node.attrs.items())), content)
    for twin in editor.seen[key]:
        if editor.nodes.get(twin.name) is twin and _have_same_attrs(node, twin):
            return as_identity(node, [Ref(twin.name, port) for port in range(len(node.dtypes))])
    editor.seen[key].append(node)
    return None


def _have_same_attrs(node: Node, twin: Node) -> bool:
    """For nodes whose attrs print alike, which leaves out values and the attrs of functions."""
    return all(
        _content(value) == _content(twin.attrs[name])
        if isinstance(value, Tensor)
        else value == twin.attrs[name]
        for name, value in node.attrs.items()
    )


def _content(tensor: Tensor) -> bytes | tuple[bytes, ...]:
    values = tensor.stored_values()
    return tuple(values) if values.dtype == object else np.ascontiguousarray(values).tobytes()
