"""CSV files, as spreadsheets and people save them."""

from __future__ import annotations

import csv
import io
import json
import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, islice
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from pbconv.base import dtypes
from pbconv.base.collector import collector_paused
from pbconv.base.errors import PbconvError, printable
from pbconv.base.listening import note
from pbconv.base.phrases import counted
from pbconv.batch.cells import ARROW_ERRORS
from pbconv.batch.chunks import Chunk, Part
from pbconv.batch.matching import Match, Wanted
from pbconv.batch.numerals import decimal_mark_of, is_ambiguous
from pbconv.batch.sources import File, opened

_DELIMITERS = ",;\t|"
_HEAD_LINES = 50
_SAMPLE_LINES = 1000
_LONGEST_CELL = 2**27
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\s*')


class _Layout(NamedTuple):
    delimiter: str
    header: list[str]
    rows_before: int
    is_spaced: bool
    """Whether a space follows each delimiter."""

    def reader(self, lines: Any, strict: bool = True) -> Any:
        return csv.reader(
            lines, delimiter=self.delimiter, skipinitialspace=self.is_spaced, strict=strict
        )


def csv_parts(file: File, wanted: Wanted, size: int) -> Iterator[Part]:
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    with opened(file) as (stream, progress):
        encoding = json.detect_encoding(stream.read(4))
        stream.seek(0)
        text = io.TextIOWrapper(stream, encoding, newline="")
        try:
            head = list(islice(text, _SAMPLE_LINES))
            layout = _layout(head[:_HEAD_LINES], wanted, file)
            for chunk in _chunks(file, layout, wanted, head, chain(head, text), size):
                yield Part(partial(list, [chunk]), len(chunk), progress())
        except UnicodeError:
            message = f"{file.name} is not UTF-8 text; save it again as CSV UTF-8"
            raise PbconvError(printable(message)) from None


def _layout(lines: Sequence[str], wanted: Wanted, file: File) -> _Layout:
    """The header is the first of the rows that name the most of what is wanted."""
    if not any(line.strip() for line in lines):
        raise PbconvError(printable(f"{file.name} is empty"))
    hint = _EXCEL_HINT.fullmatch(lines[0])
    usual = "\t" if file.suffix == ".tsv" else ","
    candidates = []
    for delimiter in hint[1] if hint else dict.fromkeys(usual + _DELIMITERS):
        plain = _Layout(delimiter, [], 0, False)
        try:
            rows = zip(*(plain._replace(is_spaced=s).reader(lines, False) for s in (False, True)))
            for index, (cells, trimmed) in enumerate(rows):
                is_spaced = len(cells) > 1 and all(cell.startswith(" ") for cell in cells[1:])
                candidates.append(_Layout(delimiter, trimmed, index, is_spaced))
        except csv.Error as error:
            raise PbconvError(printable(f"{file.name} is not a CSV file: {error}")) from None

    def likeness(layout: _Layout) -> tuple[int, int]:
        named = wanted.count_named(layout.header)
        filled = sum(bool(cell.strip()) for cell in layout.header)
        # An index column has no name, which must not make the row below seem the header.
        is_indexed = filled > 1 and not layout.header[0] and all(layout.header[1:])
        return named, filled + is_indexed

    best = max(candidates, key=likeness)
    if likeness(best)[0]:  # Decimal commas can make a later row the widest, so names come first.
        return best
    firsts = [
        max((found for found in candidates if found.delimiter == delimiter), key=likeness)
        for delimiter in dict.fromkeys(found.delimiter for found in candidates)
    ]
    wide = [found for found in firsts if likeness(found)[1] > 1] or firsts
    return min(wide, key=lambda found: (found.rows_before, -likeness(found)[1]))


def _chunks(
    file: File, layout: _Layout, wanted: Wanted, head: list[str], lines: Iterator[str], size: int
) -> Iterator[Chunk]:
    match = wanted.match(layout.header, file.name)
    sample = islice(layout.reader(head, strict=False), layout.rows_before + 1, None)
    mark = _decimal_mark(list(sample), layout, match, file)
    if layout.rows_before:
        note(f"{file.name}: the header is taken from row {layout.rows_before + 1}")
    for _ in islice(layout.reader(lines, strict=False), layout.rows_before + 1):
        pass
    first = layout.rows_before + 2
    while block := list(islice(lines, size)):
        if columns := _plain_columns(block, layout):
            count = len(block)
            chunk = Chunk([file.name] * count, range(first, first + count))
            match.fill(chunk, columns.__getitem__)
        else:
            # A row takes one line or more, so as many rows use up the block.
            reader = islice(layout.reader(chain(block, lines)), size)
            chunk, count = _row_by_row(file, layout, match, reader, first)
        first += count
        if chunk:
            chunk.decimal_mark = mark
            yield chunk


