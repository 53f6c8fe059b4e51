"""Sorting, distinct values and non-maximum suppression."""

from __future__ import annotations

import math

from pbconv.base import dtypes
from pbconv.base.dtypes import INT32, INT64, DType
from pbconv.exporters.onnx import sizes, tensors
from pbconv.exporters.onnx.kernels import computable
from pbconv.exporters.onnx.table import ONNX, SINGLE
from pbconv.exporters.onnx.tape import OnnxValue, Tape
from pbconv.exporters.onnx.tensors import where


def largest(x: OnnxValue, k: OnnxValue) -> tuple[OnnxValue, OnnxValue]:
    """Along the last axis, with the lower index first among equals."""
    shape = tensors.changed(x.shape, [-1], sizes.known(k) or [None])
    values, indices = x.tape.ops("TopK", [x, k], {"axis": -1}, [(None, shape), (INT64, shape)])
    return values, indices


@ONNX.lowering("TopKV2", types=computable("TopK"))
def top_k(
    out: Tape, x: OnnxValue, k: OnnxValue, *, index_type: DType
) -> tuple[OnnxValue, OnnxValue]:
    values, indices = largest(x, sizes.as_vector(k))
    return values, indices.cast(index_type)


@ONNX.lowering("Unique", "UniqueWithCounts", types=computable("Unique"))
def unique(out: Tape, x: OnnxValue, *, out_idx: DType) -> list[OnnxValue]:
    keys = x
    if x.dtype.kind == "float":  # Each NaN is a value of its own. ONNX Runtime cannot order them.
        is_nan = out.op("IsNaN", [x])
        labels = _distinct(where(is_nan, 0, x))[1]
        keys = where(is_nan, -1 - tensors.positions(x, 0), labels)
    firsts, labels, counts = _distinct(keys)
    return [tensors.taken(x, firsts), labels.cast(out_idx), counts.cast(out_idx)]


def _distinct(x: OnnxValue) -> list[OnnxValue]:
    results = [(None, (None,)), (INT64, (None,)), (INT64, x.shape), (INT64, (None,))]
    return x.tape.ops("Unique", [x], {"sorted": 0}, results)[1:]


def _suppressed(
    boxes: OnnxValue, scores: OnnxValue, most: OnnxValue, overlap: OnnxValue, least: OnnxValue
) -> OnnxValue:
    """ONNX's op, which gives a row of image, class and box for each box that it keeps."""
    inputs = [boxes.cast(dtypes.FLOAT32), scores.cast(dtypes.FLOAT32), sizes.as_vector(most)]
    inputs += [tensors.flat(bound.cast(dtypes.FLOAT32)) for bound in (overlap, least)]
    return boxes.tape.op("NonMaxSuppression", inputs, dtype=INT64, shape=(None, 3))


@ONNX.lowering("NonMaxSuppressionV3", types=SINGLE)
def suppress(
    out: Tape,
    boxes: OnnxValue,
    scores: OnnxValue,
    most: OnnxValue,
    overlap: OnnxValue,
    least: OnnxValue,
) -> OnnxValue:
    boxes, scores = tensors.unsqueezed(boxes, [0]), tensors.unsqueezed(scores, [0, 1])
    return tensors.taken(_suppressed(boxes, scores, most, overlap, least), 2, 1).cast(INT32)


@ONNX.lowering("CombinedNonMaxSuppression")
def suppress_per_class(
    out: Tape,
    boxes: OnnxValue,
    scores: OnnxValue,
    per_class: OnnxValue,
    total: OnnxValue,
    overlap: OnnxValue,
    least: OnnxValue,
    *,
    pad_per_class: bool,
    clip_boxes: bool,
) -> list[OnnxValue]:
    batch, count, classes = sizes.dims(scores, range(3))
    size = sizes.as_vector(total)
    if pad_per_class:
        size = tensors.minimum(size, sizes.as_vector(per_class) * classes)
    by_class = tensors.moved_axis(scores, 2, 1)
    is_shared = boxes.shape is not None and boxes.shape[2] == 1
    corners = tensors.moved_axis(boxes, 2, 1)
    # Where each class has boxes of its own, it counts as an image of its own.
    groups = [batch, classes] if is_shared else [batch * classes, out.ints([1])]
    if not is_shared:
        corners = tensors.expanded(corners, [1, classes, 1, 1])
    grouped = tensors.reshaped(by_class, [*groups, count])
    most = tensors.minimum(sizes.as_vector(per_class), size)
    kept = _suppressed(
        tensors.reshaped(corners, [groups[0], count, 4]), grouped, most, overlap, least
    )

    nothing = tensors.filled(out, [*groups, count], scores.dtype, -math.inf)
    kept_scores = out.op("GatherND", [grouped, kept], shape=(None,))
    ranks = out.op("ScatterND", [nothing, kept, kept_scores], shape=nothing.shape)
    ranks = tensors.reshaped(ranks, [batch, classes * count])
    best, places = largest(tensors.padded(ranks, [(0, 0), (0, size)], -math.inf), size)
    is_real = best > -math.inf
    labels = where(is_real, places / tensors.maximum(count, 1), 0)

    rows = sizes.dim(corners, 1) * count
    corners = tensors.padded(tensors.reshaped(corners, [batch, rows, 4]), [(0, 0), (0, 1), (0, 0)])
    places = where(is_real, places - labels * count if is_shared else places, rows)
    places = tensors.expanded(tensors.unsqueezed(places, [2]), [4])
    found = out.op("GatherElements", [corners, places], {"axis": 1}, shape=places.shape)
    return [
        out.op("Clip", [found, 0, 1]) if clip_boxes else found,
        where(is_real, best, 0),
        labels.cast(dtypes.FLOAT32),
        tensors.reduced("ReduceSum", is_real.cast(INT32), [1]),
    ]
