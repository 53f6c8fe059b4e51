"""Non-maximum suppression: choosing the best of overlapping boxes."""

from __future__ import annotations

import heapq
from collections.abc import Callable

import numpy as np

from pbconv.base import shapes
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError
from pbconv.base.shapes import Dim, Shape
from pbconv.kernel.registry import op

Overlaps = Callable[[Array, Array], Array]
"""From the indices of chosen boxes and of candidates to a row of overlaps for each chosen box."""

# Candidates are compared in blocks: few NumPy calls, and no work on boxes that are never reached.
_BLOCK = 128


def _intersection_over_union(boxes: Array) -> Overlaps:
    def measure(indices: Array) -> tuple[Array, Array, Array]:
        corners = boxes[indices].T.astype(np.float32, order="C")
        low, high = np.minimum(corners[:2], corners[2:]), np.maximum(corners[:2], corners[2:])
        return low, high, (high[0] - low[0]) * (high[1] - low[1])

    def overlaps(chosen: Array, candidates: Array) -> Array:
        low, high, area = measure(chosen[:, None])
        other_low, other_high, other_area = measure(candidates[:, None])
        low, high = low.reshape(2, -1, 1), high.reshape(2, -1, 1)
        sides = np.maximum(np.minimum(high, other_high) - np.maximum(low, other_low), 0)
        shared = sides[0] * sides[1]
        return np.where(shared > 0, shared / (area.T + other_area - shared), 0)

    return overlaps


def _ranked(scores: Array, score_threshold: float) -> Array:
    """The boxes that score high enough, best first, and the lower index first among equals."""
    passed = np.flatnonzero(scores > score_threshold)
    return passed[np.argsort(-scores[passed], kind="stable")]


def _select(ranked: Array, overlaps: Overlaps, threshold: float, most: int) -> Array:
    chosen: list[int] = []
    for start in range(0, len(ranked), _BLOCK):
        if len(chosen) >= most:
            break
        block = ranked[start : start + _BLOCK]
        if chosen:
            block = block[~(overlaps(np.array(chosen), block) > threshold).any(0)]
        # Sets of the block's boxes are the bits of an integer.
        rivals = np.packbits(overlaps(block, block) > threshold, 1, bitorder="little")
        suppressed = 0
        for position, index in enumerate(block.tolist()):
            if not suppressed >> position & 1:
                chosen.append(index)
                suppressed |= int.from_bytes(rivals[position].tobytes(), "little")
    return np.array(chosen[:most], np.int32)


def _select_softly(
    scores: Array, overlaps: Overlaps, most: int, score_threshold: float, sigma: float
) -> tuple[Array, Array]:
    """Soft-NMS: a box that overlaps a chosen one loses score instead of being dropped."""
    chosen: list[int] = []
    chosen_scores = []
    scale, narrow = np.float32(scores.dtype.type(-0.5 / sigma)), scores.dtype.type
    # Each entry ends with the number of chosen boxes that its score already allows for.
    queue = [(-scores[index], index, 0) for index in _ranked(scores, score_threshold).tolist()]
    while queue and len(chosen) < most:
        negated, index, seen = heapq.heappop(queue)
        score = -negated
        if seen < len(chosen):
            shared = overlaps(np.array([index]), np.array(chosen[seen:][::-1]))[0]
            weights = np.exp(scale * shared * shared).astype(narrow)
            score = np.multiply.accumulate(np.append(score, weights))[-1]
        if score == -negated:
            chosen.append(index)
            chosen_scores.append(score)
        elif score > score_threshold:
            heapq.heappush(queue, (-score, index, len(chosen)))
    return np.array(chosen, np.int32), np.array(chosen_scores, narrow)


def _check_iou_threshold(iou_threshold: float) -> None:
    if not 0 <= iou_threshold <= 1:
        raise PbconvError(f"iou_threshold must be in [0, 1], but is {iou_threshold}")


def _check_scores(boxes: Dim, scores: Shape) -> None:
    (count,) = shapes.with_rank(scores, 1, "scores")
    shapes.same_dim(boxes, count, "the numbers of boxes and scores")


def _selected(boxes: Shape, scores: Shape) -> Shape:
    count, corners = shapes.with_rank(boxes, 2, "boxes")
    shapes.same_dim(corners, 4, "the columns of boxes and the coordinates of a box")
    _check_scores(count, scores)
    return (None,)


@op("NonMaxSuppressionV2", "NonMaxSuppressionV3", shape=_selected)
def suppress(
    boxes: Array,
    scores: Array,
    max_output_size: int,
    iou_threshold: float,
    score_threshold: float = -np.inf,
) -> Array:
    _check_iou_threshold(iou_threshold)
    shapes.non_negative((max_output_size,), "max_output_size")
    ranked = _ranked(scores, score_threshold)
    return _select(ranked, _intersection_over_union(boxes), iou_threshold, max_output_size)


@op("NonMaxSuppression", shape=_selected)
def suppress_by_attr(
    boxes: Array, scores: Array, max_output_size: int, *, iou_threshold: float
) -> Array:
    return suppress(boxes, scores, max_output_size, iou_threshold)


def _counted(
    boxes: Shape, scores: Shape, max_output_size: int | None, *, pad_to_max_output_size: bool
) -> list[Shape]:
    _selected(boxes, scores)
    size = shapes.non_negative((max_output_size,), "max_output_size")
    return [size if pad_to_max_output_size else (None,), ()]


