"""Gathers and scatters. An index out of range, which fails in TensorFlow, is not checked."""

from __future__ import annotations

from functools import partial

import numpy as np

from pbconv.base import dtypes
from pbconv.base.dtypes import INT64, DType
from pbconv.exporters.onnx import flow, sizes, tensors
from pbconv.exporters.onnx.table import ONNX, of_tensors
from pbconv.exporters.onnx.tape import OnnxValue, Tape
from pbconv.exporters.onnx.tensors import all_true
from pbconv.exporters.table import FLOATS, INTEGERS
from pbconv.graph import Node
from pbconv.rewrite.builder import require

_SCATTERS = {
    **{"TensorScatterAdd": "add", "TensorScatterSub": "add"},
    **{"TensorScatterMax": "max", "TensorScatterMin": "min"},
}
_SEGMENTS = {
    **{"UnsortedSegmentSum": "add", "UnsortedSegmentProd": "mul"},
    **{"UnsortedSegmentMax": "max", "UnsortedSegmentMin": "min"},
}


def _has_no_batch(*, batch_dims: int) -> bool:
    return batch_dims == 0


@ONNX.lowering("GatherV2", when=_has_no_batch)
def gather(out: Tape, x: OnnxValue, indices: OnnxValue, axis: int) -> OnnxValue:
    return tensors.taken(x, indices, axis)


@ONNX.lowering("GatherV2", when=_has_no_batch)
def gather_as_fed(out: Tape, x: OnnxValue, indices: OnnxValue, axis: OnnxValue) -> OnnxValue:
    return flow.for_axis(axis, x.rank, partial(gather, out, x, indices))


def _depth(indices: OnnxValue) -> int:
    depth = indices.shape[-1] if indices.shape else None
    require(depth is not None, "the length of each index is not known")
    return depth or 0


def _inside(x: OnnxValue, indices: OnnxValue) -> OnnxValue:
    """Which of the indices are within `x`."""
    bounds = sizes.vector(x.tape, sizes.dims(x, range(_depth(indices))))
    return all_true((indices >= 0) & (indices < bounds), [-1])


@ONNX.lowering("GatherNd", when=of_tensors)
def gather_nd(
    out: Tape, x: OnnxValue, indices: OnnxValue, *, bad_indices_policy: str = ""
) -> OnnxValue:
    indices = indices.cast(INT64)
    if indices.shape and indices.shape[-1] == 0:
        return tensors.expanded(x, [*sizes.dims(indices)[:-1], sizes.shape_of(x)])
    if bad_indices_policy != "IGNORE":
        return out.op("GatherND", [x, indices])
    inside = _inside(x, indices)
    found = out.op("GatherND", [x, tensors.where(tensors.unsqueezed(inside, [-1]), indices, 0)])
    inside = tensors.unsqueezed(inside, range(_depth(indices) - x.rank, 0))
    return tensors.where(inside, found, tensors.filled(out, [], x.dtype))


def scattered(
    x: OnnxValue, indices: OnnxValue, updates: OnnxValue, reduction: str = ""
) -> OnnxValue:
    """`indices` is a matrix with a row for each of `updates`. Repeated ones are taken in order.

    ScatterND is not used, since ONNX Runtime's threads would race for repeated indices.
    """
    out, depth = x.tape, _depth(indices)
    dims = sizes.dims(x)
    rows, width = sizes.product(out, dims[:depth]), sizes.product(out, dims[depth:])
    count = sizes.dim(indices, 0)
    places = tensors.filled(out, [1, 1], INT64)
    for axis in range(depth):
        places = places * dims[axis] + tensors.part(indices, 1, axis, axis + 1)
    wide = dtypes.FLOAT32 if x.dtype.is_narrow_float else x.dtype
    inputs = [
        tensors.reshaped(x, [rows, width]).cast(wide),
        tensors.expanded(places, [count, width]),
        tensors.reshaped(updates, [count, width]).cast(wide),
    ]
    attrs = {"reduction": reduction} if reduction else {}
    result = out.op("ScatterElements", inputs, attrs, shape=inputs[0].shape)
    if reduction in ("max", "min") and wide.kind == "float":  # Those pass over NaN.
        nans = tensors.where(out.op("IsNaN", [inputs[2]]), inputs[2], 0)
        inputs = [result, inputs[1], nans]
        result = out.op("ScatterElements", inputs, {"reduction": "add"}, shape=result.shape)
    return tensors.reshaped(result.cast(x.dtype), dims)


