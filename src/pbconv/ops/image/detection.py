"""TensorFlow Lite's last step of an SSD detector: decoding the boxes, and choosing among them."""

from __future__ import annotations

import numpy as np

from pbconv.base import shapes
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError
from pbconv.base.shapes import Shape
from pbconv.kernel.registry import op
from pbconv.ops.image.suppression import suppress, suppress_per_class


def just_below(threshold: float) -> float:
    """The op keeps a score at its threshold, and TensorFlow's suppression only those above."""
    bound = np.float32(threshold)
    below = np.nextafter(bound, np.float32(-np.inf))
    return float(min(below, bound - np.finfo(np.float32).tiny))  # A subnormal may count as 0.


def _detections(
    encodings: Shape,
    scores: Shape,
    anchors: Shape,
    *,
    max_detections: int,
    max_classes_per_detection: int,
    detections_per_class: int,
    use_regular_nms: bool,
    nms_iou_threshold: float,
    num_classes: int,
) -> list[Shape]:
    batch, count, width = shapes.with_rank(encodings, 3, "box_encodings")
    *leading, columns = shapes.with_rank(scores, 3, "class_predictions")
    for size in (batch, leading[0]):
        shapes.same_dim(size, 1, "the batch size and the only one that this op takes")
    count = shapes.same_dim(count, leading[1], "the numbers of boxes and scores")
    shapes.merge(anchors, (count, 4), "the shape of anchors and that of the boxes")
    if width is not None and width < 4:
        raise PbconvError(f"box_encodings must have at least 4 columns, but has {width}")
    if columns not in (None, num_classes, num_classes + 1):
        raise PbconvError(
            f"class_predictions must have {num_classes} columns, or one more for the background, "
            f"but has {columns}"
        )
    if not 0 < nms_iou_threshold <= 1:
        raise PbconvError(f"nms_iou_threshold must be in (0, 1], but is {nms_iou_threshold}")
    if use_regular_nms and detections_per_class < 1:
        raise PbconvError(f"detections_per_class must be positive, but is {detections_per_class}")
    rows = max_detections * max_classes_per_detection
    return [(1, rows, 4), (1, rows), (1, rows), (1,)]


def _decoded(encodings: Array, anchors: Array, scales: list[float]) -> Array:
    """From offsets against anchors of centre and size, to corners."""
    offsets = encodings[:, :4] / np.array(scales, np.float64)
    centres = (offsets[:, :2] * anchors[:, 2:] + anchors[:, :2]).astype(np.float32)
    halves = (np.exp(offsets[:, 2:]) * anchors[:, 2:] / 2).astype(np.float32)
    if (halves < 0).any():
        raise PbconvError("an anchor has a negative height or width")
    return np.concatenate([centres - halves, centres + halves], 1)


@op("TFLite_Detection_PostProcess", shape=_detections)
def postprocess(
    encodings: Array,
    scores: Array,
    anchors: Array,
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
) -> tuple[Array, Array, Array, Array]:
    """Rows without a detection are zeros, where TensorFlow Lite may leave them unwritten."""
    boxes = _decoded(encodings[0], anchors, [y_scale, x_scale, h_scale, w_scale])
    scores = scores[0, :, -num_classes:]
    thresholds = nms_iou_threshold, just_below(nms_score_threshold)
    rows = max_detections * max_classes_per_detection
    best_boxes = np.zeros((1, rows, 4), np.float32)
    best_classes, best_scores = np.zeros((1, rows), np.float32), np.zeros((1, rows), np.float32)
    if use_regular_nms:
        sizes = detections_per_class, max_detections
        *found, count = suppress_per_class(
            boxes[None, :, None],
            scores[None],
            *sizes,
            *thresholds,
            pad_per_class=False,
            clip_boxes=False,
        )
        for result, values in zip((best_boxes, best_scores, best_classes), found):
            result[:, :max_detections] = values
        return best_boxes, best_classes, best_scores, count.astype(np.float32)
    # The fast way suppresses once, by each box's best score, and gives a row to its best classes.
    chosen = suppress(boxes, scores.max(1), max_detections, *thresholds)[:, None]
    labels = np.argsort(-scores[chosen[:, 0]], 1, kind="stable")[:, :max_classes_per_detection]
    places = np.arange(len(chosen))[:, None] * max_classes_per_detection
    places = places + np.arange(labels.shape[1])
    best_boxes[0, places], best_classes[0, places] = boxes[chosen], labels
    best_scores[0, places] = scores[chosen, labels]
    return best_boxes, best_classes, best_scores, np.array([len(chosen)], np.float32)
