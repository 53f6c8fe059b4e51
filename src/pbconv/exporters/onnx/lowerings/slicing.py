"""Slices, splits and reversals."""

from __future__ import annotations

from itertools import accumulate, pairwise

from pbconv.base import dtypes, shapes
from pbconv.exporters.onnx import sizes, tensors
from pbconv.exporters.onnx.sizes import Size
from pbconv.exporters.onnx.table import ONNX, of_tensors
from pbconv.exporters.onnx.tape import OnnxValue, Tape
from pbconv.exporters.onnx.tensors import END, where
from pbconv.kernel.inputs import Ints


def _constant(x: OnnxValue) -> int | None:
    return None if x.array is None else int(x.array.item())


def _cut(x: OnnxValue, spans: dict[int, tuple[OnnxValue, OnnxValue, OnnxValue]]) -> OnnxValue:
    """`spans` has the start, stop and step for each axis."""
    spans = {axis: span for axis, span in spans.items() if not _is_whole(x, axis, span)}
    if not spans:
        return x
    starts, stops, steps = zip(*spans.values())
    is_dense = all(_constant(step) == 1 for step in steps)
    return tensors.sliced(x, list(spans), starts, stops, None if is_dense else steps)


def _is_whole(x: OnnxValue, axis: int, span: tuple[OnnxValue, OnnxValue, OnnxValue]) -> bool:
    start, stop, step = map(_constant, span)
    size = x.shape[axis] if x.shape else None
    return start == 0 and step == 1 and stop is not None and stop >= (END if size is None else size)


@ONNX.lowering("Slice", when=of_tensors)
def plain_slice(out: Tape, x: OnnxValue, begin: OnnxValue, size: OnnxValue) -> OnnxValue:
    rank = None if x.shape is None else x.rank
    spans = {}
    for axis, (start, count) in enumerate(zip(*(sizes.entries(v, rank) for v in (begin, size)))):
        stop = out.ints([END]) if _constant(count) == -1 else where(count < 0, END, start + count)
        spans[axis] = (start, stop, out.ints([1]))
    return _cut(x, spans)


def _span(
    x: OnnxValue, axis: int, start: OnnxValue | None, stop: OnnxValue | None, step: OnnxValue
) -> tuple[OnnxValue, OnnxValue, OnnxValue]:
    """Python's slice as ONNX's. None stands for the end that the direction implies."""
    backwards = step < 0
    first = start or where(backwards, -1, step.tape.ints([0]))
    last = stop or where(backwards, -END, step.tape.ints([END]))
    if (_constant(step) or 0) > 0:
        return first, last, step
    size = sizes.dim(x, axis)
    if stop:  # ONNX Runtime reads the largest integers as "to the end", whichever way it goes.
        last = tensors.minimum(last, size)
    if start:  # Backwards from before the first element is nothing, but ONNX takes that element.
        last = where(backwards & (start < -size), 0, last)
        first = where(backwards & (start < -size), 0, first)
    return first, last, step


@ONNX.lowering("StridedSlice", when=of_tensors)
def strided_slice(
    out: Tape,
    x: OnnxValue,
    begin: OnnxValue,
    end: OnnxValue,
    strides: OnnxValue,
    *,
    begin_mask: int,
    end_mask: int,
    ellipsis_mask: int,
    new_axis_mask: int,
    shrink_axis_mask: int,
) -> OnnxValue:
    count = sizes.length_of(next((v for v in (begin, end) if shapes.is_static(v.shape)), strides))
    bounds = list(zip(*(sizes.entries(v, count) for v in (begin, end, strides))))
    # Axes count from the front, and after an ellipsis from the back.
    front = [at for at in range(count) if not ellipsis_mask & ((2 << at) - 1)]
    back = range(count - 1, len(front), -1)
    spans, indices, added = {}, {}, []
    for places, axis, direction in ((front, 0, 1), (back, -1, -1)):
        result_axis = axis
        for at in places:
            start, stop, step = bounds[at]
            if new_axis_mask >> at & 1:
                added.append(result_axis)
                result_axis += direction
                continue
            if shrink_axis_mask >> at & 1:
                indices[axis] = start
            else:
                ends = None if begin_mask >> at & 1 else start, None if end_mask >> at & 1 else stop
                spans[axis] = _span(x, axis, *ends, step)
                result_axis += direction
            axis += direction
    x = _cut(x, spans)
    for axis in sorted(indices, key=abs, reverse=True):
        x = tensors.taken(x, sizes.as_scalar(indices[axis]), axis)
    return tensors.unsqueezed(x, added)


def _pieces(x: OnnxValue, axis: int, lengths: OnnxValue, count: int) -> list[OnnxValue]:
    if count == 1:
        return [x]
    known = sizes.known(lengths) or (None,) * count
    if lengths.array is None and x.tape.opset < 13:  # Until then, Split's lengths were an attr.
        ends = accumulate(sizes.entries(lengths, count), initial=x.tape.ints([0]))
        return [tensors.part(x, axis, *span) for span in pairwise(ends)]
    results = [(None, tensors.changed(x.shape, [axis], [length])) for length in known]
    return x.tape.ops("Split", [x, lengths], {"axis": axis % x.rank if x.shape else axis}, results)


@ONNX.lowering("Split", when=of_tensors)
def split(out: Tape, axis: int, x: OnnxValue, *, num_split: int) -> list[OnnxValue]:
    each = sizes.dim(x, axis) / num_split
    return _pieces(x, axis, sizes.vector(out, [each for _ in range(num_split)]), num_split)


@ONNX.lowering("SplitV", when=of_tensors)
def split_by_sizes(
    out: Tape, x: OnnxValue, given: OnnxValue, axis: Ints, *, num_split: int
) -> list[OnnxValue]:
    lengths = sizes.entries(given, num_split)
    rest = sizes.dim(x, axis[0]) - sum(lengths, out.ints([1]))
    filled: list[Size] = [
        length if (_constant(length) or 0) > 0 else where(length < 0, rest, length)
        for length in lengths
    ]
    return _pieces(x, axis[0], sizes.vector(out, filled), num_split)


@ONNX.lowering("Unpack", when=of_tensors)
def unpack(out: Tape, x: OnnxValue, *, num: int, axis: int) -> list[OnnxValue]:
    if num == 0:
        return []
    pieces = _pieces(x, axis, out.ints(1 for _ in range(num)), num)
    return [tensors.squeezed(piece, [axis]) for piece in pieces]


@ONNX.lowering("ReverseV2", when=of_tensors)
def reverse(out: Tape, x: OnnxValue, axes: OnnxValue) -> OnnxValue:
    if x.shape == () or shapes.size(axes.shape) == 0:
        return x
    if axes.array is not None:
        backwards = (out.ints([-1]), out.ints([-END]), out.ints([-1]))
        return _cut(x, dict.fromkeys(axes.array.tolist(), backwards))
    chosen = sizes.as_vector(axes)
    minus_one = chosen * 0 - 1
    return out.op("Slice", [x, minus_one, minus_one * END, chosen, minus_one])


def _along_first_axes(*, seq_dim: int, batch_dim: int) -> bool:
    return {seq_dim, batch_dim} == {0, 1}


@ONNX.lowering("ReverseSequence", when=_along_first_axes)
def reverse_sequence(
    out: Tape, x: OnnxValue, lengths: OnnxValue, *, seq_dim: int, batch_dim: int
) -> OnnxValue:
    attrs = {"batch_axis": batch_dim, "time_axis": seq_dim}
    return out.op("ReverseSequence", [x, lengths.cast(dtypes.INT64)], attrs)
