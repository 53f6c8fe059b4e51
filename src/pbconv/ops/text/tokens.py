"""Splitting strings into tokens, and joining tokens into n-grams."""

from __future__ import annotations

import re
from itertools import chain, pairwise

import numpy as np

from pbconv.base import shapes
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError
from pbconv.base.shapes import Shape
from pbconv.kernel.registry import op
from pbconv.ops.sparse.partitions import as_sparse, check_splits, splits_of
from pbconv.ops.text.strings import check_text_size


def _sparse_rows(x: Shape, separator: Shape) -> list[Shape]:
    shapes.with_rank(x, 1, "the input")
    shapes.with_rank(separator, 0, "the separator")
    return [(None, 2), (None,), (2,)]


@op("StringSplit", shape=_sparse_rows)
def string_split(x: Array, delimiters: bytes, *, skip_empty: bool) -> list[Array]:
    if not delimiters:
        return as_sparse([[text[i : i + 1] for i in range(len(text))] for text in x], object)
    split = re.compile(b"[%s]" % b"".join(b"\\x%02x" % byte for byte in set(delimiters))).split
    rows = [split(text) if text else [] for text in x]
    return as_sparse([list(filter(None, row)) for row in rows] if skip_empty else rows, object)


@op("StringSplitV2", shape=_sparse_rows)
def string_split_v2(x: Array, separator: bytes, *, maxsplit: int) -> list[Array]:
    if maxsplit == 0:
        return as_sparse([[text] for text in x], object)
    if separator:
        return as_sparse([text.split(separator, maxsplit) for text in x], object)
    rows = [text.split(None, maxsplit) for text in x]
    # Reaching maxsplit always leaves a remainder, if only an empty one.
    return as_sparse([[*row, b""] if len(row) == maxsplit else row for row in rows], object)


def _ngram_shapes(data: Shape, splits: Shape, *, ngram_widths: tuple[int, ...]) -> list[Shape]:
    shapes.with_rank(data, 1, "data")
    if min(ngram_widths, default=1) < 1:
        raise PbconvError(f"attr ngram_widths must be positive, but is {list(ngram_widths)}")
    return [(None,), shapes.with_rank(splits, 1, "data_splits")]


@op("StringNGrams", shape=_ngram_shapes)
def string_ngrams(
    data: Array,
    splits: Array,
    *,
    separator: bytes,
    ngram_widths: tuple[int, ...],
    left_pad: bytes,
    right_pad: bytes,
    pad_width: int,
    preserve_short_sequences: bool,
) -> list[Array]:
    if len(splits):
        check_splits(splits, len(data), "data_splits")
    if not len(data) or not len(splits):
        return [data[:0], np.zeros_like(splits)]
    tokens = data.tolist()
    token_bytes = max(map(len, [*tokens, left_pad, right_pad])) + len(separator) + 8
    made = 0

    def ngrams(row: list[bytes], width: int) -> list[bytes]:
        nonlocal made
        pad = width - 1 if pad_width < 0 else min(pad_width, width - 1)
        count = len(row) + 2 * pad - width + 1
        if count <= 0:
            return []
        made += count * width * token_bytes
        check_text_size(made)
        padded = [left_pad] * pad + row + [right_pad] * pad
        return [separator.join(padded[start : start + width]) for start in range(count)]

    rows = []
    for start, stop in pairwise(splits.tolist()):
        row = tokens[start:stop]
        found = [ngram for width in ngram_widths for ngram in ngrams(row, width)]
        if preserve_short_sequences and row and not found:
            if pad_width < 0:
                raise PbconvError("preserve_short_sequences needs ngram_widths or a pad_width")
            found = ngrams(row, len(row) + 2 * pad_width)
        rows.append(found)
    return [np.array(list(chain.from_iterable(rows)), object), splits_of(list(map(len, rows)))]
