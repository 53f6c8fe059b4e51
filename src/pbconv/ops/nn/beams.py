"""The end of a beam search in tf.contrib.seq2seq and TensorFlow Addons."""

from __future__ import annotations

import numpy as np

from pbconv.base import shapes
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError
from pbconv.base.shapes import Shape
from pbconv.kernel.registry import op


def _beams(ids: Shape, parents: Shape, lengths: Shape, end_token: Shape) -> Shape:
    both = shapes.merge(ids, parents, "the shapes of step_ids and parent_ids")
    steps, batch, width = shapes.with_rank(both, 3, "step_ids")
    (given,) = shapes.with_rank(lengths, 1, "max_sequence_lengths")
    shapes.with_rank(end_token, 0, "end_token")
    return steps, shapes.same_dim(batch, given, "the batch size and the number of lengths"), width


@op("GatherTree", "Addons>GatherTree", shape=_beams)
def gather_tree(ids: Array, parents: Array, lengths: Array, end_token: int) -> Array:
    """Follow each beam back from its last step. All after its first end token is that token."""
    steps, batch, width = ids.shape
    beams = np.full(ids.shape, end_token, ids.dtype)
    places = np.tile(np.arange(width), (batch, 1))
    for step in reversed(range(steps)):
        live = np.flatnonzero(step < lengths)[:, None]
        chosen = places[live[:, 0]]
        if (outside := chosen[(chosen < 0) | (chosen >= width)]).size:
            raise PbconvError(f"parent_ids must be in [0, {width}), but one is {outside[0]}")
        beams[step, live[:, 0]] = ids[step, live, chosen]
        places[live[:, 0]] = parents[step, live, chosen]
    return np.where(np.logical_or.accumulate(beams == end_token, 0), end_token, beams)
