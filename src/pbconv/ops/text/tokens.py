"""Splitting strings into tokens, and joining tokens into n-grams."""

from __future__ import annotations

import re

import numpy as np

from pbconv.base import shapes
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError
from pbconv.base.shapes import Shape
from pbconv.kernel.registry import op
from pbconv.ops.sparse.partitions import as_sparse, check_splits, positions_in_rows, splits_of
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
    rows = _Rows(data, splits, separator, left_pad, right_pad)
    parts = [
        rows.ngrams(width, width - 1 if pad_width < 0 else min(pad_width, width - 1))
        for width in ngram_widths
    ]
    totals = sum((counts for _, counts in parts), np.zeros_like(rows.lengths))
    if preserve_short_sequences and (is_short := (totals == 0) & (rows.lengths > 0)).any():
        if pad_width < 0:
            raise PbconvError("preserve_short_sequences needs ngram_widths or a pad_width")
        parts.append((np.array(rows.whole(is_short, pad_width), object), is_short.astype(np.int64)))
        totals += is_short
    result_splits = splits_of(totals)
    result, starts = np.empty(result_splits[-1], object), result_splits[:-1]
    for ngrams, counts in parts:
        owners, places = positions_in_rows(counts)
        result[starts[owners] + places] = ngrams
        starts = starts + counts
    return [result, result_splits]


class _Rows:
    """Rows of tokens, whose n-grams of one width are all made at once."""

    def __init__(
        self, data: Array, splits: Array, separator: bytes, left_pad: bytes, right_pad: bytes
    ) -> None:
        self._starts = splits[:-1].astype(np.int64)
        self.lengths = splits[1:] - self._starts
        self._join = separator.join
        tokens = [*data.tolist(), left_pad, right_pad]
        self._tokens = np.fromiter(tokens, object, len(tokens))
        self._token_bytes = max(map(len, tokens)) + len(separator) + 8
        self._joined = 0

    def ngrams(self, width: int, pad: int) -> tuple[Array, Array]:
        """Those of all rows in order, and how many each row has."""
        spare = 2 * pad - width + 1
        if (most := int(self.lengths.max()) + spare) <= 0:
            return self._tokens[:0], np.zeros_like(self.lengths)
        check_text_size(most * width)  # Or the counts might overflow.
        counts = np.maximum(self.lengths + spare, 0)
        self._allow(int(counts.sum()) * width)
        if width == 1:
            return self._tokens[:-2], counts
        owners, firsts = positions_in_rows(counts)
        places = firsts[:, None] + np.arange(-pad, width - pad)
        chosen = self._starts[owners, None] + places
        if pad:
            chosen[places < 0] = -2
            chosen[places >= self.lengths[owners, None]] = -1
        tokens = iter(self._tokens.take(chosen.ravel()).tolist())
        return np.fromiter(map(self._join, zip(*[tokens] * width)), object, len(chosen)), counts

    def whole(self, is_chosen: Array, pad: int) -> list[bytes]:
        """Each of some rows as one n-gram."""
        starts, lengths = self._starts[is_chosen].tolist(), self.lengths[is_chosen].tolist()
        self._allow(sum(lengths) + 2 * pad * len(lengths))
        before, after = [self._tokens[-2]] * pad, [self._tokens[-1]] * pad
        rows = (self._tokens[start : start + length] for start, length in zip(starts, lengths))
        return [self._join([*before, *row, *after]) for row in rows]

    def _allow(self, tokens: int) -> None:
        self._joined += tokens
        check_text_size(self._joined * self._token_bytes)
