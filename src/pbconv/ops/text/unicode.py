"""Between UTF-8 text and code points, as splitting text into characters needs."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from pbconv.base import shapes
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError, UnsupportedError
from pbconv.base.shapes import Shape
from pbconv.graph import Node
from pbconv.graph.attrs import show
from pbconv.kernel.registry import op
from pbconv.ops.sparse.partitions import check_splits, splits_of

_LAST_CONTROL, _LAST_POINT = 0x1F, 0x10FFFF
_LONGEST_CHARACTER = 4


def check_replacement(point: int) -> None:
    if not 0 <= point <= _LAST_POINT:
        raise PbconvError(f"attr replacement_char must be a code point, but is {point}")


def _characters(text: bytes) -> Iterator[tuple[int | None, int]]:
    """Each code point, or None for a malformed run of bytes, and where it starts."""
    start = 0
    while start < len(text):
        head = text[start : start + _LONGEST_CHARACTER]
        try:
            character = head.decode()[0]
        except UnicodeDecodeError as error:
            if not error.start:
                yield None, start
                start += error.end
                continue
            character = head[: error.start].decode()[0]
        yield ord(character), start
        start += len(character.encode())


def _decoded(x: Shape, *, input_encoding: str, replacement_char: int, node: Node) -> list[Shape]:
    if input_encoding.upper() not in ("UTF-8", "UTF8"):
        raise UnsupportedError(f"attr input_encoding is {show(input_encoding)}; pbconv has UTF-8")
    check_replacement(replacement_char)
    count = shapes.size(x)
    splits = (None if count is None else count + 1,)
    return [splits, *[(None,)] * (len(node.dtypes or ()) - 1)]


@op("UnicodeDecode", "UnicodeDecodeWithOffsets", shape=_decoded)
def unicode_decode(
    x: Array, *, errors: str, replacement_char: int, replace_control_characters: bool, node: Node
) -> list[Array]:
    found: list[tuple[int, int]] = []
    lengths = []
    for text in x.ravel():
        before = len(found)
        for point, start in _characters(text):
            if point is None and errors == "strict":
                raise PbconvError(f"the text is not valid UTF-8 at byte {start}")
            if point is not None and not (replace_control_characters and point <= _LAST_CONTROL):
                found.append((point, start))
            elif errors != "ignore":
                found.append((replacement_char, start))
        lengths.append(len(found) - before)
    points, starts = np.array(found, np.int64).reshape(-1, 2).T
    return [splits_of(lengths), points, starts][: len(node.dtypes or ())]


def _encoded(points: Shape, splits: Shape, *, replacement_char: int) -> Shape:
    check_replacement(replacement_char)
    shapes.with_rank(points, 1, "input_values")
    (bounds,) = shapes.with_rank(splits, 1, "input_splits")
    if bounds == 0:
        raise PbconvError("input_splits must not be empty")
    return (bounds and bounds - 1,)


@op("UnicodeEncode", shape=_encoded)
def unicode_encode(
    points: Array, splits: Array, *, errors: str, output_encoding: str, replacement_char: int
) -> Array:
    check_splits(splits, len(points), "input_splits")
    invalid = (points < 0) | (points > _LAST_POINT) | ((points >= 0xD800) & (points <= 0xDFFF))
    if errors == "strict" and invalid.any():
        raise PbconvError(f"{points[invalid][0]} is not the code point of a character")
    if errors == "ignore":
        points, splits = points[~invalid], splits_of(~invalid)[splits]
    else:
        points = np.where(invalid, replacement_char, points)
    text = "".join(map(chr, points.tolist()))
    rows = [text[start:stop] for start, stop in pairwise(splits.tolist())]
    return np.array([row.encode(output_encoding, "replace") for row in rows], object)
