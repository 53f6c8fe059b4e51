"""Gathers, scatters, reductions and searches."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from pbconv.base.dtypes import BOOL, FLOAT32, INT32, INT64, STRING, DType
from pbconv.exporters.tflite.tape import (
    FLOAT,
    LITE,
    MOVABLE,
    NUMBERS,
    LiteTensor,
    Tape,
    rank_of,
)
from pbconv.graph import Node
from pbconv.kernel.facts import Fact

_WORDS = (FLOAT32, INT32)
_REDUCTIONS = {
    "Sum": "SUM",
    "Mean": "MEAN",
    "Prod": "REDUCE_PROD",
    "Max": "REDUCE_MAX",
    "Min": "REDUCE_MIN",
    "All": "REDUCE_ALL",
    "Any": "REDUCE_ANY",
}


@LITE.lowering("GatherV2", types=MOVABLE, when=lambda *, batch_dims: not batch_dims)
def gather(out: Tape, x: LiteTensor, indices: LiteTensor, axis: int) -> LiteTensor:
    return out.op("GATHER", [x, out.indices(indices)], axis=axis % x.rank)


@LITE.lowering(
    "GatherV2", types=[STRING], when=lambda x, *, batch_dims: rank_of(x) == 1 and not batch_dims
)
def gather_strings(out: Tape, x: LiteTensor, indices: LiteTensor) -> LiteTensor:
    """The kernel takes them only from a vector."""
    return gather(out, x, indices, 0)


def _is_strict(x: Fact, indices: Fact, *, bad_indices_policy: str) -> bool:
    depth = (indices.shape or (None,))[-1]
    return bool(depth) and bad_indices_policy != "IGNORE"


@LITE.lowering("GatherNd", types=NUMBERS, when=_is_strict)
def gather_nd(out: Tape, x: LiteTensor, indices: LiteTensor) -> LiteTensor:
    return out.op("GATHER_ND", [x, out.indices(indices)])


def _is_one_row(x: Fact, indices: Fact, updates: Fact, *, bad_indices_policy: str) -> bool:
    is_known = (updates.shape or ()).count(None) <= 1 and 0 not in (updates.shape or ())
    return indices.shape == (1, 1) and is_known and bad_indices_policy != "IGNORE"


@LITE.lowering("TensorScatterUpdate", types=(*NUMBERS, BOOL), when=_is_one_row)
def update_row(out: Tape, x: LiteTensor, indices: LiteTensor, updates: LiteTensor) -> LiteTensor:
    if x.shape[0] == 1:  # As in an RNN that keeps only its last output.
        return updates
    starts = out.reshape(out.indices(indices), (1,))
    if x.rank > 1:
        starts = out.op("PAD", [starts, out.ints([[0, x.rank - 1]])], shape=(x.rank,))
    return out.op("DYNAMIC_UPDATE_SLICE", [x, updates, starts])


@LITE.lowering("XlaDynamicUpdateSlice", types=(*NUMBERS, BOOL), when=lambda x: rank_of(x) > 0)
def update_block(out: Tape, x: LiteTensor, update: LiteTensor, starts: LiteTensor) -> LiteTensor:
    if 0 in update.shape:
        return x
    return out.op("DYNAMIC_UPDATE_SLICE", [x, update, out.indices(starts)])


@LITE.lowering(*(f"UnsortedSegment{how}" for how in ("Sum", "Prod", "Max", "Min")), types=_WORDS)
def segments(
    out: Tape, data: LiteTensor, ids: LiteTensor, count: LiteTensor, *, node: Node
) -> LiteTensor:
    name = f"UNSORTED_SEGMENT_{node.op.removeprefix('UnsortedSegment').upper()}"
    ids = out.indices(ids)
    if not ids.rank:  # The kernel reads the size of their first axis.
        ids = out.reshape(ids, (1,))
        data = out.op("EXPAND_DIMS", [data, out.ints(0)], shape=(1, *(data.shape or ())))
    return out.op(name, [data, ids, out.indices(count)])


@LITE.lowering("Sum", "Prod", "Max", "Min", types=NUMBERS)
@LITE.lowering("Mean", types=FLOAT)
@LITE.lowering("All", "Any")
def reduce(
    out: Tape, x: LiteTensor, axes: LiteTensor, *, keep_dims: bool, node: Node
) -> LiteTensor:
    if 0 in axes.shape or not x.rank:
        return x
    chosen = (
        out.indices(axes) if axes.data is None else out.ints(np.sort(axes.data.ravel() % x.rank))
    )
    return out.op(_REDUCTIONS[node.op], [x, chosen], keepDims=keep_dims)


@LITE.lowering("ArgMax", "ArgMin", types=_WORDS, when=lambda *, output_type: output_type in NUMBERS)
def place_of_extreme(
    out: Tape, x: LiteTensor, axis: int, *, output_type: DType, node: Node
) -> LiteTensor:
    name = "ARG_MAX" if node.op == "ArgMax" else "ARG_MIN"
    return out.op(name, [x, out.ints(axis % x.rank)], output_type, outputType=output_type)


@LITE.lowering("Cumsum", types=NUMBERS)
def cumsum(
    out: Tape, x: LiteTensor, axis: LiteTensor, *, exclusive: bool, reverse: bool
) -> LiteTensor:
    return out.op("CUMSUM", [x, out.indices(axis)], exclusive=exclusive, reverse=reverse)


@LITE.lowering("TopKV2", types=NUMBERS)
def top_k(
    out: Tape, x: LiteTensor, k: LiteTensor, *, index_type: DType, results: Sequence[Fact]
) -> Any:
    made = [results[0], Fact(INT32, results[1].shape)]
    values, places = out.several("TOPK_V2", [x, out.indices(k)], made)
    return values, out.cast(places, index_type)


@LITE.lowering("Where", types=[BOOL], when=lambda x: rank_of(x) > 0)
def where(out: Tape, x: LiteTensor) -> LiteTensor:
    return out.op("WHERE", [x], INT64)


@LITE.lowering("Unique", types=NUMBERS)
def unique(
    out: Tape, x: LiteTensor, *, out_idx: DType, results: Sequence[Fact]
) -> list[LiteTensor]:
    return out.several("UNIQUE", [x], results, idxOutType=out_idx)


def _suppresses_some(boxes: Fact, scores: Fact, most: Fact, overlap: float) -> bool:
    return overlap < 1


@LITE.lowering("NonMaxSuppressionV3", types=FLOAT, when=_suppresses_some)
def suppress(
    out: Tape,
    boxes: LiteTensor,
    scores: LiteTensor,
    most: LiteTensor,
    overlap: float,
    least_score: LiteTensor,
) -> LiteTensor:
    """The kernel breaks ties in its own way, so it is given each box's rank as its score.

    It suppresses at the threshold too, and it pads its result. It would choose a box of no area
    again and again, so those, which overlap nothing, join the chosen ones afterwards.
    """
    sizes = out.op("SHAPE", [scores], INT32, (1,), outType=INT32)
    count, any_length, zero = out.reshape(sizes, ()), (None,), out.ints(0)
    ordered, order = out.several("TOPK_V2", [scores, count], _ranked(FLOAT32))
    ranks = out.op("RANGE", [count, zero, out.ints(-1)], shape=any_length)
    passes = out.op("GREATER", [ordered, out.cast(least_score, FLOAT32)], BOOL)
    ranks = out.op("SELECT_V2", [passes, ranks, zero], INT32)
    boxes = out.op("GATHER", [boxes, order])
    of_flat = out.op("SELECT_V2", [_has_no_area(out, boxes), ranks, zero], INT32, any_length)
    inputs = [
        boxes,
        out.cast(out.op("SUB", [ranks, of_flat]), FLOAT32),
        most,
        LiteTensor.of(np.array(np.nextafter(np.float32(overlap), np.float32(1)))),
        LiteTensor.of(np.array(0.5, np.float32)),
    ]
    made = [Fact(INT32, any_length), Fact(INT32, ())]
    chosen, found = out.several("NON_MAX_SUPPRESSION_V4", inputs, made)
    chosen = out.op("SLICE", [chosen, out.ints([0]), out.reshape(found, (1,))])
    kept = out.op(
        "CONCATENATION",
        [out.op("SUB", [count, chosen], shape=any_length), of_flat],
        shape=any_length,
        axis=0,
    )
    flat_count = out.op("SUM", [out.op("MINIMUM", [of_flat, out.ints(1)]), out.ints([0])], shape=())
    total = out.op("MINIMUM", [out.op("ADD", [found, flat_count]), most])
    best, _ = out.several("TOPK_V2", [kept, count], _ranked(INT32))
    best = out.op("SLICE", [best, out.ints([0]), out.reshape(total, (1,))])
    return out.op("GATHER", [order, out.op("SUB", [count, best], shape=any_length)])


def _ranked(dtype: DType) -> list[Fact]:
    return [Fact(dtype, (None,)), Fact(INT32, (None,))]


def _has_no_area(out: Tape, boxes: LiteTensor) -> LiteTensor:
    top, left, bottom, right = (
        out.op("GATHER", [boxes, out.ints(column)], shape=(None,), axis=1) for column in range(4)
    )
    area = out.op("MUL", [out.op("SUB", [bottom, top]), out.op("SUB", [right, left])])
    return out.op("EQUAL", [area, LiteTensor.of(np.array(0, np.float32))], BOOL)