def _padded(values: Array, size: int) -> Array:
    result = np.zeros((size, *values.shape[1:]), values.dtype)
    result[: len(values)] = values
    return result


@op("NonMaxSuppressionV4", shape=_counted)
def suppress_and_count(
    boxes: Array,
    scores: Array,
    max_output_size: int,
    iou_threshold: float,
    score_threshold: float,
    *,
    pad_to_max_output_size: bool,
) -> tuple[Array, int]:
    chosen = suppress(boxes, scores, max_output_size, iou_threshold, score_threshold)
    return _padded(chosen, max_output_size) if pad_to_max_output_size else chosen, len(chosen)


def _scored(
    boxes: Shape, scores: Shape, max_output_size: int | None, *, pad_to_max_output_size: bool
) -> list[Shape]:
    each, count = _counted(
        boxes, scores, max_output_size, pad_to_max_output_size=pad_to_max_output_size
    )
    return [each, each, count]


@op("NonMaxSuppressionV5", shape=_scored)
def suppress_and_score(
    boxes: Array,
    scores: Array,
    max_output_size: int,
    iou_threshold: float,
    score_threshold: float,
    soft_nms_sigma: float,
    *,
    pad_to_max_output_size: bool,
) -> tuple[Array, Array, int]:
    _check_iou_threshold(iou_threshold)
    if not soft_nms_sigma >= 0:
        raise PbconvError(f"soft_nms_sigma must not be negative, but is {soft_nms_sigma}")
    if soft_nms_sigma:
        chosen, kept = _select_softly(
            scores,
            _intersection_over_union(boxes),
            max_output_size,
            score_threshold,
            soft_nms_sigma,
        )
    else:
        chosen = suppress(boxes, scores, max_output_size, iou_threshold, score_threshold)
        kept = scores[chosen]
    size = max_output_size if pad_to_max_output_size else len(chosen)
    return _padded(chosen, size), _padded(kept, size), len(chosen)


def _selected_by_overlaps(overlaps: Shape, scores: Shape) -> Shape:
    rows, columns = shapes.with_rank(overlaps, 2, "overlaps")
    _check_scores(shapes.same_dim(rows, columns, "the rows and columns of overlaps"), scores)
    return (None,)


@op("NonMaxSuppressionWithOverlaps", shape=_selected_by_overlaps)
def suppress_by_overlaps(
    overlaps: Array,
    scores: Array,
    max_output_size: int,
    overlap_threshold: float,
    score_threshold: float,
) -> Array:
    shapes.non_negative((max_output_size,), "max_output_size")
    return _select(
        _ranked(scores, score_threshold),
        lambda chosen, candidates: overlaps[candidates, chosen[:, None]],
        overlap_threshold,
        max_output_size,
    )


def _detection_count(per_class: Dim, total: Dim, classes: Dim, pad_per_class: bool) -> Dim:
    if not pad_per_class:
        return total
    if per_class is None or total is None or classes is None:
        return None
    return min(total, per_class * classes)


def _detections(
    boxes: Shape, scores: Shape, per_class: int | None, total: int | None, *, pad_per_class: bool
) -> list[Shape]:
    batch, count, box_classes, corners = shapes.with_rank(boxes, 4, "boxes")
    *leading, classes = shapes.with_rank(scores, 3, "scores")
    batch = shapes.same_dim(batch, leading[0], "the batch sizes of boxes and scores")
    shapes.same_dim(count, leading[1], "the numbers of boxes and scores")
    shapes.same_dim(corners, 4, "the last dimension of boxes and the coordinates of a box")
    if box_classes != 1:
        shapes.same_dim(box_classes, classes, "the classes of boxes and scores")
    for name, value in (("max_output_size_per_class", per_class), ("max_total_size", total)):
        if value is not None and value <= 0:
            raise PbconvError(f"{name} must be positive, but is {value}")
    size = _detection_count(per_class, total, classes, pad_per_class)
    return [(batch, size, 4), (batch, size), (batch, size), (batch,)]


@op("CombinedNonMaxSuppression", shape=_detections)
def suppress_per_class(
    boxes: Array,
    scores: Array,
    per_class: int,
    total: int,
    iou_threshold: float,
    score_threshold: float,
    *,
    pad_per_class: bool,
    clip_boxes: bool,
) -> tuple[Array, Array, Array, Array]:
    _check_iou_threshold(iou_threshold)
    batch, _, classes = scores.shape
    size = _detection_count(per_class, total, classes, pad_per_class) or 0
    boxes = np.broadcast_to(boxes, (*scores.shape, 4))
    best_boxes = np.zeros((batch, size, 4), np.float32)
    best_scores, best_classes = np.zeros((2, batch, size), np.float32)
    counts = np.zeros(batch, np.int32)
    for image in range(batch if scores.size else 0):
        kept = np.zeros(scores.shape[:0:-1], bool)
        for label in np.flatnonzero((scores[image] > score_threshold).any(0)):
            of_class = boxes[image, :, label], scores[image, :, label]
            chosen = suppress(*of_class, min(per_class, size), iou_threshold, score_threshold)
            kept[label, chosen] = True
        labels, indices = np.nonzero(kept)
        order = _ranked(scores[image, indices, labels], -np.inf)[:size]
        labels, indices, count = labels[order], indices[order], len(order)
        best_boxes[image, :count] = boxes[image, indices, labels]
        best_scores[image, :count] = scores[image, indices, labels]
        best_classes[image, :count] = labels
        counts[image] = count
    return best_boxes.clip(0, 1) if clip_boxes else best_boxes, best_scores, best_classes, counts
