"""Slices and padding."""

from __future__ import annotations

from pbconv.infer.symbolic.expressions import Size, by_batch, highest, lowest, maximum, minimum
from pbconv.infer.symbolic.site import Axes, Axis, NotKnown, Operand, Site, axes_of
from pbconv.ops.array.slicing import slice_entries


def pad(site: Site, x: Operand, paddings: Operand, *value: Operand) -> Axes:
    pairs = zip(paddings.values[::2], paddings.values[1::2])
    result: list[Axis | Size] = []
    for axis, pair in zip(x.axes, pairs, strict=True):
        for cells in pair:
            site.require(cells)
            if cells != 0 and site.node.op == "MirrorPad":
                site.require(axis.size - cells - int(site.attrs["mode"] == "REFLECT"))
        result.append(axis if pair == (0, 0) else axis.size + sum(pair))
    return result


@axes_of("Slice")
def plain_slice(site: Site, x: Operand, begin: Operand, size: Operand) -> Axes:
    result: list[Axis | Size] = []
    for i, (axis, start, count) in enumerate(zip(x.axes, begin.values, size.sizes, strict=True)):
        if count == -1:
            count = axis.size - start
        elif lowest(count) < 0:
            count = site.unknown(i, count, axis.size, start)
        site.require(count)
        site.require(axis.size - start - count)
        result.append(axis if start == 0 and count == axis.size else count)
    return result


@axes_of("StridedSlice")
def strided_slice(site: Site, x: Operand, begin: Operand, end: Operand, strides: Operand) -> Axes:
    entries = slice_entries(len(begin.values), site.node)
    skipped = x.rank - sum(entry.kind in ("shrink", "range") for entry in entries)
    axes = x.axes
    result: list[Axis | Size] = []
    for entry, start, stop, step in zip(
        entries, begin.values, end.sizes, strides.ints, strict=True
    ):
        if entry.kind == "new":
            result.append(1)
        elif entry.kind == "ellipsis":
            result += axes[:skipped]
            del axes[:skipped]
        elif entry.kind == "shrink":
            size = axes.pop(0).size
            site.require(size - start - 1)
            site.require(size + start)
        else:
            bounds = None if entry.from_start else start, None if entry.to_end else stop
            result.append(_range(site, axes.pop(0), *bounds, step, len(result)))
    return [*result, *axes]


def _range(
    site: Site, axis: Axis, start: Size | None, stop: Size | None, step: int, place: int
) -> Axis | Size:
    size = axis.size
    if step == 1 and start in (None, 0) and stop in (None, size):
        return axis
    if not step:
        raise NotKnown
    first, last = (0, size) if step > 0 else (-1, size - 1)
    ends = []
    for bound, default in zip((start, stop), (first, last) if step > 0 else (last, first)):
        if bound is None:
            ends.append(default)
        elif lowest(bound) >= 0:
            ends.append(minimum(bound, last))
        elif highest(bound) < 0:
            ends.append(maximum(bound + size, first))
        else:
            return site.unknown(place, size, start, stop)
    length = ends[1] - ends[0] if step > 0 else ends[0] - ends[1]
    if step > 0 and start is not None and lowest(start) >= 0:
        length = ends[1] - start  # The same once it is clamped, and simpler.
    length = (site.clamped(length) + abs(step) - 1) // abs(step)
    # Which elements a stop from the end leaves may depend on the batch where their number does not.
    return site.unknown(place, stop) if by_batch(stop) and not by_batch(length) else length
