"""Lines of comma-separated values."""

from __future__ import annotations

import re
from itertools import pairwise

import numpy as np

from pbconv.base import dtypes, shapes
from pbconv.base.dtypes import Array, DType
from pbconv.base.errors import PbconvError
from pbconv.base.shapes import Shape
from pbconv.kernel.registry import op
from pbconv.ops.text.string_codecs import string_to_number
from pbconv.ops.text.strings import quoted

_QUOTED = re.compile(rb'"([^"]*(?:""[^"]*)*)"')
_LINE_END = re.compile(rb"[\r\n]")
_QUOTE_OR_LINE_END = re.compile(rb'["\r\n]')


def _columns(
    records: Shape, defaults: list[Shape], *, field_delim: bytes, select_cols: tuple[int, ...]
) -> Shape:
    if len(field_delim) != 1:
        raise PbconvError(f"attr field_delim must be one byte, but is {quoted(field_delim)}")
    if select_cols:
        shapes.same_dim(len(select_cols), len(defaults), "the numbers of columns and of defaults")
    if any(before >= after for before, after in pairwise((-1, *select_cols))):
        raise PbconvError(f"attr select_cols must rise from 0 or more, but is {list(select_cols)}")
    for default in defaults:
        if default and (len(default) > 1 or (default[0] or 0) > 1):
            raise PbconvError(f"a default must be one value or none, not {shapes.show(default)}")
    return records


def _fields(line: bytes, delimiter: bytes, has_quotes: bool, most: int | None) -> list[bytes]:
    """The first `most` fields. What follows them is not looked at."""
    special = _QUOTE_OR_LINE_END if has_quotes else _LINE_END
    if not special.search(line):
        return line.split(delimiter) if line else []
    fields: list[bytes] = []
    start = 0
    while start < len(line) and len(fields) != most:
        if line[start] in b"\r\n":
            start += 1
            continue
        if has_quotes and (match := _QUOTED.match(line, start)):
            field, end = match[1].replace(b'""', b'"'), match.end()
            is_sound = line[end : end + 1] in (b"", delimiter)
        else:
            end = line.find(delimiter, start)
            end = len(line) if end < 0 else end
            field = line[start:end]
            is_sound = not special.search(field)
        if not is_sound:
            raise PbconvError(
                f"field {len(fields)} of {quoted(line)} has a stray quote or line end; "
                "put the field in quotes, and double those inside it"
            )
        fields.append(field)
        start = end + 1
    return [*fields, b""] if line.endswith(delimiter) else fields


def _typed(texts: Array, default: Array, dtype: DType, na_value: bytes, index: int) -> Array:
    given = np.array([text not in (b"", na_value) for text in texts], bool)
    values = np.empty(len(texts), dtype.numpy)
    if not given.all():
        if not default.size:
            raise PbconvError(f"field {index} has no default, but record {given.argmin()} lacks it")
        values[:] = default.reshape(1)
    texts = texts[given]
    values[given] = texts if dtype is dtypes.STRING else string_to_number(texts, out_type=dtype)
    return values


@op("DecodeCSV", shape=_columns)
def decode_csv(
    records: Array,
    defaults: list[Array],
    *,
    OUT_TYPE: tuple[DType, ...],
    field_delim: bytes,
    use_quote_delim: bool,
    na_value: bytes,
    select_cols: tuple[int, ...],
) -> list[Array]:
    most = select_cols[-1] + 1 if select_cols else None
    rows = []
    for line in records.ravel().tolist():
        fields = _fields(line, field_delim, use_quote_delim, most)[:most]
        if len(fields) != (most or len(defaults)):
            raise PbconvError(
                f"a record must have {most or len(defaults)} fields, "
                f"but {quoted(line)} has {len(fields)}"
            )
        rows.append([fields[index] for index in select_cols] or fields)
    table = np.array(rows, object).reshape(len(rows), len(defaults))
    return [
        _typed(table[:, index], default, dtype, na_value, index).reshape(records.shape)
        for index, (default, dtype) in enumerate(zip(defaults, OUT_TYPE))
    ]
