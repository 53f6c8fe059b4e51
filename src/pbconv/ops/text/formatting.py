"""Making one text of many values: `tf.print`'s messages, and joins by segment."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from pbconv.base import shapes
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError
from pbconv.base.shapes import Shape
from pbconv.kernel.registry import op
from pbconv.ops.text.strings import check_text_size

_ESCAPES = {b"\n": b"\\n", b"\r": b"\\r", b"\t": b"\\t", b'"': b'\\"', b"'": b"\\'", b"\\": b"\\\\"}
_ESCAPED = re.compile(rb"""[\x00-\x1f\x7f"'\\]""")
# The digits that are tried first, and those that always read back.
_DIGITS = {4: (6, 9), 8: (15, 17)}
_LONGEST_NUMBER = 24


def _element(value: Any) -> bytes:
    if isinstance(value, bytes):
        return b'"%s"' % _ESCAPED.sub(lambda m: _ESCAPES.get(m[0], b"\\%03o" % m[0][0]), value)
    if isinstance(value, np.floating):
        short, full = (b"%.*g" % (digits, value) for digits in _DIGITS[value.itemsize])
        return short if type(value)(float(short)) == value else full
    return b"%d" % value if isinstance(value, (np.integer, np.bool_)) else b"?"


def _summary(x: Any, ends: int, depth: int = 1) -> bytes:
    """Nested brackets, with only the first and last `ends` entries of each axis."""
    if not isinstance(x, np.ndarray):
        return _element(x)
    if not x.ndim:
        return _element(x[()])
    shown = [*x[:ends], ..., *x[len(x) - ends :]] if len(x) > 2 * ends >= 0 else x
    gap = b"\n" * (x.ndim - 1) + b" " * (depth if x.ndim > 1 else 1)
    parts = [b"..." if part is ... else _summary(part, ends, depth + 1) for part in shown]
    return b"[%s]" % gap.join(parts)


def _formatted(values: list[Shape], *, template: bytes, placeholder: bytes) -> Shape:
    if not placeholder or template.count(placeholder) != len(values):
        raise PbconvError(f"attr template must have a placeholder for each of {len(values)} inputs")
    return ()


@op("StringFormat", shape=_formatted, widen=True)
def string_format(
    values: list[Array], *, template: bytes, placeholder: bytes, summarize: int
) -> Array:
    first, *pieces = template.split(placeholder)
    parts, size = [first], 0
    for x, piece in zip(values, pieces):
        shown = x[(*(slice(2 * summarize if summarize >= 0 else None),) * x.ndim, ...)]
        size += shown.size * _LONGEST_NUMBER + (sum(map(len, x.ravel())) if _is_text(x) else 0)
        check_text_size(size)
        parts += [_summary(x, summarize) if x.size else b"[]", piece]
    return np.array(b"".join(parts), object)


def _is_text(x: Array) -> bool:
    return bool(x.size) and isinstance(x.item(0), bytes)


def _segments(x: Shape, ids: Shape, count: int | None) -> Shape:
    if x is None or ids is None:
        return None
    shapes.merge(x[: len(ids)], ids, "the input's first dimensions and the shape of segment_ids")
    return shapes.non_negative((count, *x[len(ids) :]), "the result's shape")


@op("UnsortedSegmentJoin", shape=_segments)
def segment_join(x: Array, ids: Array, count: int, *, separator: bytes) -> Array:
    if (outside := (ids < 0) | (ids >= count)).any():
        raise PbconvError(f"segment id {ids[outside][0]} is not in [0, {count})")
    check_text_size(sum(map(len, x.ravel())) + x.size * len(separator))
    result = np.full((count, *x.shape[ids.ndim :]), b"", object)
    groups: dict[int, list[bytes]] = {}
    width = result[:1].size
    places = ids.reshape(-1, 1).astype(np.int64) * width + np.arange(width)
    for place, text in zip(places.ravel().tolist(), x.ravel()):
        if text or place in groups:  # Leading empty strings get no separator.
            groups.setdefault(place, []).append(text)
    flat = result.reshape(-1)
    for place, texts in groups.items():
        flat[place] = separator.join(texts)
    return result
