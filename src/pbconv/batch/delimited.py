"""CSV files, as spreadsheets and people save them."""

from __future__ import annotations

import csv
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from itertools import chain, islice, pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from pbconv.base import dtypes
from pbconv.base.collector import collector_paused
from pbconv.base.errors import PbconvError, printable
from pbconv.base.listening import note
from pbconv.base.phrases import counted
from pbconv.batch import sources
from pbconv.batch.cells import ARROW_ERRORS
from pbconv.batch.chunks import Chunk, Part
from pbconv.batch.matching import Match, Wanted
from pbconv.batch.numerals import EITHER_MARK, decimal_mark_of, is_value, read_number
from pbconv.batch.sources import SAMPLE_CHARACTERS, SAMPLE_ROWS, File, some

_DELIMITERS = ",;\t|"
_BLANK = _DELIMITERS + " \r\n"
_HEAD_LINES = 50
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\s*')
_TOTAL_WORDS = "totals?|totale|totaal|sum|summe|summa|suma|somme|gesamt|итого|合計|合计"
_TOTAL = re.compile(rf'[\s",;|]*(grand |sub)?({_TOTAL_WORDS})\b', re.IGNORECASE)
_QUOTING = 'a cell with a " in it must be in quotes, with that " doubled'


class _Layout(NamedTuple):
    delimiter: str
    header: list[str]
    rows_before: int
    is_spaced: bool
    """Whether a space follows each delimiter."""
    has_quoting: bool = True

    def reader(self, lines: Any, strict: bool = True) -> Any:
        return csv.reader(
            lines,
            delimiter=self.delimiter,
            skipinitialspace=self.is_spaced,
            strict=strict,
            quoting=csv.QUOTE_MINIMAL if self.has_quoting else csv.QUOTE_NONE,
        )

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.header if cell.strip()]


def csv_parts(file: File, wanted: Wanted) -> Iterator[Part]:
    csv.field_size_limit(max(csv.field_size_limit(), min(sources.longest_row(), 2**31 - 1)))
    with sources.opened_as_text(file) as (text, progress):
        lines = sources.lines_of(text, file)
        head = some(lines, SAMPLE_ROWS, SAMPLE_CHARACTERS)
        if not any(map(str.strip, head)):
            raise PbconvError(printable(f"{file.name} is empty"))
        lines = chain(head, lines)
        try:
            layout = _layout(head, wanted, file)
            match = wanted.match(layout.header, file)
            mark = _decimal_mark(head, layout, match)
            for _ in islice(layout.reader(lines, strict=False), layout.rows_before + 1):
                pass
        except csv.Error as error:
            raise PbconvError(printable(f"{file.name} is not a CSV file: {error}")) from None
        if layout.rows_before:
            note(f"{file.name}: the header is taken from row {layout.rows_before + 1}")
            wanted.left_out["rows above the header"] += layout.rows_before
        first = layout.rows_before + 2
        find_totals = cache(partial(_totals_row, file, layout, mark))
        while block := some(lines, wanted.chunk_rows):
            last = next((line for line in reversed(block) if line.strip(_BLANK)), "")
            totals = find_totals() if _TOTAL.match(last) else None
            if not totals and (columns := _plain_columns(block, layout)):
                count = len(block)
                chunk = Chunk([file.name] * count, range(first, first + count))
            else:
                chunk, columns, count = _row_by_row(file, layout, block, lines, first, totals)
            has_totals = totals in range(first, first := first + count)
            wanted.left_out["rows of totals"] += has_totals
            wanted.left_out["empty rows"] += count - len(chunk) - has_totals
            if chunk:
                chunk.decimal_mark = mark
                yield Part.of(match.fill(chunk, columns.__getitem__), progress())


def _layout(lines: Sequence[str], wanted: Wanted, file: File) -> _Layout:
    hint = _EXCEL_HINT.fullmatch(lines[0])
    usual = "\t" if file.suffix == ".tsv" else ","
    tables = []
    for delimiter in hint[1] if hint else dict.fromkeys(usual + _DELIMITERS):
        readers = [
            _Layout(delimiter, [], 0, s).reader(lines[:_HEAD_LINES], False) for s in (False, True)
        ]
        tables.append(
            [
                _Layout(delimiter, trimmed, index, {cell[:1] for cell in cells[1:]} == {" "})
                for index, (cells, trimmed) in enumerate(zip(*readers))
            ]
        )
    layout = _named_header(tables, wanted) or _unnamed_header(tables, file)
    # Many programs write tab-separated text with no quoting, so a quote there is only a character.
    tabs = {line.count("\t") for line in lines if line.strip()}
    if layout.delimiter == "\t" and len(tabs) == 1 and tabs != {0}:
        try:
            for line in lines:
                list(layout.reader([line]))
        except csv.Error:
            return layout._replace(has_quoting=False)
    return layout


def _named_header(tables: Sequence[Sequence[_Layout]], wanted: Wanted) -> _Layout | None:
    """The first row that names the most of what is wanted, unless it lies within the data."""
    has_text = any(field.dtype is dtypes.STRING for field in wanted.fields)
    best, most = None, (0, False)
    for rows in tables:
        alike = 0
        for above, row in zip([None, *rows], rows):
            is_alike = above and len(above.filled) == len(row.filled) == len(above.header)
            alike = alike + 1 if is_alike else 0
            is_data = (alike and any(map(is_value, row.filled))) or (alike > 1 and has_text)
            # A title may be just the name of an input.
            likeness = wanted.count_named(row.header), len(row.filled) > 1
            if likeness[0] and not is_data and likeness > most:
                best, most = row, likeness
    return best


