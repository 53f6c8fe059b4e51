"""Values as Arrow columns, and those as text."""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pbconv.base.dtypes import Array, in_numpy_type
from pbconv.batch.cells import ARROW_ERRORS, is_list, is_text_column
from pbconv.batch.chunks import Column, Piece

# A spreadsheet computes a cell that starts so, unless all of it is a number.
_FORMULA = r"^(\s*[=+\-@＝＋－＠]|[\t\r])"  # noqa: RUF001
_NUMBER = r"^[-+]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][-+]?[0-9]+)?$"
_NEEDS_ESCAPES = r'["\\\x00-\x1f]'
_JSON_WORDS = {"nan": '"NaN"', "-nan": '"NaN"', "inf": '"Infinity"', "-inf": '"-Infinity"'}


def nested(array: Array) -> Any:
    """A row for each index of the first dimension, with a level of lists for each other one."""
    array = in_numpy_type(array)
    if array.dtype.kind == "c":
        array = np.stack([array.real, array.imag], -1)
    elif array.dtype == np.float16:
        array = array.astype(np.float32)
    flat = array.reshape(-1).astype(array.dtype.newbyteorder("="), copy=False)
    column = pa.array(flat.tolist(), pa.binary()) if array.dtype.kind in "OS" else pa.array(flat)
    for axis in reversed(range(1, array.ndim)):
        offsets = np.arange(np.prod(array.shape[:axis]) + 1) * array.shape[axis]
        column = pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), column)
    return column


def gathered(pieces: Sequence[Piece], arrays: Sequence[Array], count: int) -> Any:
    """One array of each piece, in the order of the rows. A row that is in none is null."""
    column = pa.concat_arrays(list(map(nested, arrays)))
    if len(pieces) == 1 and len(column) == count:
        return column
    positions = np.full(count, -1)
    positions[np.concatenate([piece.rows for piece in pieces])] = np.arange(len(column))
    return column.take(pa.array(positions, mask=positions < 0))


def carried(column: Column) -> Any:
    """A column of the data, to be written as it is. Objects and mixed types stay JSON."""
    if isinstance(column, np.ndarray):
        return nested(column)
    if isinstance(column, pa.Array):
        return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
    with suppress(*ARROW_ERRORS):
        typed = pa.array(column)
        if "struct" not in str(typed.type) and typed.to_pylist() == column:
            return typed
    return strings([None if x is None else _dumped(x) for x in column]).cast(pa.json_())


def as_plain(column: Any) -> Any:
    """With text in place of times and UUIDs, and without extension types."""
    if isinstance(column.type, pa.UuidType):
        return strings([x and str(x) for x in column.to_pylist()])
    if isinstance(column, pa.ExtensionArray):
        return as_plain(column.storage)
    return column.cast(_without_times(column.type))


def _without_times(kind: Any) -> Any:
    """Python's own times have no nanoseconds."""
    if pa.types.is_map(kind):
        return pa.map_(_without_times(kind.key_type), _without_times(kind.item_type))
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_without_times(field.type)) for field in kind])
    if isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        return pa.list_(_without_times(kind.value_type))
    return pa.string() if pa.types.is_temporal(kind) else kind


def strings(texts: Sequence[str | None]) -> Any:
    """A file's name, for one, may not be Unicode."""
    with suppress(UnicodeError):
        return pa.array(texts, pa.string())
    escaped = [text and text.encode(errors="backslashreplace").decode() for text in texts]
    return pa.array(escaped, pa.string())


def _decoded(column: Any) -> Any:
    with suppress(pa.ArrowInvalid):
        return column.cast(pa.string())
    texts = [None if x is None else x.decode(errors="backslashreplace") for x in column.to_pylist()]
    return pa.array(texts, pa.string())


def with_text(column: Any) -> Any:
    """Bytes as strings, if they all are UTF-8."""

    def textual(kind: Any) -> Any:
        if pa.types.is_list(kind):
            return pa.list_(textual(kind.value_type))
        return pa.string() if kind in (pa.binary(), pa.null()) else kind

    with suppress(pa.ArrowInvalid):
        return column.cast(textual(column.type))
    return column


def as_json(column: Any) -> Any:
    """Each cell as strict JSON. NaN and the infinities are strings, as in `--json`."""
    if isinstance(column.type, pa.JsonType):
        return pc.replace_substring_regex(column.storage, r"[\r\n]", " ").fill_null("null")
    column = as_plain(column)
    if is_list(column):
        lengths = pc.list_value_length(column).fill_null(0).to_numpy()
        offsets = pa.array(np.concatenate([[0], lengths.cumsum()]), pa.int32())
        items = pa.ListArray.from_arrays(offsets, as_json(column.flatten()))
        texts = pc.if_else(column.is_null(), "null", joined("[", pc.binary_join(items, ", "), "]"))
    elif is_text_column(column) and not _any_match(column, _NEEDS_ESCAPES):
        texts = joined('"', _decoded(column), '"')
        if _any_match(texts, r"\\"):  # Bytes that were not UTF-8.
            texts = as_json(_decoded(column))
    elif _is_number(column):
        texts = column.cast(pa.string())
        if pa.types.is_floating(column.type) and not pc.all(pc.is_finite(column)).as_py():
            texts = strings([_JSON_WORDS.get(text, text) for text in texts.to_pylist()])
    elif pa.types.is_decimal(column.type):
        texts = column.cast(pa.string())
    else:
        texts = strings(list(map(_dumped, column.to_pylist(maps_as_pydicts="lossy"))))
    return texts.fill_null("null")


def as_csv_cells(column: Any) -> Any:
    """Numbers stay, lists are JSON, and what a spreadsheet would compute gets a ' before it."""
    if _is_number(column) or pa.types.is_temporal(column.type) or pa.types.is_decimal(column.type):
        return column
    if isinstance(column.type, pa.JsonType):  # A string among other types needs no quotes.
        cells = column.storage.to_pylist()
        column = strings([json.loads(x) if x and x[0] == '"' else x for x in cells])
    if not is_text_column(column := as_plain(column)):
        return pc.if_else(column.is_null(), pa.scalar(None, pa.string()), as_json(column))
    texts = _decoded(column)
    is_formula = pc.match_substring_regex(texts, _FORMULA)
    if not pc.any(is_formula).as_py():
        return texts
    is_formula = pc.and_not(is_formula, pc.match_substring_regex(texts, _NUMBER))
    return pc.if_else(is_formula, joined("'", texts), texts)


def joined(*parts: Any) -> Any:
    # Arrow is slow to find the type of a Python value by itself.
    typed = [pa.scalar(x, pa.string()) if isinstance(x, str) else x for x in (*parts, "")]
    return pc.binary_join_element_wise(*typed)


def _is_number(column: Any) -> bool:
    kinds = pa.FloatArray | pa.DoubleArray | pa.IntegerArray | pa.BooleanArray
    return isinstance(column, kinds)


def _any_match(column: Any, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(column, pattern)).as_py())


def _dumped(value: Any) -> str:
    def strict(x: Any) -> Any:
        if isinstance(x, dict):
            return {key if isinstance(key, str) else str(strict(key)): strict(x[key]) for key in x}
        if isinstance(x, list):
            return list(map(strict, x))
        if isinstance(x, bytes):
            return x.decode(errors="backslashreplace")
        return json.dumps(x) if isinstance(x, float) and not math.isfinite(x) else x

    return json.dumps(strict(value), ensure_ascii=False, default=str)