def _scattered_nd(
    x: OnnxValue, indices: OnnxValue, updates: OnnxValue, reduction: str, policy: str
) -> OnnxValue:
    if indices.rank == 1:  # In a scatter, these are indices of one number each.
        indices = tensors.unsqueezed(indices, [1])
    count = sizes.product(x.tape, sizes.dims(indices)[:-1])
    indices = tensors.reshaped(indices.cast(INT64), [count, _depth(indices)])
    if policy == "IGNORE":
        inside = _inside(x, indices)
        updates = tensors.reshaped(updates, [count, *sizes.dims(x)[_depth(indices) :]])
        indices, updates = tensors.masked(indices, inside), tensors.masked(updates, inside)
    return scattered(x, indices, updates, reduction)


@ONNX.lowering("ScatterNd", types=(*FLOATS, *INTEGERS, dtypes.BOOL))
def scatter_into_zeros(
    out: Tape,
    indices: OnnxValue,
    updates: OnnxValue,
    shape: OnnxValue,
    *,
    bad_indices_policy: str = "",
) -> OnnxValue:
    zeros = tensors.filled(out, sizes.entries(shape), updates.dtype)
    return _scattered_nd(zeros, indices, updates, "add", bad_indices_policy)


@ONNX.lowering("TensorScatterUpdate", when=of_tensors)
def scatter_update(
    out: Tape, x: OnnxValue, indices: OnnxValue, updates: OnnxValue, *, bad_indices_policy: str = ""
) -> OnnxValue:
    return _scattered_nd(x, indices, updates, "", bad_indices_policy)


@ONNX.lowering(*_SCATTERS, types=(*FLOATS, *INTEGERS))
def scatter_combining(
    out: Tape,
    x: OnnxValue,
    indices: OnnxValue,
    updates: OnnxValue,
    *,
    node: Node,
    bad_indices_policy: str = "",
) -> OnnxValue:
    updates = -updates if node.op == "TensorScatterSub" else updates
    return _scattered_nd(x, indices, updates, _SCATTERS[node.op], bad_indices_policy)


def _neutral(reduction: str, dtype: DType) -> float:
    if reduction in ("add", "mul"):
        return 0 if reduction == "add" else 1
    if dtype.kind == "float":
        highest = np.nextafter(np.array(np.inf, dtype.numpy), np.zeros((), dtype.numpy)).item()
        return float(-highest if reduction == "max" else highest)
    bounds = np.iinfo(dtype.numpy)
    return int(bounds.min if reduction == "max" else bounds.max)


@ONNX.lowering(*_SEGMENTS, types=(*FLOATS, *INTEGERS))
def unsorted_segments(
    out: Tape, data: OnnxValue, ids: OnnxValue, count: OnnxValue, *, node: Node
) -> OnnxValue:
    """Rows with a negative id go to one more segment, which is dropped."""
    reduction = _SEGMENTS[node.op]
    segments, row = sizes.as_vector(count), sizes.dims(data)[ids.rank :]
    start = tensors.filled(out, [segments + 1, *row], data.dtype, _neutral(reduction, data.dtype))
    places = sizes.as_vector(ids)
    places = tensors.unsqueezed(tensors.where(places < 0, segments, places), [1])
    return tensors.part(scattered(start, places, data, reduction), 0, 0, segments)


@ONNX.lowering("Where")
def where_true(out: Tape, x: OnnxValue) -> OnnxValue:
    mask = x if x.dtype is dtypes.BOOL else ~x.equals(0)
    if x.shape == ():  # NonZero takes a scalar for a vector.
        return tensors.filled(out, [sizes.as_vector(mask), 0], INT64)
    shape = (None if x.shape is None else x.rank, None)
    return tensors.moved_axis(out.op("NonZero", [mask], dtype=INT64, shape=shape), 0, 1)
