"""Layers made channels first, for a target that has them only so.

A layer goes between two Transposes. The second is not made yet: each op that follows works on the
layer's own result where it can, and so the Transpose sinks down the graph until the next layer's
cancels it. The graph's own Transposes sink and merge in the same way.

This assumes a prepared function, which has no control edges. Few passes can follow it: a node keeps
its name though its result is transposed, and a resize or an LRN has no attr to say its layout.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from pbconv.base import shapes
from pbconv.decompose.array.slicing import sliced_axes
from pbconv.graph import Function, Node, Ref
from pbconv.infer.forward import Inferred
from pbconv.kernel import registry
from pbconv.kernel.facts import Fact
from pbconv.passes.layout import permutations as perms
from pbconv.passes.layout.permutations import Perm, inverse, without_axes
from pbconv.passes.layout.rebuilding import Rebuilder
from pbconv.passes.learned_ranges import LEARNED_GRID
from pbconv.rewrite.builder import Value

_FORMATS = {"NHWC": "NCHW", "NDHWC": "NCDHW"}
_WITHOUT_FORMAT = ("ResizeBilinear", "ResizeNearestNeighbor", "LRN")
_BROADCASTING = ("Equal", "NotEqual", "BiasAdd")


class View(NamedTuple):
    """A tensor as `source` with a Transpose that is still to be made, if `perm` is not empty."""

    source: Value
    perm: Perm = ()

    def transposed(self, perm: Sequence[int]) -> View:
        merged = tuple(self.perm[axis] for axis in perm) if self.perm and perm else tuple(perm)
        merged = merged if perm else self.perm
        return View(self.source, () if list(merged) == sorted(merged) else merged)


def to_channels_first(
    function: Function,
    inferred: Inferred,
    inputs: Sequence[bool] = (),
    outputs: Sequence[bool] = (),
) -> tuple[Function, Inferred]:
    """`inputs` and `outputs` say which of the function's own are to be NCHW too."""
    sinker = _Sinker(function, inferred)
    turned = {name for name, is_turned in zip(function.args, inputs) if is_turned}
    for node in function.body.nodes.values():
        sinker.visit(node, node.name in turned)
    views = [sinker.views[ref] for ref in function.results]
    for at in np.flatnonzero(outputs):
        views[at] = views[at].transposed(perms.to_channels_first(4))
    return sinker.finished([sinker.made(view).ref for view in views])


class _Sinker(Rebuilder):
    def __init__(self, function: Function, inferred: Inferred) -> None:
        super().__init__(function)
        self.views: dict[Ref, View] = {}
        """For each tensor of the old graph."""
        self._old = inferred
        self._made: dict[tuple[Ref, Perm], Value] = {}

    def visit(self, node: Node, is_turned_input: bool) -> None:
        self.begin(node)
        views, results = [self.views[ref] for ref in node.inputs], None
        if is_turned_input:
            results = self.redone(node, [], perms.to_channels_last(4))
        elif rewrite := _rewrite_for(node, views):
            results = rewrite(self, node, views)
        results = results or self.redone(node, views)
        self.views |= {Ref(node.name, port): view for port, view in enumerate(results)}

    def shape(self, ref: Ref) -> shapes.Shape:
        return self._old[ref].shape

    def made(self, view: View) -> Value:
        x, perm = dataclasses.replace(view.source, builder=self.b), view.perm
        if perm and (x.ref, perm) not in self._made:
            array = x.constant
            self._made[x.ref, perm] = (
                x.transpose(perm)
                if array is None
                else self.b.constant(array.transpose(perm), x.dtype)
            )
        return self._made[x.ref, perm] if perm else x

    def redone(
        self, node: Node, inputs: Sequence[Any], perm: Perm = (), **attrs: Any
    ) -> list[View]:
        """`node` on other inputs, which are Views or constants. `perm` gives its old results."""
        refs = [
            (self.made(x) if isinstance(x, View) else self.b.constant(x, self._old[old].dtype)).ref
            for x, old in zip(inputs, node.inputs)
        ]
        attrs = {**node.attrs, **attrs} if attrs else node.attrs  # type: ignore[assignment]
        self.nodes[node.name] = node.replace(inputs=tuple(refs), attrs=attrs, controls=())
        facts = self._old.facts[node.name][: len(node.dtypes or ())]
        if perm:
            back = inverse(perm)
            facts = tuple(Fact(f.dtype, f.shape and tuple(f.shape[a] for a in back)) for f in facts)
        self.inferred.facts[node.name] = facts
        values = [Value(self.b, Ref(node.name, port), fact) for port, fact in enumerate(facts)]
        return [View(x).transposed(perm) for x in values]

    def reordered(self, vector: View, order: Sequence[int]) -> Any:
        """Of a tensor with a row for each axis, as an input for `redone`."""
        array = vector.source.constant
        return View(self.made(vector).take(list(order))) if array is None else array[list(order)]


