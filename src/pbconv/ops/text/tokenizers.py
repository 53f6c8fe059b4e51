"""tensorflow-text's splitting by a pattern, by white space and into word pieces."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import chain
from typing import Any

import numpy as np

from pbconv.base import dtypes, limits, shapes
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError
from pbconv.base.shapes import Shape
from pbconv.graph.attrs import to_bytes, to_text
from pbconv.kernel.registry import op
from pbconv.ops.sparse.partitions import check_splits, splits_of
from pbconv.ops.state.tables import Table
from pbconv.ops.text.regexes import compiled
from pbconv.ops.text.strings import quoted

Token = tuple[bytes, int, int]
"""Its text, and the bytes at which it starts and ends."""

_WHITE_SPACE = (
    *(*range(9, 14), 0x20, 0x85, 0xA0, 0x1680, *range(0x2000, 0x200B)),
    *(0x2028, 0x2029, 0x202F, 0x205F, 0x3000),
)
_LOOKS_BACK = re.compile(rb"(?<!\[)\^|\\[AbB]")


def _columns(rows: Sequence[Sequence[Token]]) -> tuple[Array, Array, Array, Array]:
    """All the texts, starts and ends, and each row's number of tokens."""
    texts, starts, ends = np.array(list(chain.from_iterable(rows)), object).reshape(-1, 3).T
    lengths = np.array(list(map(len, rows)), np.int64)
    return texts, starts.astype(np.int64), ends.astype(np.int64), lengths


def _splits_shape(x: Shape) -> Shape:
    return (shapes.total([shapes.size(x), 1]),)


def _split_shapes(x: Shape, delimiter: Shape, kept: Shape) -> list[Shape]:
    shapes.with_rank(delimiter, 0, "delim_regex_pattern")
    shapes.with_rank(kept, 0, "keep_delim_regex_pattern")
    return [(None,), (None,), (None,), _splits_shape(x)]


@op("RegexSplitWithOffsets", shape=_split_shapes)
def regex_split(x: Array, delimiter: bytes, kept: bytes) -> list[Array]:
    """The delimiter is the pattern's first group."""
    regex, is_kept = compiled(delimiter), compiled(kept).fullmatch
    looks_back = _LOOKS_BACK.search(delimiter)

    def tokens(text: bytes) -> Iterator[Token]:
        position = 0
        while regex.groups:
            # What has been consumed is out of the pattern's sight.
            origin = position if looks_back else 0
            if not (match := regex.search(text[origin:], position - origin)):
                break
            start, end = (origin + offset for offset in match.span(1))
            if start < position or origin + match.end() == position:
                raise PbconvError(f"the pattern {quoted(delimiter)} matches an empty delimiter")
            if start > position:
                yield text[position:start], position, start
            if kept and is_kept(text[start:end]):
                yield text[start:end], start, end
            position = origin + match.end()
        if position < len(text):
            yield text[position:], position, len(text)

    *parts, lengths = _columns([list(tokens(text)) for text in x.ravel().tolist()])
    return [*parts, splits_of(lengths)]


def _spaced_shapes(points: Shape, splits: Shape) -> list[Shape]:
    shapes.with_rank(points, 1, "input_values")
    return [(None,), (None,), (None,), (None,), shapes.with_rank(splits, 1, "input_splits")]


@op("WhitespaceTokenizeWithOffsets", shape=_spaced_shapes)
def split_code_points(points: Array, splits: Array) -> list[Array]:
    check_splits(splits, len(points), "input_splits")
    is_kept = ~np.isin(points, _WHITE_SPACE)
    is_joined = np.zeros(len(points) + 1, bool)
    is_joined[1:-1] = is_kept[:-1] & is_kept[1:]
    is_joined[splits] = False
    starts = np.flatnonzero(is_kept & ~is_joined[:-1])
    ends = np.flatnonzero(is_kept & ~is_joined[1:]) + 1
    origins = splits[splits.searchsorted(starts, "right") - 1]
    inner, outer = splits_of(ends - starts), starts.searchsorted(splits)
    return [points[is_kept], inner, starts - origins, ends - origins, outer]


