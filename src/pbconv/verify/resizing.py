"""Checking that a graph with new input shapes has none of the old sizes baked in.

The original cannot run on the new sizes, so results cannot be compared. Instead it runs on the old
ones, and each node must treat the new sizes as it did those: what read a whole axis still does.
"""

from __future__ import annotations

import dataclasses
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from pbconv.analysis.sizing import Sizer
from pbconv.base import shapes
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError, printable
from pbconv.base.phrases import abridged
from pbconv.graph import Node, Ref
from pbconv.model.parts import Part
from pbconv.ops.state.list_values import TensorList
from pbconv.passes.editing.sizes import is_folded_shape
from pbconv.runtime.run import Observer
from pbconv.schema.functions import Instance
from pbconv.schema.op_sets import DIVISIONS, RESIZES
from pbconv.verify.coverage import Watcher, bodies
from pbconv.verify.verifier import Unfaithful

Sizes = tuple[int, ...]

_SLICES = ("Slice", "StridedSlice")
_GATHERS = ("Gather", "GatherV2")
_LIST_READS = ("TensorListGetItem", "TensorArrayReadV3", "TensorArrayReadV2", "TensorArrayRead")
_MOST_SETTINGS = 64
_AVERAGES = ("AvgPool", "AvgPool3D")
_REMEDY = "Export the model from TensorFlow again, with the new shape"


class Resized:
    """Becomes the `reference` of a part whose inputs had other shapes in `original`."""

    def __init__(self, part: Part, original: Part, updated: Sequence[str]) -> None:
        self._resized = dataclasses.replace(part)
        self.part, part.reference = part, self
        self._updated = updated
        nodes = (node for body in bodies(part.function) for node in body.values())
        self._constants = {node.name for node in nodes if node.op == "Const"}
        self._original = original
        self._failure: PbconvError | None = None
        self._took_new_sizes = False
        self._unchanged = {
            (end, axis): was
            for end, old in zip(part.inputs, original.inputs)
            for axis, (size, was) in enumerate(zip(end.shape or (), old.shape or ()))
            if size is None and was
        }
        """The dimensions that have become dynamic, and have only had their old size so far."""

    def __call__(self, feeds: Mapping[str, Any], observer: Observer | None) -> list[Array]:
        declared = {end.name: end.shape for end in self._original.inputs}
        fitted = {name: _fitted(x, declared.get(name)) for name, x in feeds.items()}
        if all(fitted[name] is x for name, x in feeds.items()):
            return self._original.expected(feeds, observer)
        before, now = (_Trace(x, self._constants) for x in (Watcher(math.inf, fitted), observer))
        self._original.expected(_with_fitted_lengths(fitted, feeds), before)
        try:
            results = self._resized.expected(feeds, now)
        except PbconvError as error:
            self._failure = self._failure or error
            raise
        self._took_new_sizes = True
        for (end, axis), was in list(self._unchanged.items()):
            if end.name in feeds and feeds[end.name].shape[axis] != was:
                del self._unchanged[end, axis]
        images = [{1, *x.shape} for x in fitted.values()]
        for node, fault in _baked_sizes(before, now, images):
            message = f"node {node.name} ({node.op}) has the old size baked in: {fault}"
            raise Unfaithful(printable(f"{message}. {_REMEDY}"))
        return results

    def conclusion(self) -> Iterator[str]:
        """The caveats, after verifying. Raises if the graph needs one of its old sizes."""
        cause: object = None if self._took_new_sizes else self._failure
        part = self._resized
        known = {end.new.node: end.shape for end in part.inputs}
        sizer = Sizer(Instance(part.function, [], set()), part.survey.functions, known)
        olds = {new.new.node: old.shape for new, old in zip(part.inputs, self._original.inputs)}
        for (end, axis), was in self._unchanged.items():
            pairs = enumerate(zip(end.shape or (), olds[end.new.node] or ()))
            doubled = tuple(2 * was if i == axis else size or old for i, (size, old) in pairs)
            cause = cause or sizer.problem({**known, end.new.node: doubled})
            yield f"axis {axis} of {end.name} was only tried with its old size"
        if cause:
            raise PbconvError(
                f"the graph needs its old sizes, so nothing is written: {cause}. {_REMEDY}"
            )
        if self._updated:
            yield printable(f"the sizes in {abridged(self._updated, 3)} now follow the input's")
        if self._took_new_sizes:
            yield "the original takes only the old sizes; no node seems to depend on them"


def _fitted(value: Array, declared: shapes.Shape) -> Array:
    """Cropped or repeated to the declared sizes."""
    if declared is not None and len(declared) != value.ndim:
        return np.resize(value, [size or 1 for size in declared])
    for axis, size in enumerate(declared or ()):
        if size is not None and size != value.shape[axis] > 0:
            value = value.take(range(size), axis, mode="wrap")
    return value


