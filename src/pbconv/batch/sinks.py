"""Writing rows, a block at a time. The file appears only once all of them are written."""

from __future__ import annotations

import json
import tempfile
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pbconv.base import shapes
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError, printable
from pbconv.batch import columns
from pbconv.batch.cells import ARROW_ERRORS, is_list, is_text_column
from pbconv.data.arrays import member_name, storable
from pbconv.formats.files import atomic_write

Write = Callable[[Mapping[str, Any]], None]
"""Takes Arrow arrays by name, and the same names each time."""

_ROW_GROUP_ROWS = 2**17
_ROW_GROUP_BYTES = 2**25


@contextmanager
def _csv(stream: IO[bytes], _path: Path) -> Iterator[Write]:
    from pyarrow import csv

    has_header = False

    def write(found: Mapping[str, Any]) -> None:
        nonlocal has_header
        names = columns.as_csv_cells(columns.strings(list(found))).to_pylist()
        table = pa.table(list(map(columns.as_csv_cells, found.values())), names)
        options = csv.WriteOptions(include_header=not has_header)
        csv.write_csv(table, buffer := pa.BufferOutputStream(), options)
        stream.write(buffer.getvalue())
        has_header = True

    yield write


@contextmanager
def _json_lines(stream: IO[bytes], _path: Path) -> Iterator[Write]:
    def write(found: Mapping[str, Any]) -> None:
        parts: list[Any] = []
        for name, column in found.items():
            parts += [", " if parts else "{", f"{json.dumps(name)}: ", columns.as_json(column)]
        lines = columns.joined(*parts, "}\n")
        stream.write(b"".join(lines.cast(pa.binary()).to_numpy(zero_copy_only=False)))

    yield write


@contextmanager
def _parquet(stream: IO[bytes], path: Path) -> Iterator[Write]:
    import pyarrow.parquet as pq

    waiting: list[Any] = []
    writer = None
    rows = size = 0

    def flush() -> None:
        nonlocal writer, rows, size
        try:
            table = pa.concat_tables(waiting, promote_options="permissive").combine_chunks()
            if writer is None:
                typed = [columns.with_text(column.chunk(0)) for column in table.columns]
                schema = pa.table(typed, table.column_names).schema
                writer = held.enter_context(pq.ParquetWriter(stream, schema))
            table = table.cast(writer.schema)
        except ARROW_ERRORS as error:
            hint = "save as .jsonl, which can hold that"
            message = f"cannot write {path}: a column changes its type ({error}); {hint}"
            raise PbconvError(printable(message)) from None
        writer.write_table(table)
        waiting.clear()
        rows = size = 0

    def write(found: Mapping[str, Any]) -> None:
        nonlocal rows, size
        waiting.append(table := pa.table(found))
        rows, size = rows + len(table), size + table.nbytes
        if rows >= _ROW_GROUP_ROWS or size >= _ROW_GROUP_BYTES:
            flush()

    with ExitStack() as held:
        yield write
        if waiting:
            flush()


class _Spool:
    """An array that grows on the disk, since its header must have its final shape and type."""

    def __init__(self, name: str, file: IO[bytes]) -> None:
        self._name = name
        self._file = file
        self._dtype: np.dtype[Any] | None = None
        self._shape: tuple[int, ...] | None = None
        self._rows = self._pieces = 0

    def add(self, column: Any) -> None:
        """A row that is null holds NaN, 0 or no text."""
        present = column.is_valid().to_numpy(zero_copy_only=False)
        values = self._array(column.drop_null()) if present.any() else None
        np.lib.format.write_array(self._file, present)
        if values is not None:
            np.lib.format.write_array(self._file, values, allow_pickle=False)
            self._check_shapes(self._shape, values.shape[1:])
            self._shape = values.shape[1:]
            known = values.dtype if self._dtype is None else self._dtype
            self._dtype = np.promote_types(known, values.dtype)
        self._rows += len(column)
        self._pieces += 1

    def _array(self, column: Any) -> Array:
        shape = [len(column)]
        if isinstance(column, pa.ExtensionArray):
            column = columns.as_plain(column)
        while is_list(column):
            lengths = pc.unique(pc.list_value_length(column)).to_pylist() or [0]
            self._check_shapes((*shape[1:], lengths[0]), (*shape[1:], lengths[-1]))
            shape.append(lengths[0])
            column = column.flatten()
        if isinstance(column, pa.StringArray | pa.LargeStringArray):
            return np.array(column.fill_null("").to_pylist(), str).reshape(shape)
        values = column.to_numpy(zero_copy_only=False)
        if values.dtype == object and not is_text_column(column):
            texts = columns.as_csv_cells(column).cast(pa.string())
            values = np.array(texts.fill_null("").to_pylist(), str)
        return storable(self._name, values).reshape(shape)

    def _check_shapes(self, first: shapes.Shape, second: shapes.Shape) -> None:
        if first is not None and first != second:
            raise PbconvError(
                f"{printable(self._name)} has the shapes {shapes.show(first)} and "
                f"{shapes.show(second)}, which one array cannot hold; save as .parquet or .jsonl"
            )

    def copy_to(self, stream: IO[bytes]) -> None:
        dtype = np.dtype("U1") if self._dtype is None else self._dtype
        shape = self._shape or ()
        header = {"descr": dtype.str, "fortran_order": False, "shape": (self._rows, *shape)}
        np.lib.format.write_array_header_1_0(stream, header)
        self._file.seek(0)
        for _ in range(self._pieces):
            present = np.lib.format.read_array(self._file)
            rows = np.zeros((len(present), *shape), dtype)
            if dtype.kind == "f":
                rows.fill(np.nan)
            if present.any():
                rows[present] = np.lib.format.read_array(self._file)
            stream.write(rows.tobytes())


@contextmanager
def _npz(stream: IO[bytes], path: Path) -> Iterator[Write]:
    spools: dict[str, _Spool] = {}
    scratch: Callable[[], Any] = partial(tempfile.TemporaryFile, "w+b", dir=path.parent)

    def write(found: Mapping[str, Any]) -> None:
        for name, column in found.items():
            if name not in spools:
                spools[name] = _Spool(name, held.enter_context(scratch()))
            spools[name].add(column)

    with ExitStack() as held:
        yield write
        with zipfile.ZipFile(stream, "w") as archive:
            for name, spool in spools.items():
                with archive.open(member_name(name), "w", force_zip64=True) as member:
                    spool.copy_to(member)


SINKS: dict[str, Callable[[IO[bytes], Path], AbstractContextManager[Write]]] = {
    ".csv": _csv,
    ".jsonl": _json_lines,
    ".ndjson": _json_lines,
    ".parquet": _parquet,
    ".npz": _npz,
}


@contextmanager
def sink(path: Path) -> Iterator[Write]:
    with atomic_write(path) as stream, SINKS[path.suffix.lower()](stream, path) as write:
        yield write
