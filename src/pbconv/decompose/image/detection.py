"""Non-maximum suppression by class as a loop of fixed length, and the end of an SSD detector."""

from __future__ import annotations

from typing import Any

import numpy as np

from pbconv.base.dtypes import FLOAT32, INT32
from pbconv.decompose.driver import decomposition
from pbconv.decompose.scan import scan
from pbconv.decompose.sizes import items_of, smaller
from pbconv.ops.image.detection import just_below
from pbconv.rewrite.builder import Builder, Declined, Value

# The score of a box that is out of the running. LiteRT's default delegate loses infinities.
_OUT = float(np.finfo(np.float32).min)


def _rows(b: Builder, x: Value, places: Value) -> Value:
    """`x[i, places[i]]` for each image i."""
    batch, count, *rest = x.sizes
    return x.reshape([batch * count, *rest]).take(b.arange(batch) * count + places)


def _overlaps(b: Builder, boxes: Value, chosen: Value) -> Value:
    """Intersection over union, of sorted corners `[batch, 4, count]` and `[batch, 4, 1]`."""

    def area(sides: Value) -> Value:
        return sides[:, 0] * sides[:, 1]

    low, high = b.Maximum(boxes[:, :2], chosen[:, :2]), b.Minimum(boxes[:, 2:], chosen[:, 2:])
    shared = area(b.Relu(high - low))
    union = area(boxes[:, 2:] - boxes[:, :2]) + area(chosen[:, 2:] - chosen[:, :2]) - shared
    return shared / b.Maximum(union, np.finfo(np.float32).tiny)


def _take_best(
    b: Builder, states: list[Value], _: list[Value], fixed: list[Value]
) -> tuple[Value, list[Value]]:
    """Choose each image's best box that is left, and drop its rivals of the same class.

    For each class, `live` has the scores, `heads` the best of them, and `room` how many it may add.
    The first state only gives `scan` the shape of the output.
    """
    (last, live, heads, room), (corners, most_overlap) = states, fixed
    _, classes, count = live.sizes
    heads = b.where(room > 0, heads, _OUT)
    label = b.ArgMax(heads, 1, output_type=INT32)
    row = _rows(b, live, label)
    place = b.ArgMax(row, 1, output_type=INT32)
    is_chosen = b.Equal(b.arange(count), place.expand(1))
    boxes = corners[:, 0] if corners.shape[1] == 1 else _rows(b, corners, label)
    chosen = _rows(b, boxes.transpose([0, 2, 1]), place).expand(2)
    row = b.where(is_chosen | (_overlaps(b, boxes, chosen) > most_overlap), _OUT, row)
    is_label = b.Equal(b.arange(classes), label.expand(1))
    # Two extremes put the row back many times faster than a select that broadcasts.
    live = b.Minimum(live, b.Maximum(b.where(is_label, _OUT, -_OUT).expand(2), row.expand(1)))
    is_found = (b.Max(heads, 1) > _OUT).astype(INT32)
    found = b.Pack([label, place, is_found], axis=1)
    heads = b.where(is_label, b.Max(row, 1, keep_dims=True), heads)
    return found, [last, live, heads, room - is_label.astype(INT32)]


def _select(
    b: Builder, boxes: Value, scores: Value, per_class: Any, total: Any, overlap: Any, least: Any
) -> tuple[Value, Value, Value]:
    """For CombinedNonMaxSuppression's inputs: the class, box and presence of `total` detections.

    A box's place may be one past the last where there is no detection.
    """
    batch, _, classes = scores.sizes
    spare = [[0, 0], [0, 1], [0, 0]]  # So that there is a box to choose.
    live = b.PadV2(b.where(scores > least, scores, _OUT), spare, _OUT).transpose([0, 2, 1])
    ends = boxes[..., :2], boxes[..., 2:]
    corners = b.Pad(b.concat([b.Minimum(*ends), b.Maximum(*ends)], 3), [*spare, [0, 0]])
    room = b.full([batch, classes], per_class, INT32)
    states = [b.full([batch, 3], 0, INT32), live, b.Max(live, 2), room]
    fixed = [corners.transpose([0, 2, 3, 1]), b.constant(overlap, FLOAT32)]
    found = scan(b, _take_best, states, [b.arange(total)], fixed)[0].transpose([2, 1, 0])
    return found[0], found[1], found[2] > 0


