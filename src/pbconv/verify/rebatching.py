"""A part with another batch size, and the results that it must give."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pbconv.analysis.sizing import with_arguments
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError
from pbconv.base.shapes import Ranked
from pbconv.graph import Function, ShapeAttr
from pbconv.infer.forward import Inference
from pbconv.infer.symbolic.dims import infer_dims
from pbconv.infer.symbolic.items import batch_axes, independence
from pbconv.infer.symbolic.tensors import Obstacle
from pbconv.kernel.facts import Fact
from pbconv.model.parts import End, Part, Reference
from pbconv.passes.pipelines import for_batch_size
from pbconv.rewrite.library import added_functions
from pbconv.rewrite.passes import Rewriter
from pbconv.runtime.run import Observer
from pbconv.schema.functions import Functions
from pbconv.verify.coverage import dependent_results
from pbconv.verify.verifier import Unfaithful


class Rebatched(NamedTuple):
    functions: list[Function]
    """Those that were changed."""
    obstacle: Obstacle | None = None
    """Why the items are not proven independent, so that only the comparison shows it."""


def rebatch(part: Part, size: int | None) -> Rebatched:
    """The input of the highest rank decides. If its batch is fixed, that is its first axis."""
    ranked = [end for end in part.inputs if end.shape and not end.is_optional]
    if not ranked:
        raise PbconvError("no input has a known rank, so none has a batch; use --input-shape")
    lead = max(ranked, key=lambda end: len(end.shape or ()))
    function, functions, args = _as_function(part)
    found = batch_axes(args, infer_dims(function, functions, args, usual=True))
    axes = {
        end: axis for end, axis in zip(part.inputs, found) if axis is not None and end in ranked
    }
    old = None if lead in axes else (lead.shape or ())[0]
    if lead not in axes:
        axes = {end: 0 for end in ranked if (end.shape or ())[0] == old}
    if old == 0:
        raise PbconvError("the batch size is 0, so nothing shows which sizes depend on it")
    done = Rebatched([]) if old is None or old == size else _change(part, list(axes), old, size)
    nodes = dict(part.function.body.nodes)
    for end, axis in axes.items():
        shape = tuple(size if index == axis else n for index, n in enumerate(end.shape or ()))
        node = nodes[end.new.node]
        nodes[node.name] = node.replace(attrs={**node.attrs, "shape": ShapeAttr(shape)})
        part.inputs = [dataclasses.replace(e, shape=shape) if e is end else e for e in part.inputs]
    part.function = dataclasses.replace(part.function, body=part.function.body.with_nodes(nodes))
    part.changes["batch"] += len(axes)
    return done


def _as_function(part: Part) -> tuple[Function, Functions, list[Fact]]:
    function, args = with_arguments(part.function, {end.new.node: end.shape for end in part.inputs})
    return function, Functions(function.body.functions), args


def _change(part: Part, batched: Sequence[End], old: int, size: int | None) -> Rebatched:
    nodes, names = [end.new.node for end in batched], [end.name for end in batched]
    functions = part.survey.functions
    rewriter = Rewriter(part.function, functions, keep=part.end_nodes, skip=["drop_dead_branches"])
    for_batch_size(rewriter, nodes, old, size)
    part.function = rewriter.function
    part.changes += rewriter.applied
    found = independence(
        *_as_function(part), [0 if end in batched else None for end in part.inputs]
    )
    axes = list(found.outputs)
    if not found.proven:
        per_item = dependent_results(part.function, nodes, by_size=False)
        for index in per_item:
            axes[index] = axes[index] or _grown_axis(part, index, nodes, old)
    before = part.reference or dataclasses.replace(part).expected
    part.reference = partial(_in_old_batches, before, names, old, axes)
    part.telling_batch = old + 1
    return Rebatched(added_functions(part.function), found.obstacle)


def _grown_axis(part: Part, output: int, inputs: Sequence[str], old: int) -> int:
    """Where the batch is not proven to be: on the axis that grows with it, or else the first."""

    def shape_for(size: int) -> Ranked:
        known = {
            e.new.node: (size, *e.shape[1:])
            for e in part.inputs
            if e.shape and e.new.node in inputs
        }
        function, args = with_arguments(part.function, known)
        inferred = Inference(Functions(function.body.functions)).graph(
            function.body, dict(zip(known, args))
        )
        return inferred[function.results[output]].shape or ()

    pairs = enumerate(zip(shape_for(old), shape_for(2 * old)))
    return next((axis for axis, (was, size) in pairs if was != size), 0)


def _in_old_batches(
    original: Reference,
    names: Sequence[str],
    old: int,
    axes: Sequence[int | None],
    feeds: Mapping[str, Any],
    observer: Observer | None,
) -> list[Array]:
    """Run the original on `old` items at a time. The last batch is filled up with other items."""
    count = len(feeds[names[0]])
    runs = []
    for start in range(0, max(count, 1), old):
        batch = {name: _filled_up(feeds[name][start : start + old], old) for name in names}
        runs.append(original({**feeds, **batch}, observer))
    return [_joined(pieces, axis, old, count) for pieces, axis in zip(zip(*runs), axes)]


def _filled_up(items: Array, count: int) -> Array:
    """Not with mere copies, over which a mean or a maximum would pass for the item's own."""
    filling = np.resize(items, (count - len(items), *items.shape[1:]))
    if items.dtype.kind == "f":
        filling *= 2
    elif items.ndim > 1:
        filling = np.roll(filling, 1, axis=1)
    return np.concatenate([items, filling])


def _joined(pieces: Sequence[Array], axis: int | None, old: int, count: int) -> Array:
    if axis is None:
        return pieces[0]
    try:
        joined = np.concatenate(pieces, axis)
    except ValueError:
        raise Unfaithful("an output has no axis with one result for each item") from None
    filling = (len(pieces) * old - count) * pieces[-1].shape[axis] // old
    return joined.take(range(joined.shape[axis] - filling), axis)
