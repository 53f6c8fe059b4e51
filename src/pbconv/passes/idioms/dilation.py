"""A convolution between SpaceToBatchND and BatchToSpaceND, recognized as a dilated one."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from pbconv.base import shapes
from pbconv.base.dtypes import Array
from pbconv.graph import Node, Ref
from pbconv.kernel import registry
from pbconv.kernel.binding import evaluate
from pbconv.rewrite.editor import Editor, rule
from pbconv.rewrite.matcher import Match, OneOf, Op, matches

_CONVOLUTION = "Conv2D DepthwiseConv2dNative Conv3D"
_SPREAD = Op("SpaceToBatchND", "x", "block", "pads")
_LINES = Op("ExpandDims", _SPREAD, "axis", name="expanded")
_DILATED = Op(
    "BatchToSpaceND",
    OneOf(
        Op(_CONVOLUTION, _SPREAD, "filters", name="conv"),
        Op("Squeeze", Op(_CONVOLUTION, _LINES, "filters", name="conv"), name="squeezed"),
    ),
    "same block",
    "crops",
)
# By op: the inputs whose elements it only moves about.
_MOVED = {
    "Pack": slice(None),
    "ConcatV2": slice(-1),
    "StridedSlice": slice(1),
    "Reshape": slice(1),
}
_MOST_STEPS = 8
_MOST_VALUES = 16


@rule("BatchToSpaceND")
def recognize_dilation(node: Node, editor: Editor) -> Node | None:
    """Assumes a plain VALID convolution, and crops that take back a fixed part of the padding."""
    for match in matches(_DILATED, node, editor):
        conv = match.node("conv")
        attrs = _dilated_attrs(match, editor)
        if attrs is None:
            continue
        if "expanded" not in match.refs:
            return node.replace(op=conv.op, inputs=(match["x"], match["filters"]), attrs=attrs)
        image = editor.add_node(match.node("expanded").replace(inputs=(match["x"], match["axis"])))
        product = editor.add_node(conv.replace(inputs=(image, match["filters"]), attrs=attrs))
        return match.node("squeezed").replace(inputs=(product,))
    return None


def _dilated_attrs(match: Match, editor: Editor) -> dict[str, Any] | None:
    conv = match.node("conv")
    attrs, rank = conv.attrs, len(conv.attrs["strides"])
    if attrs["padding"] != "VALID" or not attrs["data_format"].endswith("WC"):
        return None
    if {*attrs["strides"], *attrs["dilations"]} != {1}:
        return None
    block, same_block = (editor.fact(match[name]).value for name in ("block", "same block"))
    margins = _difference(match["pads"], match["crops"], editor)
    if block is None or same_block is None or not np.array_equal(block, same_block):
        return None
    if margins is None or (margins < 0).any():
        return None
    rates, pads = block.tolist(), margins.tolist()
    if "expanded" in match.refs:
        if (axis := _added_axis(match, rank, editor)) is None:
            return None
        rates.insert(axis - 1, 1)
        pads.insert(axis - 1, [0, 0])
    if len(rates) != rank - 2:
        return None
    padding = _padding(pads, rates, editor.fact(match["filters"]).shape)
    if padding["padding"] == "EXPLICIT" and "explicit_paddings" not in attrs:
        return None
    return {**attrs, "dilations": (1, *rates, 1), **padding}


def _added_axis(match: Match, rank: int, editor: Editor) -> int | None:
    """The spatial axis that makes lines into images, if the Squeeze takes just that one away."""
    axis = editor.fact(match["axis"]).value
    if axis is None:
        return None
    added = int(axis.item()) % rank
    squeezed = [dim % rank for dim in match.node("squeezed").attrs["squeeze_dims"]]
    return added if squeezed == [added] and 0 < added < rank - 1 else None


def _padding(pads: list[list[int]], rates: list[int], filters: shapes.Shape) -> dict[str, Any]:
    if not np.any(pads):
        return {"padding": "VALID"}
    if shapes.is_static(filters):
        spans = [(taps - 1) * rate for taps, rate in zip(filters, rates)]
        if pads == [[span // 2, span - span // 2] for span in spans]:
            return {"padding": "SAME"}
    return {"padding": "EXPLICIT", "explicit_paddings": (0, 0, *np.ravel(pads).tolist(), 0, 0)}


def _difference(first: Ref, second: Ref, editor: Editor) -> Array | None:
    """With dynamic shapes both are computed at run time, but their unknown parts may cancel."""
    reader = _SumReader(editor)
    a, b = reader.read(first), reader.read(second)
    if a is None or b is None or not np.array_equal(a.unknowns, b.unknowns):
        return None
    return a.offsets - b.offsets


class _Sums(NamedTuple):
    """A small integer tensor in which each element is an unknown number plus a known one."""

    unknowns: Array
    """Equal labels stand for equal numbers, and 0 for zero."""
    offsets: Array


class _SumReader:
    def __init__(self, editor: Editor) -> None:
        self._editor = editor
        self._read: dict[Ref, _Sums] = {}

    def read(self, ref: Ref, steps: int = _MOST_STEPS) -> _Sums | None:
        fact = self._editor.fact(ref)
        if not shapes.is_static(fact.shape) or (size := int(np.prod(fact.shape))) > _MOST_VALUES:
            return None
        zeros = np.zeros(fact.shape, np.int64)
        if fact.value is not None:
            return _Sums(zeros, fact.value.astype(np.int64))
        if ref not in self._read:
            node = self._editor.producer(ref, "AddV2", *_MOVED) if steps else None
            sums = self._through(node, steps - 1) if node else None
            labels = 1 + len(self._read) * _MOST_VALUES + np.arange(size).reshape(fact.shape)
            self._read[ref] = sums or _Sums(labels, zeros)
        return self._read[ref]

    def _through(self, node: Node, steps: int) -> _Sums | None:
        positions = range(len(node.inputs))[_MOVED.get(node.op, slice(None))]
        read = {at: sums for at in positions if (sums := self.read(node.inputs[at], steps))}
        if len(read) < len(positions):
            return None
        if node.op not in _MOVED and all(sums.unknowns.any() for sums in read.values()):
            return None
        facts = [self._editor.fact(ref) for ref in node.inputs]
        op = registry.find(node.op)
        parts = []
        for part in range(2):
            given = [read[at][part] if at in read else fact.value for at, fact in enumerate(facts)]
            values = [value for value in given if value is not None]
            if op is None or len(values) < len(facts):
                return None
            parts.append(evaluate(op, node, facts, values)[0])
        return _Sums(*parts)