def _plain_columns(lines: Sequence[str], layout: _Layout) -> dict[str, Any] | None:
    """By Arrow's parser, which is quicker but less strict, if each line is one full, tidy row."""
    if layout.is_spaced or layout.delimiter not in _DELIMITERS or lines[0][0] == "\ufeff":
        return None
    data, names = "".join(lines).encode(), list(map(str, range(len(layout.header))))
    if b"\0" in data or not _has_tidy_quotes(data, layout.delimiter):
        return None
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(data),
            arrow_csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
            arrow_csv.ParseOptions(delimiter=layout.delimiter),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except ARROW_ERRORS:
        return None
    columns = [column.combine_chunks() for column in table.columns]
    if len(table) != len(lines) or not all(map(str.strip, columns[0].to_numpy(False))):
        return None
    return dict(zip(layout.header, columns))


def _has_tidy_quotes(data: bytes, delimiter: str) -> bool:
    """Whether each quote opens a cell, closes one, or is doubled within one."""
    codes = np.frombuffer(b"\n%b\n" % data, np.uint8)
    quotes = np.flatnonzero(codes == ord('"'))
    outside = codes[quotes[::2] - 1].tobytes() + codes[quotes[1::2] + 1].tobytes()
    return len(quotes) % 2 == 0 and not outside.translate(None, b'"\r\n' + delimiter.encode())


@collector_paused()
def _row_by_row(
    file: File, layout: _Layout, match: Match, reader: Iterator[list[str]], first: int
) -> tuple[Chunk, int]:
    """Also gives the number of rows read, with the empty ones."""
    rows: list[list[str]] = []
    try:
        rows.extend(reader)
    except csv.Error as error:
        hint = 'a cell with a " in it must be in quotes, with that " doubled'
        message = f"{file.name}, row {first + len(rows)}: {error}; {hint}"
        raise PbconvError(printable(message)) from None
    return _chunk(file, layout, match, rows, first), len(rows)


def _decimal_mark(
    rows: Sequence[Sequence[str]], layout: _Layout, match: Match, file: File
) -> str | None:
    numeric = [
        layout.header.index(name)
        for field, names in match.fields.items()
        for name in names
        if field.dtype is not dtypes.STRING
    ]
    whole = (row for row in rows if len(row) == len(layout.header))
    cells = (row[index] for row in whole for index in numeric)
    marked = [cell for cell in cells if "," in cell or "." in cell]
    mark = decimal_mark_of(marked)
    # Semicolons come from the countries where a point may set off thousands.
    if (
        mark is None
        and layout.delimiter == ";"
        and (cell := next(filter(is_ambiguous, marked), ""))
    ):
        raise PbconvError(
            printable(f"{file.name}: no number shows whether {cell!r} has decimals or thousands; ")
            + "save it with commas between the cells, decimal points and no thousands separators"
        )
    return mark


def _chunk(file: File, layout: _Layout, match: Match, rows: list[list[str]], first: int) -> Chunk:
    width = len(layout.header)
    numbers: Sequence[int] = range(first, first + len(rows))
    faults = {}
    if set(map(len, rows)) != {width} or not all(map(str.strip, map(itemgetter(0), rows))):
        numbers = [number for number, row in zip(numbers, rows) if "".join(row).strip()]
        rows = [rows[number - first] for number in numbers]
        named = max(index for index, name in enumerate(layout.header) if name.strip()) + 1
        for index, row in enumerate(rows):
            if len(row) < named or any(cell.strip() for cell in row[width:]):
                faults[index] = f"it has {counted(len(row), 'cell')}, but the header has {named}"
            rows[index] = (row + [""] * width)[:width]
    chunk = Chunk([file.name] * len(rows), numbers, faults=faults)
    if not rows:
        return chunk
    columns = dict(zip(layout.header, zip(*rows)))
    return match.fill(chunk, lambda name: pa.array(columns[name], pa.string()))
