"""The loss of connectionist temporal classification, and its gradient."""

from __future__ import annotations

from itertools import groupby

import numpy as np

from pbconv.base import limits, shapes
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError
from pbconv.base.shapes import Shape
from pbconv.graph import Node
from pbconv.kernel.registry import op
from pbconv.ops.nn.activations import log_softmax
from pbconv.ops.sparse.tensors import check_ordered, check_within, count_and_rank


def _loss_and_gradient(logits: Shape, indices: Shape, values: Shape, lengths: Shape) -> list[Shape]:
    steps, batch, classes = shapes.with_rank(logits, 3, "inputs")
    if 0 in (steps, batch, classes):
        raise PbconvError(f"inputs must not be empty, but has shape {shapes.show(logits)}")
    count_and_rank(indices, values, (2,))
    (given,) = shapes.with_rank(lengths, 1, "sequence_length")
    batch = shapes.same_dim(batch, given, "the batch sizes of inputs and sequence_length")
    return [(batch,), (steps, batch, classes)]


def _arrivals(logs: Array, path: Array, blank: int, merge_repeated: bool) -> Array:
    """For each step and place on the path, the log of the chance of coming there from the start."""
    may_stay = (path == blank) | merge_repeated
    may_skip = (path[2:] != blank) & ~((path[2:] == path[:-2]) & merge_repeated)
    arrivals = np.full((len(logs), len(path)), -np.inf)
    arrivals[0, :2] = 0
    for step in range(1, len(logs)):
        before = arrivals[step - 1] + logs[step - 1, path]
        now = np.where(may_stay, before, -np.inf)
        now[1:] = np.logaddexp(now[1:], before[:-1])
        now[2:] = np.logaddexp(now[2:], np.where(may_skip, before[:-2], -np.inf))
        arrivals[step] = now
    return arrivals


def _of_one(logits: Array, labels: list[int], blank: int, merge: bool) -> tuple[float, Array]:
    path = np.full(2 * len(labels) + 1, blank)
    path[1::2] = labels
    limits.check_tensor((len(logits), len(path)), 8)
    logs = log_softmax(logits.astype(np.float64))
    onward = _arrivals(logs[::-1], path[::-1], blank, merge)[::-1, ::-1]
    through = _arrivals(logs, path, blank, merge) + logs[:, path] + onward
    likelihood = np.logaddexp.reduce(through[0])
    gradient = np.exp(logs)
    if likelihood > -np.inf:
        np.subtract.at(gradient.T, path, np.exp(through - likelihood).T)
    return -likelihood, gradient


def _usable(labels: list[int], blank: int, classes: int) -> list[int]:
    """Blanks may pad the labels at their end."""
    while labels and (labels[-1] == blank or labels[-1] >= classes):
        labels.pop()
    for label in labels:
        if label == blank or not 0 <= label < classes:
            raise PbconvError(
                f"label {label} must be in [0, {classes}), and not the blank, {blank}"
            )
    return labels


@op("CTCLoss", "CTCLossV2", shape=_loss_and_gradient)
def ctc_loss(
    logits: Array,
    indices: Array,
    values: Array,
    lengths: Array,
    *,
    preprocess_collapse_repeated: bool,
    ctc_merge_repeated: bool,
    ignore_longer_outputs_than_inputs: bool,
    node: Node,
) -> tuple[Array, Array]:
    steps, batch, classes = logits.shape
    blank = classes - 1 if node.op == "CTCLoss" else 0
    check_within(indices, (batch, 2**62))
    check_ordered(indices)
    if ((lengths < 0) | (lengths > steps)).any():
        raise PbconvError(f"sequence_length must be in [0, {steps}], but is {lengths.tolist()}")
    losses, gradient = np.zeros(batch), np.zeros_like(logits)
    for item, length in enumerate(lengths.tolist()):
        given = values[indices[:, 0] == item].tolist()
        if not given:
            raise PbconvError(f"item {item} has no labels")
        labels = [label for label, _ in groupby(given)] if preprocess_collapse_repeated else given
        if not length or (ignore_longer_outputs_than_inputs and len(given) > length):
            continue
        if len(given) > length:  # TensorFlow counts repeats and padding too.
            raise PbconvError(f"item {item} has {len(given)} labels, but only {length} steps")
        labels = _usable(labels, blank, classes)
        losses[item], gradient[:length, item] = _of_one(
            logits[:length, item], labels, blank, ctc_merge_repeated
        )
    return losses, gradient