def _with_fitted_lengths(
    fitted: Mapping[str, Array], feeds: Mapping[str, Array]
) -> dict[str, Array]:
    """A vector of integers that go up to a new size most likely holds sequence lengths."""
    old = {
        n: was for name, x in feeds.items() for n, was in zip(x.shape[1:], fitted[name].shape[1:])
    }
    return {
        name: np.minimum(x, old.get(x.max(), x.max()))
        if x.ndim == 1 and x.dtype.kind == "i" and x.size
        else x
        for name, x in fitted.items()
    }


class _Seen(NamedTuple):
    node: Node
    source: Sizes
    """Of its first input. A list has one size, its length."""
    result: Sizes
    folded_shapes: list[Sizes]
    """The values that it takes from nodes named as `tf.shape` names them."""
    picked: list[int]
    """The sizes that a slice takes from those."""
    settings: dict[int, list[Any]]
    """The flat values of its small constant inputs, by position."""
    summed: int
    """How many values a Sum has added up for each of its own, or 0 if it follows from none."""
    divisors: list[float]
    """The constants by which those values, or their sum, have just been divided."""


class _Trace:
    """An observer that keeps each node's first shapes, and how much is read of each tensor."""

    def __init__(self, onward: Observer | None, constants: set[str]) -> None:
        """`constants` names the Const nodes, which a run does not show."""
        self._onward = onward
        self.nodes: dict[tuple[str, int], _Seen] = {}
        self.read: Counter[tuple[Ref, int]] = Counter()
        self._constants = constants
        self._is_constant: dict[tuple[str, int], bool] = {}

    def __call__(
        self, node: Node, inputs: Sequence[Array], outputs: list[Array], seconds: float, depth: int
    ) -> None:
        if self._onward:
            self._onward(node, inputs, outputs, seconds, depth)
        is_constant = [
            self._is_constant.get((ref.node, depth), ref.node in self._constants)
            for ref in node.inputs
        ]
        self._is_constant[node.name, depth] = set(is_constant) == {True}
        if not inputs or not outputs:
            return
        source, result = np.shape(inputs[0]), np.shape(outputs[0])
        if node.op in _LIST_READS:
            source, result = (_length(inputs[0].ravel()[0]),), ()
        if node.op in (*_SLICES, *_GATHERS, *_LIST_READS):
            self.read[node.inputs[0], depth] += math.prod(result)
        folded = [
            tuple(x.tolist())
            for ref, x in zip(node.inputs, inputs)
            if is_folded_shape(ref.node) and np.ndim(x) == 1
        ]
        picked = np.ravel(outputs[0]).tolist() if folded and node.op in _SLICES else []
        if (node.name, depth) in self.nodes:
            return
        settings = {
            position: np.ravel(x).tolist()
            for position, (x, is_fixed) in enumerate(zip(inputs, is_constant))
            if is_fixed and 0 < np.size(x) <= _MOST_SETTINGS and np.asarray(x).dtype.kind in "iuf"
        }
        if node.op == "Split":
            source = np.shape(inputs[1])
        seen = _Seen(node, source, result, folded, picked, settings, 0, [])
        self.nodes[node.name, depth] = self._with_sums(seen, depth)

    def _with_sums(self, seen: _Seen, depth: int) -> _Seen:
        """A sum is followed through the nodes that keep its size, and a division for one node."""
        node, size = seen.node, math.prod(seen.result)
        sources = [x for ref in node.inputs if (x := self.nodes.get((ref.node, depth)))]
        if node.op == "Sum":
            divisors = [n for x in sources if not x.summed for n in x.divisors]
            return seen._replace(summed=math.prod(seen.source) // max(size, 1), divisors=divisors)
        summed = max((x.summed for x in sources if math.prod(x.result) == size), default=0)
        scalars = {at: x[0] for at, x in seen.settings.items() if len(x) == 1 and x[0]}
        divisors = [1 / x for x in scalars.values()] if node.op == "Mul" else []
        if node.op in DIVISIONS and 1 in scalars:
            divisors = [scalars[1]]
        return seen._replace(summed=summed, divisors=divisors)


def _length(handle: Any) -> int:
    return handle.length if isinstance(handle, TensorList) else len(getattr(handle, "items", ()))


def _baked_sizes(before: _Trace, now: _Trace, images: list[set[int]]) -> Iterator[tuple[Node, str]]:
    pairs = [(old, now.nodes[key], key[1]) for key, old in before.nodes.items() if key in now.nodes]
    changed = {old.source: new.source for old, new, _ in pairs if old.source != new.source}
    for old, new, depth in pairs:
        node = old.node
        if fault := _keeps_a_shape(old, new, changed) or _keeps_a_count(old, new):
            yield node, fault
        if old.source == new.source or len(old.source) != len(new.source):
            continue
        was, given = shapes.show(old.source), shapes.show(new.source)
        result = shapes.show(new.result)
        read = before.read[node.inputs[0], depth], now.read[node.inputs[0], depth]
        if node.op in _LIST_READS and old.source[0] == read[0] == read[1] < new.source[0]:
            yield node, f"its loop still reads {read[1]} of {new.source[0]} steps"
        if node.op in (*_SLICES, *_GATHERS) and _reads_a_part(old, new, *read):
            yield node, f"it took all of {was}, but takes only part of {given}"
        if _keeps_an_end(old, new):
            yield node, f"it counted to the end of {was}, and counts no further in {given}"
        if node.op == "Reshape" and _regroups(old, new):
            yield node, f"it made {shapes.show(old.result)} of {was}, but makes {result} of {given}"
        if node.op in _AVERAGES and _is_global(old) and not _is_global(new):
            yield node, f"it averaged over all of {was}, but its window does not fit {given}"
        is_kept = old.source[1:3] != new.source[1:3] and old.result[1:3] == new.result[1:3]
        # Resizing the image itself to a fixed size is preprocessing, and is meant.
        is_input = any(sizes.issuperset(old.source[1:]) for sizes in images)
        if node.op in RESIZES and is_kept and not is_input:
            yield node, f"it still resizes to {result}, though its input went from {was} to {given}"


def _keeps_a_shape(old: _Seen, new: _Seen, changed: Mapping[Sizes, Sizes]) -> str | None:
    """TensorFlow turns `tf.shape` of a static shape into a constant."""
    for shape in new.folded_shapes:
        if shape in changed and shape in old.folded_shapes and len(shape) > 1:
            steady = {was for was, size in zip(shape, changed[shape]) if was == size}
            if not steady.issuperset(new.picked or shape):
                return f"it reads the constant shape {shapes.show(shape)}"
    return None


def _keeps_a_count(old: _Seen, new: _Seen) -> str | None:
    """As in a mean or a variance that is written out."""
    counts = {old.summed, old.summed - 1} - {-1, 0, 1} if old.summed != new.summed else ()
    for count, divisor in product(counts, set(old.divisors) & set(new.divisors)):
        if math.isclose(divisor, count, rel_tol=1e-6):
            return f"it divides by {count} a sum that had {old.summed} terms, and has {new.summed}"
    return None


def _keeps_an_end(old: _Seen, new: _Seen) -> bool:
    """Whether a constant is the old length of an axis that has changed, or its last index."""
    op, attrs = old.node.op, old.node.attrs
    fixed = {at: x for at, x in old.settings.items() if new.settings.get(at) == x}
    rank = len(old.source)
    # The lengths that the constants stand for, by axis.
    ends: list[tuple[int, int]] = []
    if op == "Slice" and {1, 2} <= fixed.keys():
        ends = [(i, a + n) for i, (a, n) in enumerate(zip(fixed[1], fixed[2])) if a and n > 0]
    elif op == "StridedSlice" and 1 in fixed:
        stops = fixed.get(2, [0] * len(fixed[1]))
        is_new = [attrs["new_axis_mask"] >> i & 1 for i in range(len(stops))]
        axis = 0
        for i, (start, stop) in enumerate(zip(fixed[1], stops)):
            if attrs["ellipsis_mask"] >> i & 1:
                axis = rank - is_new[i + 1 :].count(0)
            elif not is_new[i]:
                if start > 0 and not attrs["begin_mask"] >> i & 1:
                    ends += [(axis, start + 1)] + [(axis, stop)] * (~attrs["end_mask"] >> i & 1)
                axis += 1
    elif op in _GATHERS and 1 in fixed and max(fixed[1]) > 0:
        ends = [(fixed.get(2, [0])[0], max(fixed[1]) + 1)]
    elif op == "TopKV2" and 1 in fixed:
        ends = [(-1, fixed[1][0])]
    elif op == "ReverseSequence" and 1 in fixed:
        ends = [(attrs["seq_dim"], max(fixed[1]))]
    elif op == "Split" and 0 in fixed:  # Into one piece for each step, as in a static RNN.
        ends = [
            (axis := fixed[0][0], old.source[axis] * (old.result[axis] == 1 < attrs["num_split"]))
        ]
    return any(old.source[axis] == end != new.source[axis] for axis, end in ends)


def _reads_a_part(old: _Seen, new: _Seen, read_before: int, read_now: int) -> bool:
    grown = [(axis, was) for axis, (was, n) in enumerate(zip(old.source, new.source)) if was < n]
    keeps_axes = len(old.result) == len(old.source) and old.node.op in _SLICES
    if keeps_axes and any(old.result[axis] == new.result[axis] == was for axis, was in grown):
        return True
    was_whole = read_before == math.prod(old.source)
    return was_whole and bool(grown) and read_now < math.prod(new.source)


def _regroups(old: _Seen, new: _Seen) -> bool:
    """Whether a leading axis that was left alone now has another size, as a -1 may take up."""
    for axis, (was, kept) in enumerate(zip(old.source, old.result)):
        if was != kept:
            break
        if new.source[axis] != new.result[axis]:
            # [1, 1, 3] to [-1, 3] was a merge of the leading axes all along.
            rest = new.result[axis + 1 :]
            return rest != new.source[len(new.source) - len(rest) :]
    return False


def _is_global(seen: _Seen) -> bool:
    window = seen.node.attrs["ksize"]
    return all(extent in (1, size) for size, extent in zip(seen.source, window)) and max(window) > 1