def _unnamed_header(tables: Sequence[Sequence[_Layout]], file: File) -> _Layout:
    """For columns that are taken by position: the row of words above the first numbers."""
    wide = [found for rows in tables if (found := [row for row in rows if len(row.filled) > 1])]
    for rows in wide:
        for row, below in pairwise(rows):
            if len(row.header) == len(below.header) and any(map(is_value, below.filled)):
                # Pandas numbers the columns that have no names.
                is_counting = row.filled == list(map(str, range(len(row.filled))))
                has_decimals = not all(cell.strip().isdigit() for cell in below.filled)
                if is_counting and (has_decimals or not row.header[0]):
                    return row
                if not any(map(is_value, row.filled)):
                    return row
            if all(map(is_value, row.filled)):
                break
    firsts = [rows[0] for rows in wide] or [row for row in tables[0] if row.filled] or tables[0]
    first = min(firsts, key=lambda row: (row.rows_before, -len(row.filled)))
    if cell := next(filter(is_value, first.filled), None):
        where = f"row {first.rows_before + 1} has the value {cell[:60]!r}"
        message = f"{file.name} seems to have no header: {where}; add a row of column names"
        raise PbconvError(printable(message))
    return first


def _decimal_mark(head: Sequence[str], layout: _Layout, match: Match) -> str | None:
    numeric = {
        n for f, names in match.fields.items() if f.dtype is not dtypes.STRING for n in names
    }
    rows = islice(layout.reader(head, strict=False), layout.rows_before + 1, None)
    whole = (zip(layout.header, row) for row in rows if len(row) == len(layout.header))
    cells = (cell for row in whole for name, cell in row if name in numeric)
    mark = decimal_mark_of(cell for cell in cells if "," in cell or "." in cell)
    # Semicolons come from the countries where a point may set off thousands.
    return mark or (EITHER_MARK if layout.delimiter == ";" else None)


def _totals_row(file: File, layout: _Layout, mark: str | None) -> int | None:
    """The last row's number, if it has a word like Total, and the sum of a column above it."""
    sums: defaultdict[int, float] = defaultdict(float)
    values: dict[int, float] = {}
    last: list[str] = []
    found = None
    with sources.opened_as_text(file) as (text, _):
        rows = enumerate(layout.reader(sources.lines_of(text, file), strict=False), 1)
        for number, row in islice(rows, layout.rows_before + 1, None):
            if "".join(row).strip():
                for column, value in values.items():
                    sums[column] += value
                values, last, found = {}, row, number
                for column, cell in enumerate(row):
                    with suppress(ValueError):
                        values[column] = read_number(cell, mark)
    # A spreadsheet adds before it rounds the cells.
    is_sum = any(x and math.isclose(x, sums[i], rel_tol=1e-3) for i, x in values.items())
    return found if is_sum and _TOTAL.match(layout.delimiter.join(last)) else None


def _plain_columns(lines: Sequence[str], layout: _Layout) -> dict[str, Any] | None:
    """By Arrow's parser, which is quicker but less strict, if each line is one full, tidy row."""
    if layout.is_spaced or layout.delimiter not in _DELIMITERS or lines[0][0] == "\ufeff":
        return None
    data, names = "".join(lines).encode(), list(map(str, range(len(layout.header))))
    if b"\0" in data or (layout.has_quoting and not _has_tidy_quotes(data, layout.delimiter)):
        return None
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(data),
            arrow_csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
            arrow_csv.ParseOptions(
                delimiter=layout.delimiter, quote_char=layout.has_quoting and '"'
            ),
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
    file: File,
    layout: _Layout,
    block: Sequence[str],
    rest: Iterator[str],
    first: int,
    totals: int | None,
) -> tuple[Chunk, dict[str, Any], int]:
    """The rows that start in `block`, their columns, and their number with the empty ones."""
    width = len(layout.header)
    named = max(index for index, name in enumerate(layout.header) if name.strip()) + 1
    reader, number = layout.reader(chain(block, rest)), first
    rows: dict[int, list[str]] = {}
    faults = {}
    try:
        while (start := reader.line_num) < len(block):
            row = next(reader)
            if reader.line_num > start + 1 and _may_be_several(row, layout, file):
                raise csv.Error("a quote joins several lines, which may be rows of their own")
            if number != totals and ('"' in block[start] or "".join(row).strip()):
                if len(row) != width:
                    if len(row) < named or "".join(row[width:]).strip():
                        has = counted(len(row), "cell")
                        faults[len(rows)] = f"it has {has}, but the header has {named}"
                    row = (row + [""] * width)[:width]
                rows[number] = row
            number += 1
    except csv.Error as error:
        raise PbconvError(printable(f"{file.name}, row {number}: {error}; {_QUOTING}")) from None
    columns = {
        name: pa.array(x, pa.string()) for name, x in zip(layout.header, zip(*rows.values()))
    }
    return Chunk([file.name] * len(rows), list(rows), faults=faults), columns, number - first


def _may_be_several(row: Sequence[str], layout: _Layout, file: File) -> bool:
    """Where quoting is not the rule, two stray quotes look like one cell of several lines."""
    if len(layout.header) == 1:
        return file.suffix != ".csv"
    return layout.delimiter == "\t" and any("\t" in cell for cell in row)