@lru_cache(maxsize=4)
def _run_finder(bitmap: bytes) -> Callable[[str], Iterator[re.Match[str]]]:
    """Finds each word and the space after it. The bitmap has a bit set for each space."""
    bits = np.unpackbits(np.frombuffer(bitmap[: 0x110000 // 8], np.uint8), bitorder="little")
    spaces = re.escape("".join(map(chr, np.flatnonzero(bits).tolist())))
    pattern = f"([^{spaces}]+)(.?)" if spaces else "(.+)()"
    return re.compile(pattern, re.DOTALL).finditer


def _spaced_text_shapes(x: Shape, config: Shape) -> list[Shape]:
    shapes.with_rank(config, 0, "input_config")
    return [(None,), _splits_shape(x), (None,), (None,)]


@op("TFText>WhitespaceTokenizeWithOffsetsV2", shape=_spaced_text_shapes)
def split_on_spaces(x: Array, config: bytes) -> list[Array]:
    find_runs = _run_finder(config)

    def tokens(text: bytes) -> Iterator[Token]:
        end = 0
        for match in find_runs(to_text(text)):
            word, space = map(to_bytes, match.groups())
            start = text.index(word + space, end)
            end = start + len(word + space)
            # tensorflow-text leaves all but the last byte of a wide space on the token.
            token = word + space[:-1]
            yield token, start, start + len(token)

    texts, starts, ends, lengths = _columns([list(tokens(text)) for text in x.ravel().tolist()])
    return [texts, splits_of(lengths), starts, ends]


def _piece_shapes(words: Shape, *, output_row_partition_type: str) -> list[Shape]:
    words = shapes.with_rank(words, 1, "input_values")
    rows = words if output_row_partition_type == "row_lengths" else _splits_shape(words)
    return [(None,), rows, (None,), (None,)]


@op("WordpieceTokenizeWithOffsets", shape=_piece_shapes)
def wordpieces(
    words: Array,
    vocabulary: Table,
    *,
    suffix_indicator: bytes,
    max_bytes_per_word: int,
    max_chars_per_token: int,
    use_unknown_token: bool,
    unknown_token: bytes,
    split_unknown_characters: bool,
    output_row_partition_type: str,
) -> list[Any]:
    """Each piece is the longest that the vocabulary has."""
    vocabulary.check_ready()
    if (vocabulary.key_dtype, vocabulary.value_dtype) != (dtypes.STRING, dtypes.INT64):
        raise PbconvError("the vocabulary must be a table from strings to int64")

    def pieces(word: bytes) -> list[Token]:
        whole = unknown_token if use_unknown_token else word
        if len(word) > max_bytes_per_word:
            return [(whole, 0, len(whole))]
        bounds = splits_of([len(to_bytes(character)) for character in to_text(word)]).tolist()
        found: list[Token] = []
        first = 0
        while first < len(bounds) - 1:
            limits.check_time()
            start, prefix = bounds[first], suffix_indicator if first else b""
            ends = bounds[first + 1 :][: max_chars_per_token if max_chars_per_token > 0 else None]
            for end in reversed(ends):
                piece = prefix + word[start:end]
                if vocabulary.entries.get(piece, -1) != -1:
                    break
            else:
                if not split_unknown_characters:
                    return [(whole, 0, len(word))]
                piece = prefix + unknown_token if use_unknown_token else piece
            found.append((piece, start, end))
            first = bounds.index(end, first)
        return found

    listed = words.tolist()
    known = {word: pieces(word) for word in set(listed)}
    texts, starts, ends, lengths = _columns([known[word] for word in listed])
    rows = lengths if output_row_partition_type == "row_lengths" else splits_of(lengths)
    return [texts, rows, starts, ends]