_Rewrite = Callable[[_Sinker, Node, list[View]], list[View] | None]
"""Gives the node's results, or None if it needs its inputs as they were."""


def _rewrite_for(node: Node, views: Sequence[View]) -> _Rewrite | None:
    op = registry.find(node.op)
    if not op:
        return None
    if node.op in _WITHOUT_FORMAT or (op.images and node.op != "BiasAdd"):
        return _layer
    if op.elementwise or node.op in _BROADCASTING or LEARNED_GRID in node.attrs:
        return _elementwise
    if node.op in _OF_ANY_INPUTS:
        return _OF_ANY_INPUTS[node.op]
    if not views or not views[node.op == "Split"].perm:
        return None
    return _BY_OP.get(node.op) or (_over_axes if op.over_axes else _per_axis if op.pads else None)


def _layer(s: _Sinker, node: Node, views: list[View]) -> list[View]:
    op, layout = registry.find(node.op), node.attrs.get("data_format", "NHWC")
    assert op
    order, inputs = perms.to_channels_first(len(layout)), list[Any](views)
    for at in op.images or (0,):
        inputs[at] = views[at].transposed(order)
    for at in op.per_axis:
        if views[at].source.fact.shape != (2,):
            inputs[at] = s.reordered(views[at], order)
    attrs: dict[str, Any] = {"data_format": _FORMATS[layout]}
    for name in ("strides", "dilations", "ksize", "explicit_paddings"):
        if node.attrs.get(name):
            attrs[name] = tuple(
                np.reshape(node.attrs[name], (len(order), -1))[[*order]].ravel().tolist()
            )
    return s.redone(node, inputs, inverse(order), **attrs)


def _in_one_layout(s: _Sinker, views: Sequence[View]) -> tuple[list[View], Perm] | None:
    """Operands that broadcast, in the layout that one of them has before its Transpose."""
    found = [view.perm for view in views if view.perm]
    images = [
        perm for perm in found if len(perm) >= 4 and perm == perms.to_channels_last(len(perm))
    ]
    perm, operands = (images or found or [()])[0], []
    for view in views if perm else ():
        x, shape = view.source, view.source.fact.shape
        if shape is None or len(shape) > len(perm):
            return None
        if len(shape) < len(perm) and set(shape) <= {1}:
            operands.append(view)
            continue
        # An image is worth a Transpose of the other operand, as a convolution is likely to follow.
        if not (images or view.perm == perm or x.fact.constant):
            return None
        if missing := len(perm) - len(shape):
            x = s.made(view)
            if x.constant is not None:
                x = s.b.constant(x.constant[(None,) * missing], x.dtype)
            view = View(x[(None,) * missing] if x.constant is None else x)
        operands.append(view.transposed(inverse(perm)))
    return (operands, perm) if perm else None


def _elementwise(s: _Sinker, node: Node, views: list[View]) -> list[View] | None:
    if node.op == "BiasAdd" and node.attrs["data_format"] != "NHWC":
        return None
    shared = _in_one_layout(s, views)
    return shared and s.redone(node, *shared)


def _moved_axes(axes: Any, perm: Perm) -> Any:
    return np.asarray(np.array(perm)[axes])


def _over_axes(s: _Sinker, node: Node, views: list[View]) -> list[View] | None:
    """Reductions, running totals, reversals and SplitV."""
    (x, perm), axes, shape = views[0], views[-1].source.constant, s.shape(Ref(node.name))
    if axes is None or shape is None:
        return None
    axes = _moved_axes(axes, perm)
    left = perm if len(shape) == len(perm) else without_axes(perm, axes.ravel().tolist())
    return s.redone(node, [View(x), *views[1:-1], axes], left)


def _per_axis(s: _Sinker, node: Node, views: list[View]) -> list[View]:
    """Pads, Tile and Slice, whose next inputs have a row for each axis."""
    (x, perm), *others = views
    rows = [s.reordered(v, inverse(perm)) if v.source.fact.shape != () else v for v in others]
    return s.redone(node, [View(x), *rows], perm)


def _transpose(s: _Sinker, node: Node, views: list[View]) -> list[View] | None:
    order = views[1].source.constant
    if order is None or views[0].source.fact.shape is None:
        return None
    return [views[0].transposed([axis % len(order) for axis in order.tolist()])]


def _concat(s: _Sinker, node: Node, views: list[View]) -> list[View] | None:
    axis, shared = views[-1].source.constant, _in_one_layout(s, views[:-1])
    if axis is None or not shared:
        return None
    return s.redone(node, [*shared[0], _moved_axes(axis, shared[1])], shared[1])


