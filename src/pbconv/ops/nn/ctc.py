"""Decoders for connectionist temporal classification. Logits are [time, batch, classes]."""

from __future__ import annotations

import heapq
import math
from dataclasses import dataclass, field
from itertools import count, groupby

import numpy as np

from pbconv.base import shapes
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError
from pbconv.base.shapes import Shape
from pbconv.kernel.registry import op
from pbconv.ops.nn.activations import log_softmax
from pbconv.ops.sparse.partitions import as_sparse


def _decoded(logits: Shape, lengths: Shape, *, top_paths: int = 1) -> list[Shape]:
    steps, batch, classes = shapes.with_rank(logits, 3, "inputs")
    if 0 in (steps, classes):
        raise PbconvError(f"inputs needs steps and classes, but has shape {shapes.show(logits)}")
    (given,) = shapes.with_rank(lengths, 1, "sequence_length")
    batch = shapes.same_dim(batch, given, "the batch sizes of inputs and sequence_length")
    sparse: list[Shape] = [(None, 2), (None,), (2,)]
    return [*(part for part in sparse for _ in range(top_paths)), (batch, top_paths)]


def _sequences(logits: Array, lengths: Array) -> list[Array]:
    if (lengths > len(logits)).any():
        raise PbconvError(f"sequence_length holds {lengths.max()}, past the {len(logits)} steps")
    return [logits[: max(length, 0), index] for index, length in enumerate(lengths.tolist())]


@op("CTCGreedyDecoder", shape=_decoded)
def decode_greedily(
    logits: Array, lengths: Array, *, merge_repeated: bool, blank_index: int
) -> tuple[Array, ...]:
    blank = shapes.axis_index(blank_index, logits.shape[2], "blank_index")
    rows, costs = [], []
    for sequence in _sequences(logits, lengths):
        labels = sequence.argmax(1)
        kept = labels != blank
        if merge_repeated:
            kept[1:] &= labels[1:] != labels[:-1]
        rows.append(labels[kept])
        costs.append(-sequence.max(1).sum())
    return *as_sparse(rows, np.int64), np.array(costs, logits.dtype).reshape(-1, 1)


@dataclass(slots=True, eq=False)
class _Prefix:
    """A node in the tree of label sequences, with the log probabilities of the paths to it."""

    parent: _Prefix | None
    label: int
    children: dict[int, _Prefix] = field(default_factory=dict)
    in_blank: float = -math.inf
    in_label: float = -math.inf
    total: float = -math.inf

    def labels(self) -> list[int]:
        backwards, prefix = [], self
        while prefix.parent:
            backwards.append(prefix.label)
            prefix = prefix.parent
        return backwards[::-1]


def _log_add(a: float, b: float) -> float:
    low, high = min(a, b), max(a, b)
    return high if low == -math.inf else high + math.log1p(math.exp(low - high))


def _advance(beam: list[_Prefix], scores: list[float], width: int) -> list[_Prefix]:
    """One time step. The beam is best first, and the blank is the last class.

    The result depends on the order in which prefixes enter and leave, so this keeps TensorFlow's.
    """
    before = {prefix: (prefix.in_blank, prefix.total) for prefix in beam}

    def extended(prefix: _Prefix, label: int) -> float:
        in_blank, total = before[prefix]
        return in_blank if label == prefix.label else total

    for prefix in beam:
        if prefix.parent:
            if prefix.parent in before:
                prefix.in_label = _log_add(prefix.in_label, extended(prefix.parent, prefix.label))
            prefix.in_label += scores[prefix.label]
        prefix.in_blank = prefix.total + scores[-1]
        prefix.total = _log_add(prefix.in_blank, prefix.in_label)

    arrival = count(0, -1)
    worst_first = sorted((prefix.total, next(arrival), prefix) for prefix in beam)

    def qualifies(total: float) -> bool:
        return total > (worst_first[0][0] if len(worst_first) == width else -math.inf)

    for prefix in beam:
        if prefix not in before or not qualifies(before[prefix][1]):
            continue
        for label, score in enumerate(scores[:-1]):
            child = prefix.children.get(label)
            if child and child.total > -math.inf:
                continue
            if qualifies(total := extended(prefix, label) + score):
                child = prefix.children[label] = child or _Prefix(prefix, label)
                child.in_blank, child.in_label, child.total = -math.inf, total, total
                if len(worst_first) == width:
                    heapq.heappop(worst_first)[2].total = -math.inf
                heapq.heappush(worst_first, (total, next(arrival), child))
            elif child:
                before.pop(child, None)
    return [prefix for _, _, prefix in sorted(worst_first, reverse=True)]


def _search(logits: Array, width: int) -> list[_Prefix]:
    beam = [_Prefix(None, -1, in_blank=0, total=0)]
    for scores in log_softmax(logits):
        beam = _advance(beam, scores.tolist(), width)
    return beam


@op("CTCBeamSearchDecoder", shape=_decoded)
def decode_by_beam_search(
    logits: Array, lengths: Array, *, beam_width: int, top_paths: int, merge_repeated: bool
) -> list[Array]:
    paths: list[list[list[int]]] = [[] for _ in range(top_paths)]
    totals = np.empty((len(lengths), top_paths), logits.dtype)
    for index, sequence in enumerate(_sequences(logits, lengths)):
        beam = _search(sequence, beam_width)
        if len(beam) < top_paths:
            raise PbconvError(f"top_paths is {top_paths}, but the beam holds only {len(beam)}")
        for rank, prefix in enumerate(beam[:top_paths]):
            labels = prefix.labels()
            paths[rank].append(
                [label for label, _ in groupby(labels)] if merge_repeated else labels
            )
            totals[index, rank] = prefix.total
    matrices = [as_sparse(rows, np.int64) for rows in paths]
    return [*(part for parts in zip(*matrices) for part in parts), totals]