def _scalar(x: Value) -> Any:
    return items_of(x.reshape([1]))[0]


@decomposition("CombinedNonMaxSuppression")
def suppress_per_class(
    b: Builder,
    boxes: Value,
    scores: Value,
    per_class: Value,
    total: Value,
    overlap: Value,
    least: Value,
    *,
    pad_per_class: bool,
    clip_boxes: bool,
) -> list[Value]:
    batch, count, classes = scores.sizes
    size = _scalar(total)
    if pad_per_class:
        size = smaller(b, size, _scalar(per_class) * classes)
    labels, places, is_found = _select(b, boxes, scores, per_class, size, overlap, least)

    def chosen(x: Value) -> Value:
        """From `[batch, count, classes or 1, width]`, with zeros for no detection."""
        columns, width = x.sizes[2:]
        rows = b.Pad(x.reshape([batch * count * columns, width]), [[1, 0], [0, 0]])
        at = (b.arange(batch).expand(1) * count + places) * columns + b.Minimum(labels, columns - 1)
        return rows.take(b.where(is_found, at + 1, 0))

    best = chosen(boxes)
    return [
        b.Minimum(b.Maximum(best, 0), 1) if clip_boxes else best,
        chosen(scores.expand(3))[..., 0],
        b.where(is_found, labels, 0).astype(FLOAT32),
        b.Sum(is_found.astype(INT32), 1),
    ]


def _suppressed(
    b: Builder, boxes: Value, scores: Value, most: int, overlap: float, least: float
) -> tuple[Value, Value]:
    """The places of `most` boxes, and which of them are detections."""
    try:
        chosen = b.NonMaxSuppressionV3(boxes, scores, most, overlap, least)
    except Declined:  # The target has no dynamic sizes.
        as_one_class = boxes[None, :, None], scores[None, :, None]
        _, places, is_found = _select(b, *as_one_class, most, most, overlap, least)
        return places[0], is_found[0]
    places = b.Pad(chosen, [[0, most]])[:most].reshape([most])
    return places, b.arange(most) < chosen.size(0)


@decomposition("TFLite_Detection_PostProcess")
def postprocess(
    b: Builder,
    encodings: Value,
    scores: Value,
    anchors: Value,
    *,
    max_detections: int,
    max_classes_per_detection: int,
    detections_per_class: int,
    use_regular_nms: bool,
    nms_score_threshold: float,
    nms_iou_threshold: float,
    num_classes: int,
    y_scale: float,
    x_scale: float,
    h_scale: float,
    w_scale: float,
) -> list[Value]:
    # Reshaping fails on a batch above 1, as the op does.
    encodings, scores = (x.reshape(x.sizes[1:]) for x in (encodings, scores))
    centres = encodings[:, :2] / [y_scale, x_scale] * anchors[:, 2:] + anchors[:, :2]
    halves = b.Exp(encodings[:, 2:4] / [h_scale, w_scale]) * (anchors[:, 2:] / 2)
    boxes, scores = b.concat([centres - halves, centres + halves], 1), scores[:, -num_classes:]
    thresholds = nms_iou_threshold, just_below(nms_score_threshold)
    rows = max_detections * max_classes_per_detection
    if use_regular_nms:
        sizes = detections_per_class, max_detections
        boxes, scores, labels, count = b.CombinedNonMaxSuppression(
            boxes[None, :, None], scores[None], *sizes, *thresholds, clip_boxes=False
        )
    else:
        places, is_found = _suppressed(b, boxes, b.Max(scores, 1), max_detections, *thresholds)
        places = b.where(is_found, places + 1, 0)
        boxes, scores = (b.Pad(x, [[1, 0], [0, 0]]).take(places) for x in (boxes, scores))
        kept = min(max_classes_per_detection, num_classes)
        scores, labels = b.TopKV2(scores, kept)
        labels = b.where(is_found.expand(1), labels, 0).astype(FLOAT32)
        boxes = boxes.expand(1).broadcast_to([max_detections, kept, 4])
        count = b.Sum(is_found.astype(INT32), 0, keep_dims=True)

    def padded(x: Value) -> Value:
        missing = rows // x.dim(0) - x.dim(1)
        x = b.Pad(x, [[0, 0], [0, missing], [0, 0]][: x.rank]) if missing else x
        return x.reshape([1, rows, *x.dims[2:]])

    return [padded(boxes), padded(labels), padded(scores), count.astype(FLOAT32)]
