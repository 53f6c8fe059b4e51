"""Files whose values have types: JSON, Parquet and TFRecord."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import IO, Any

import numpy as np
import pyarrow as pa

from pbconv.base import dtypes
from pbconv.base.collector import collector_paused
from pbconv.base.errors import PbconvError, printable
from pbconv.batch import sources
from pbconv.batch.cells import ARROW_ERRORS
from pbconv.batch.chunks import Chunk, Faults, Part
from pbconv.batch.examples import columns_of, feature_names
from pbconv.batch.matching import Match, Wanted
from pbconv.batch.sources import SAMPLE_CHARACTERS, SAMPLE_ROWS, File, some
from pbconv.formats.records import records

_BUFFER = 2**20
# An array of objects, or objects that are indented one after another.
_NOT_BY_LINE = re.compile(r"\s*(?:(\[)\s*[{\]]|\{[ \t]*[\r\n])")
_BETWEEN_OBJECTS = re.compile(r"[\s,]*")
_decode = json.JSONDecoder().raw_decode


def json_parts(file: File, wanted: Wanted) -> Iterator[Part]:
    with sources.opened_as_text(file) as (text, progress):
        start = _NOT_BY_LINE.match(text.read(2**12))
        text.seek(0)
        unit = "object" if start else "line"
        rows = _object_texts(text, file, start) if start else sources.lines_of(text, file)
        head = some(rows, SAMPLE_ROWS, SAMPLE_CHARACTERS)
        reader, first, rows = None, 1, chain(head, rows)
        while lines := some(rows, wanted.chunk_rows):
            numbers: Sequence[int] = range(first, first := first + len(lines))
            if blank := sum(map(str.isspace, lines)):
                wanted.left_out["empty rows"] += blank
                numbers = [number for number, line in zip(numbers, lines) if not line.isspace()]
                lines = [line for line in lines if not line.isspace()]
            if lines:
                reader = reader or _json_reader([*filter(str.strip, head)] or lines, file, wanted)
                chunk = Chunk([file.name] * len(lines), numbers, unit)
                yield Part(partial(reader, chunk, lines), len(lines), progress())


def _object_texts(text: IO[str], file: File, start: re.Match[str]) -> Iterator[str]:
    """Each item of an array, which need not fit in memory, as a line of JSON Lines."""
    is_open = bool(start[1])
    buffer, at, count = text.read(_BUFFER), max(start.end(1), 0), 0
    while True:
        at = _BETWEEN_OBJECTS.match(buffer, at).end()  # type: ignore[union-attr]
        if is_open and buffer.startswith("]", at):
            is_open, at = False, at + 1
            continue
        try:
            end = _decode(buffer, at)[1]
        except (ValueError, RecursionError) as error:
            if len(buffer) - at > sources.longest_row():
                raise sources.too_long(file) from None
            if more := text.read(max(len(buffer) - at, _BUFFER)):
                buffer, at = buffer[at:] + more, 0
                continue
            if at == len(buffer) and not is_open:
                return
            fault = "it is cut short" if at == len(buffer) else getattr(error, "msg", error)
            message = f"{file.name} is not valid JSON at object {count + 1:,}: {fault}"
            raise PbconvError(printable(message)) from None
        yield buffer[at:end].replace("\n", " ").replace("\r", " ") + "\n"
        at, count = end, count + 1


def _json_reader(head: Sequence[str], file: File, wanted: Wanted) -> partial[Chunk]:
    """Arrow is given the types of the first rows, if it can read the rest as those without loss."""
    faults: Faults = {}
    rows = _objects(head, faults)
    if len(faults) == len(head):
        hint = 'it must be an array of objects such as {"x": 1}, or have one on each line'
        raise PbconvError(printable(f"{file.name} has no rows of JSON: {hint}"))
    match = wanted.match(list({key: 0 for row in rows for key in row}), file)
    exact = [
        n for field, names in match.fields.items() if field.dtype.kind != "float" for n in names
    ]
    with suppress(*ARROW_ERRORS):
        types = {name: pa.array([row.get(name) for row in rows]).type for name in match.columns}
        rounds = any("double" in str(types.get(name)) for name in [*exact, *match.kept.values()])
        if not rounds and "struct" not in str(list(types.values())):
            return partial(_json_chunk, match, pa.schema(types))
    return partial(_json_chunk, match, None)


@collector_paused()
def _json_chunk(match: Match, schema: Any, chunk: Chunk, lines: Sequence[str]) -> Chunk:
    from pyarrow import json as arrow_json

    if schema is not None and {line[0] for line in lines} == {"{"}:
        with suppress(*ARROW_ERRORS):  # A row is not like the first ones, so each is looked at.
            table = arrow_json.read_json(
                pa.BufferReader(data := "".join(lines).encode()),
                arrow_json.ReadOptions(use_threads=False, block_size=len(data) + 1),
                arrow_json.ParseOptions(schema, unexpected_field_behavior="ignore"),
            )
            if len(table) == len(chunk):
                return match.fill(chunk, lambda key: table[key].combine_chunks())
    rows = _objects(lines, chunk.faults)
    return match.fill(chunk, lambda key: [row.get(key) for row in rows])


def _objects(lines: Sequence[str], faults: Faults) -> list[dict[str, Any]]:
    rows = []
    for index, line in enumerate(map(str.strip, lines)):
        try:
            row, end = _decode(line)
            if end != len(line) or type(row) is not dict:
                raise ValueError("a row must be one object")
        except (ValueError, RecursionError) as error:
            row = {}
            faults[index] = f"it is not a JSON object: {getattr(error, 'msg', error)}"
        rows.append(row)
    return rows


def parquet_parts(file: File, wanted: Wanted) -> Iterator[Part]:
    import pyarrow.parquet as pq

    with sources.opened(file) as (stream, _):
        try:
            table = pq.ParquetFile(stream, buffer_size=_BUFFER, pre_buffer=False)
            schema, done = table.schema_arrow, 0
            index = (schema.pandas_metadata or {}).get("index_columns", ())
            match = wanted.match(schema.names, file, index=index)
            for rows in table.iter_batches(wanted.chunk_rows, None, match.columns, False):
                numbers = range(done + 1, (done := done + len(rows)) + 1)
                chunk = match.fill(Chunk([file.name] * len(rows), numbers), rows.column)
                yield Part.of(chunk, done / table.metadata.num_rows)
        except (pa.ArrowException, ValueError) as error:
            raise PbconvError(printable(f"cannot read {file.name} as Parquet: {error}")) from None


def record_parts(file: File, wanted: Wanted) -> Iterator[Part]:
    with sources.opened(file) as (stream, progress):
        match, first, rest = None, 1, records(stream, file.name)
        while found := some(rest, wanted.chunk_rows, 2**27):
            match = match or _record_match(feature_names(found[:SAMPLE_ROWS]), wanted, file)
            numbers = range(first, first := first + len(found))
            chunk = Chunk([file.name] * len(found), numbers, "record")
            yield Part(partial(_record_chunk, match, chunk, found), len(found), progress())


def _record_match(names: Sequence[str], wanted: Wanted, file: File) -> Match:
    """A model's only input takes whole records, unless it is text that a feature is named for."""
    field = wanted.inputs[0]
    is_only_text = len(wanted.inputs) == 1 and field.dtype is dtypes.STRING
    is_feature = field.name not in wanted.features and {*names} & {*wanted.spellings(field)}
    if is_only_text and not (is_feature or wanted.renamed):
        return wanted.match(names, file, found={field: []})
    return wanted.match(names, file)


@collector_paused()
def _record_chunk(match: Match, chunk: Chunk, found: Sequence[bytes]) -> Chunk:
    match.fill(chunk, columns_of(found, match.columns, chunk.faults).__getitem__)
    for columns in chunk.fields.values():
        if not columns:
            columns["record"] = np.array(found, object)
    return chunk
