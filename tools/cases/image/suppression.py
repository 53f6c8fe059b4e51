import numpy as np
from oracle import raw

ROUNDS = 2


def _boxes(draw, shape, dtype="float32"):
    """Some are flipped, and on the coarse grid some are empty or overlap by exactly a half."""
    boxes = draw.array([*shape, 4], low=-0.1, high=1.1)
    return (np.round(boxes * 4) / 4 if draw.bool(0.4) else boxes).astype(dtype)


def _inputs(draw, dtype="float32", most=20):
    count = draw.int(0, most)
    scores = draw.array([count], dtype, -0.3, 1)
    scores = np.round(scores * 4) / 4 if draw.bool(0.3) else scores
    return _boxes(draw, [count], dtype), scores, draw.int(0, most)


def cases(draw):
    for _ in range(4):
        dtype = draw.one("float32", "float32", "float16")
        number = np.dtype(dtype).type
        iou, least = number(draw.one(0, 0.25, 0.3, 0.5, 1)), number(draw.one(-np.inf, 0, 0.25))
        pad = {"pad_to_max_output_size": draw.bool()}
        for case in (
            raw("NonMaxSuppression", *_inputs(draw), iou_threshold=iou),
            raw("NonMaxSuppressionV2", *_inputs(draw, dtype), iou),
            raw("NonMaxSuppressionV3", *_inputs(draw, dtype), iou, least),
            raw("NonMaxSuppressionV4", *_inputs(draw, dtype), iou, least, **pad),
            raw("NonMaxSuppressionV5", *_inputs(draw, dtype), iou, least, number(0), **pad),
            raw("NonMaxSuppressionV5", *_inputs(draw, dtype), iou, least, number(0.4), **pad),
        ):
            yield case.data_dependent()
        _, scores, most = _inputs(draw, most=8)
        overlaps = draw.array([len(scores)] * 2, low=0, high=1)
        yield raw(
            "NonMaxSuppressionWithOverlaps", overlaps, scores, most, 0.6, 0.1
        ).data_dependent()
        batch, count, classes = draw.int(1, 2), draw.int(0, 8), draw.int(1, 3)
        yield raw(
            "CombinedNonMaxSuppression",
            _boxes(draw, [batch, count, draw.one(1, classes)]),
            draw.array([batch, count, classes], low=-0.3, high=1),
            draw.int(1, 5),
            draw.int(1, 12),
            float(iou),
            float(least),
            pad_per_class=draw.bool(),
            clip_boxes=draw.bool(),
        )
    many = _boxes(draw, [400]), draw.array([400]), draw.one(30, 400)
    yield raw("NonMaxSuppressionV3", *many, 0.4, -3.0).data_dependent()
    yield from _refused(draw)


def _refused(draw):
    boxes, scores = _boxes(draw, [3]), draw.array([3])
    op = "NonMaxSuppressionV3"
    yield raw(op, boxes, scores, 2, draw.one(-0.1, 1.5), 0.0)
    yield raw(op, boxes, scores, -1, 0.5, 0.0)
    yield raw(op, boxes, scores, [2], 0.5, 0.0)
    yield raw(op, boxes, scores[:2], 2, 0.5, 0.0)
    yield raw(op, boxes[:, :3], scores, 2, 0.5, 0.0)
    yield raw("NonMaxSuppressionV5", boxes, scores, 2, 0.5, 0.0, -1.0)
    yield raw("NonMaxSuppressionWithOverlaps", boxes, scores, 2, 0.5, 0.0)
    op, scores = "CombinedNonMaxSuppression", draw.array([1, 3, 3])
    yield raw(op, _boxes(draw, [1, 3, 2]), scores, 2, 2, 0.5, 0.0)
    yield raw(op, _boxes(draw, [1, 3, 1]), scores, *draw.one((0, 2), (2, 0)), 0.5, 0.0)