def _pack(s: _Sinker, node: Node, views: list[View]) -> list[View] | None:
    if not (shared := _in_one_layout(s, views)):
        return None
    axis = node.attrs["axis"] % (len(shared[1]) + 1)
    perm = perms.with_axis(shared[1], axis)
    return s.redone(node, shared[0], perm, axis=perm[axis])


def _expand_dims(s: _Sinker, node: Node, views: list[View]) -> list[View] | None:
    (x, perm), given = views[0], views[1].source.constant
    if given is None:
        return None
    axis = given.item() % (len(perm) + 1)
    perm = perms.with_axis(perm, axis)
    return s.redone(node, [View(x), perm[axis]], perm)


def _split(s: _Sinker, node: Node, views: list[View]) -> list[View] | None:
    axis, (x, perm) = views[0].source.constant, views[1]
    return None if axis is None else s.redone(node, [_moved_axes(axis, perm), View(x)], perm)


def _unpack(s: _Sinker, node: Node, views: list[View]) -> list[View]:
    ((x, perm),) = views
    axis = perm[node.attrs["axis"]]
    return s.redone(node, [View(x)], without_axes(perm, [axis]), axis=axis)


def _squeeze(s: _Sinker, node: Node, views: list[View]) -> list[View] | None:
    ((x, perm),) = views
    axes = tuple(perm[axis] for axis in node.attrs["squeeze_dims"])
    return s.redone(node, [View(x)], without_axes(perm, axes), squeeze_dims=axes) if axes else None


def _gather(s: _Sinker, node: Node, views: list[View]) -> list[View] | None:
    (x, perm), indices, axis = views[0], views[1], views[2].source.constant
    shape = indices.source.fact.shape
    if axis is None or node.attrs["batch_dims"] or shape is None or len(shape) > 1:
        return None
    moved = perm[axis.item()]
    return s.redone(node, [View(x), indices, moved], perm if shape else without_axes(perm, [moved]))


def _strided_slice(s: _Sinker, node: Node, views: list[View]) -> list[View] | None:
    """Its bounds are rewritten with an entry for each axis. The entry past the last is a filler."""
    (x, perm), count = views[0], shapes.size(views[3].source.fact.shape)
    if count is None or node.attrs["new_axis_mask"]:
        return None
    places = {perm[axis]: place for _, place, axis in sliced_axes(len(perm), count, node)}
    order = [places.get(axis, count) for axis in range(len(perm))]
    masks = {"ellipsis_mask": 0}
    for name, filler in (("begin_mask", 1), ("end_mask", 1), ("shrink_axis_mask", 0)):
        bits = [node.attrs[name] >> place & 1 if place < count else filler for place in order]
        masks[name] = sum(bit << axis for axis, bit in enumerate(bits))
    bounds = [
        View(s.b.concat([s.made(v), [1]], 0).take(order))
        if (array := v.source.constant) is None
        else np.append(array, 1)[order]
        for v in views[1:]
    ]
    dropped = [axis for axis in range(len(perm)) if masks["shrink_axis_mask"] >> axis & 1]
    return s.redone(node, [View(x), *bounds], without_axes(perm, dropped), **masks)


def _reshape(s: _Sinker, node: Node, views: list[View]) -> list[View] | None:
    """One that keeps the batch, and splits or merges known axes. Merging axes need an order."""
    (x, perm), before, after = views[0], s.shape(node.inputs[0]), s.shape(Ref(node.name))
    if not before or not after or before[0] != after[0]:
        return None
    old, new = before[1:], after[1:]
    if not (shapes.is_static(old) and shapes.is_static(new) and new):
        return None
    if shapes.size(old) != shapes.size(new) or 0 in before:
        return None
    matched = [([0], [0]), *perms.matched_axes(old, new)]
    groups = sorted(([perm[axis] for axis in taken], made) for taken, made in matched)
    source = View(x).transposed([axis for taken, _ in groups for axis in taken])
    order = [axis for _, made in groups for axis in made]
    return s.redone(node, [source, [after[axis] or -1 for axis in order]], inverse(order))


def _shape(s: _Sinker, node: Node, views: list[View]) -> list[View]:
    ((x, perm),) = views
    return [View(s.b.Shape(x, out_type=node.attrs["out_type"]).take(list(perm)))]


_OF_ANY_INPUTS = {"Transpose": _transpose, "ConcatV2": _concat, "Pack": _pack}
# Softmax is not among them: runtimes take many times longer over any axis but the last.
_BY_OP: dict[str, _Rewrite] = {
    "Identity": lambda s, node, views: views,
    "Size": lambda s, node, views: s.redone(node, [View(views[0].source)]),
    "Shape": _shape,
    "Unpack": _unpack,
    "Split": _split,
    "ExpandDims": _expand_dims,
    "Squeeze": _squeeze,
    "Reshape": _reshape,
    "GatherV2": _gather,
    "StridedSlice": _strided_slice,
    "Slice": _per_axis,
    "Tile": _per_axis,
}
