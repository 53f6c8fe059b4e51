"""Files whose values have types: JSON Lines, Parquet and TFRecord."""

from __future__ import annotations

import io
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import count, islice
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa

from pbconv.base import dtypes
from pbconv.base.collector import collector_paused
from pbconv.base.errors import PbconvError, printable
from pbconv.batch.cells import ARROW_ERRORS
from pbconv.batch.chunks import Chunk, Faults, Part
from pbconv.batch.examples import columns_of, feature_names
from pbconv.batch.matching import Match, Wanted
from pbconv.batch.sources import File, opened
from pbconv.formats.records import records

_SAMPLE_ROWS = 1000
"""The rows in which a file without a header shows its columns."""
_PARQUET_BUFFER = 2**20


def json_parts(file: File, wanted: Wanted, size: int) -> Iterator[Part]:
    with opened(file) as (stream, progress):
        encoding = json.detect_encoding(stream.read(4))
        stream.seek(0)
        text = io.TextIOWrapper(stream, encoding)
        try:
            head = list(islice(filter(str.strip, text), _SAMPLE_ROWS))
            if not head:
                return
            faults: Faults = {}
            objects = _objects(head, faults)
            if len(faults) == len(head):
                hint = 'each line must be one JSON object, such as {"x": 1}'
                raise PbconvError(printable(f"{file.name} is not JSON Lines: {hint}"))
            match = wanted.match(list({key: 0 for row in objects for key in row}), file.name)
            schema = _json_schema(objects, match)
            text.seek(0)
            for first in count(1, size):
                if not (lines := list(islice(text, size))):
                    return
                read = partial(_json_chunks, file.name, match, schema, lines, first)
                yield Part(read, len(lines), progress())
        except UnicodeError:
            message = f"{file.name} is not UTF-8 text; save it again as UTF-8"
            raise PbconvError(printable(message)) from None


def _json_schema(rows: Sequence[dict[str, Any]], match: Match) -> Any:
    """The types that the first rows have, if Arrow can read the rest as those without loss."""
    try:
        types = {name: pa.array([row.get(name) for row in rows]).type for name in match.columns}
    except ARROW_ERRORS:
        return None
    exact = [
        name
        for field, names in match.fields.items()
        if field.dtype.kind != "float"
        for name in names
    ]
    return None if any("double" in str(types[name]) for name in exact) else pa.schema(types)


def _typed_json(lines: Sequence[str], schema: Any) -> Any:
    from pyarrow import json as arrow_json

    data = "".join(lines).encode()
    return arrow_json.read_json(
        pa.BufferReader(data),
        arrow_json.ReadOptions(use_threads=False, block_size=len(data) + 1),
        arrow_json.ParseOptions(schema, unexpected_field_behavior="ignore"),
    )


@collector_paused()
def _json_chunks(
    name: str, match: Match, schema: Any, lines: Sequence[str], first: int
) -> list[Chunk]:
    numbers: Sequence[int] = range(first, first + len(lines))
    if (starts := set(map(itemgetter(0), lines))) != {"{"}:
        numbers = [number for number, line in zip(numbers, lines) if not line.isspace()]
        starts = {lines[number - first][0] for number in numbers}
    chunk = Chunk([name] * len(numbers), numbers, "line")
    if schema is not None and starts == {"{"}:
        with suppress(*ARROW_ERRORS):  # A row is not like the first ones, so each is looked at.
            if len(table := _typed_json(lines, schema)) == len(chunk) > 0:
                return [match.fill(chunk, lambda key: table[key].combine_chunks())]
    rows = _objects([lines[number - first] for number in numbers], chunk.faults)
    return [match.fill(chunk, lambda key: [row.get(key) for row in rows])] if rows else []


def _objects(lines: Sequence[str], faults: Faults) -> list[dict[str, Any]]:
    rows = []
    decode = json.JSONDecoder().raw_decode
    for index, line in enumerate(map(str.strip, lines)):
        try:
            row, end = decode(line)
            if end != len(line) or type(row) is not dict:
                raise ValueError("a line must hold one object")
        except (ValueError, RecursionError) as error:
            row = {}
            faults[index] = f"it is not a JSON object: {getattr(error, 'msg', error)}"
        rows.append(row)
    return rows


def parquet_parts(file: File, wanted: Wanted, size: int) -> Iterator[Part]:
    with _parquet(file) as table:
        match = wanted.match(table.schema_arrow.names, file.name)
        counts = [table.metadata.row_group(i).num_rows for i in range(table.num_row_groups)]
    done, total = 0, sum(counts)
    for group, rows in enumerate(counts):
        if rows:
            read = partial(_parquet_chunks, file, match, group, done + 1, size)
            done += rows
            yield Part(read, rows, done / total)


def _parquet_chunks(file: File, match: Match, group: int, first: int, size: int) -> Iterator[Chunk]:
    with _parquet(file) as table:
        for batch in table.iter_batches(size, [group], match.columns, use_threads=False):
            numbers = range(first, first + len(batch))
            yield match.fill(Chunk([file.name] * len(batch), numbers), batch.column)
            first += len(batch)


@contextmanager
def _parquet(file: File) -> Iterator[Any]:
    import pyarrow.parquet as pq

    with opened(file) as (stream, _):
        try:
            yield pq.ParquetFile(stream, buffer_size=_PARQUET_BUFFER, pre_buffer=False)
        except (pa.ArrowException, UnicodeError) as error:
            raise PbconvError(printable(f"cannot read {file.name} as Parquet: {error}")) from None


def record_parts(file: File, wanted: Wanted, size: int) -> Iterator[Part]:
    with opened(file) as (stream, progress):
        head = list(islice(records(stream, file.name), min(size, _SAMPLE_ROWS)))
        if not head:
            return
        match = _record_match(feature_names(head), wanted, file)
        stream.seek(0)
        rest = records(stream, file.name)
        for first in count(1, size):
            if not (found := list(islice(rest, size))):
                return
            read = partial(_record_chunks, file.name, match, found, first)
            yield Part(read, len(found), progress())


def _record_match(names: Sequence[str], wanted: Wanted, file: File) -> Match:
    """A model's only input takes whole records, unless it is text that a feature is named for."""
    field = wanted.inputs[0]
    is_only_text = len(wanted.inputs) == 1 and field.dtype is dtypes.STRING
    is_feature = field.name not in wanted.features and not {*names}.isdisjoint(
        wanted.spellings(field)
    )
    if is_only_text and not (is_feature or wanted.renamed):
        return Match({field: []}, wanted.kept_among(names, file.name))
    return wanted.match(names, file.name)


@collector_paused()
def _record_chunks(name: str, match: Match, found: Sequence[bytes], first: int) -> list[Chunk]:
    chunk = Chunk([name] * len(found), range(first, first + len(found)), "record")
    match.fill(chunk, columns_of(found, match.columns, chunk.faults).__getitem__)
    for columns in chunk.fields.values():
        if not columns:
            columns["record"] = np.array(found, object)
    return [chunk]
