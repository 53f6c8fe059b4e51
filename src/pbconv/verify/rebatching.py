"""A part with another batch size, and what the original says that it must give."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError, UnsupportedError, printable
from pbconv.graph import Function, ShapeAttr
from pbconv.model.parts import Part, Reference
from pbconv.passes.editing.batch import change_batch
from pbconv.passes.editing.items import with_open_items
from pbconv.passes.simplify.flatten import flatten
from pbconv.rewrite.passes import Rewriter
from pbconv.runtime.run import Observer
from pbconv.schema.functions import Functions, Instance
from pbconv.verify.coverage import dependent_results


def rebatch(part: Part, size: int | None) -> list[Function]:
    """The batch is the first axis of the input of the highest rank, and of those that match it.

    Gives the functions that it has changed.
    """
    ranked = [end for end in part.inputs if end.shape and not end.is_optional]
    if not ranked:
        raise PbconvError("no input has a known rank, so none has a batch; use --input-shape")
    old = (max(ranked, key=lambda end: len(end.shape or ())).shape or ())[0]
    batched = {end.name: end for end in ranked if end.shape and end.shape[0] == old}
    changed: list[Function] = []
    if old is None or old == size:
        nodes = dict(part.function.body.nodes)
        for end in batched.values():
            node = nodes[end.new.node]
            shape = ShapeAttr((size, *(end.shape or ())[1:]))
            nodes[node.name] = node.replace(attrs={**node.attrs, "shape": shape})
        part.function = dataclasses.replace(
            part.function, body=part.function.body.with_nodes(nodes)
        )
    elif old == 0:
        raise PbconvError("the batch size is 0, so nothing shows which sizes depend on it")
    else:
        changed = _change(
            part, [end.new.node for end in batched.values()], old, size, list(batched)
        )
    part.inputs = [
        dataclasses.replace(end, shape=(size, *(end.shape or ())[1:]))
        if end.name in batched
        else end
        for end in part.inputs
    ]
    part.changes["batch"] += len(batched)
    return changed


def _change(
    part: Part, nodes: Sequence[str], old: int, size: int | None, names: Sequence[str]
) -> list[Function]:
    functions = part.survey.functions
    rewriter = Rewriter(part.function, functions, keep=part.end_nodes, skip=["drop_dead_branches"])
    rewriter.run(flatten())
    part.changes += rewriter.applied
    function = rewriter.function
    called = [found.function for found in functions.reachable(Instance(function, [], set()))][1:]
    opened = [(found, with_open_items(found, old)) for found in called if not found.parameters]
    changed = [new for found, new in opened if new is not found]
    library = {**function.body.functions, **{found.name: found for found in changed}}
    body = dataclasses.replace(function.body, functions=library)
    part.function, axes, count = change_batch(
        dataclasses.replace(function, body=body), Functions(library), nodes, old, size
    )
    part.changes["batch"] += count
    for index in sorted(dependent_results(part.function, nodes, by_size=False)):
        if axes[index] is None:
            raise UnsupportedError(
                printable(f"cannot change the batch size: output {part.outputs[index].name} ")
                + "would not have one result for each item"
            )
    before = part.reference or dataclasses.replace(part).expected
    part.reference = partial(_in_old_batches, before, names, old, axes)
    part.telling_batch = old + 1
    return changed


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
    first = pieces[0]
    if axis is None or axis >= first.ndim:
        return first
    try:
        joined = np.concatenate(pieces, axis)
    except ValueError:
        raise PbconvError("an output's shape differs from batch to batch") from None
    filling = (len(pieces) * old - count) * pieces[-1].shape[axis] // old
    return joined.take(range(joined.shape[axis] - filling), axis)
