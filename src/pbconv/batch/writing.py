"""A table of results: which columns it has, and the images that lie beside it."""

from __future__ import annotations

import csv
import json
import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
import pyarrow as pa

from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError, printable
from pbconv.batch import columns
from pbconv.batch.chunks import ScoredChunk
from pbconv.batch.sinks import SINKS, Write, sink
from pbconv.data.images import Pixels
from pbconv.data.pictures import Painter, Range, looks_like_an_image
from pbconv.formats.drafts import draft_contents
from pbconv.formats.overwriting import check_replaceable

_MOST_FAILING_FIRST = 1000
_TEXT_SUFFIXES = (".csv", ".jsonl", ".ndjson")
_INDEX = "index.csv"


class Target:
    """A table, or a folder for images with a table of them."""

    def __init__(self, path: str) -> None:
        self.is_folder = path.endswith(("/", os.sep)) or os.path.isdir(path)
        self.table = Path(path, _INDEX) if self.is_folder else Path(path)
        self.suffix = self.table.suffix.lower()
        if self.suffix not in SINKS:
            raise PbconvError(
                f"cannot tell what to write to {printable(path)}: the name must end in "
                ".csv, .jsonl, .parquet or .npz, or in / for a folder of images"
            )
        beside = self.table.with_name(f"{self.table.stem}_images")
        self.images = Path(path) if self.is_folder else beside
        self.comment = f"pbconv result for {quote(os.fsencode(self.table.name))}."
        """Each image has it, so that a later run knows which ones it may replace."""

    def check(self) -> None:
        check_replaceable(self.table)
        is_foreign = self.is_folder and os.path.lexists(self.table)
        if is_foreign and not any(map(self._has_written, self.images.glob("*.png"))):
            raise self._replacing(self.table)

    def results_among(self, names: Sequence[str]) -> set[str]:
        """What an earlier run wrote here. Its table starts with the name of one of the files."""
        is_in_images = cache(lambda folder: folder.resolve() == self.images.resolve())
        found = set()
        for name in names:
            path = Path(name)
            if path.name == self.table.name and path.resolve() == self.table.resolve():
                is_result = _first_file(path) in {*names} - {name}
            else:
                is_result = (
                    path.suffix == ".png" and is_in_images(path.parent) and self._has_written(path)
                )
            if is_result:
                found.add(name)
        return found

    def check_image(self, name: str) -> None:
        check_replaceable(path := self.images / name)
        if os.path.lexists(path) and not self._has_written(path):
            raise self._replacing(path)

    def _has_written(self, image: Path) -> bool:
        with suppress(OSError), open(image, "rb") as file:
            return self.comment.encode() in file.read(1024)
        return False

    def _replacing(self, path: Path) -> PbconvError:
        what = f"the results would replace {path}, which no earlier run of this command wrote"
        return PbconvError(printable(f"{what}; give --save another name"))


def _first_file(table: Path) -> object:
    """The first cell of a table whose first column is `file`."""
    suffix = table.suffix.lower()
    with suppress(Exception), open(table, "rb") as stream:  # It may be any file.
        if suffix == ".parquet":
            from pyarrow.parquet import ParquetFile

            row = next(ParquetFile(stream).iter_batches(1)).to_pylist()[0]
        elif suffix == ".npz":
            stored = np.load(stream)
            row = {stored.files[0]: os.fsdecode(stored[stored.files[0]][0])}
        else:
            lines = [stream.readline(2**26).decode() for _ in range(2)]
            row = next(csv.DictReader(lines)) if suffix == ".csv" else json.loads(lines[0])
        return str(row["file"]) if next(iter(row)) == "file" else None
    return None


@dataclass(frozen=True)
class Form:
    names_files: bool
    has_errors: bool
    singles: Collection[str]
    """The outputs that have one value for each item, and so need no list around it."""
    pixels: Pixels | None
    pixel_range: Range | None


class Results:
    def __init__(self, target: Target, form: Form, held: ExitStack) -> None:
        self.rows = self.failed = 0
        self.first_error: str | None = None
        self.columns: list[str] = []
        self._target = target
        self._form = form
        self._held = held
        self._waiting: list[ScoredChunk] = []
        self._ranks: dict[str, int] = {}
        self._types: dict[str, Any] = {}
        self._painters: dict[str, Painter] = {}
        self._image_names: set[str] = set()
        self._draft = target.images
        if target.is_folder:
            self._draft = held.enter_context(draft_contents(target.images))
        table = self._draft / _INDEX if target.is_folder else target.table
        self._write: Write = held.enter_context(sink(table))

    def add(self, chunk: ScoredChunk) -> None:
        """Until some row succeeds, the columns are not known."""
        self.failed += len(chunk.errors)
        if chunk.errors and self.first_error is None:
            self.first_error = chunk.errors[min(chunk.errors)]
        if self._ranks:
            self._add(chunk)
            return
        self._waiting.append(chunk)
        if chunk.pieces:
            self._settle(chunk)
            while self._waiting:
                self._add(self._waiting.pop(0))
        elif self.failed >= _MOST_FAILING_FIRST:
            self.check_some_succeeded()

    def check_some_succeeded(self) -> None:
        if self.failed and not self._ranks:
            message = f"all of the first {self.failed:,} items failed, so nothing is written"
            raise PbconvError(f"{message}. The first: {self.first_error}")
        if not self._ranks:
            raise PbconvError("the data has no rows, so nothing is written")

    def _settle(self, chunk: ScoredChunk) -> None:
        target, form = self._target, self._form
        for name, array in chunk.pieces[0].outputs.items():
            self._ranks[name] = array.ndim
            is_image = looks_like_an_image(array[0, ...]) or (target.is_folder and array.ndim == 3)
            if is_image and target.suffix in _TEXT_SUFFIXES:
                self._painters[name] = Painter(name, form.pixels, form.pixel_range)
            else:
                self._types[name] = columns.nested(self._cells(name, array[:1])).type
        if target.is_folder and not self._painters:
            message = f"no output is an image, so {target.images} would be a folder of none"
            raise PbconvError(printable(f"{message}; save as .csv, .jsonl, .parquet or .npz"))
        if self._painters and not target.is_folder:
            self._draft = self._held.enter_context(draft_contents(target.images))

    def _add(self, chunk: ScoredChunk) -> None:
        results = {name: self._output(name, chunk) for name in self._ranks}
        found: dict[str, Any] = {}
        if self._form.has_errors:
            errors = columns.strings([chunk.errors.get(row) for row in range(len(chunk))])
            results[_unused("error", results, "run_")] = errors
        if self._form.names_files:
            found[_unused("file", results, "input_")] = columns.strings(chunk.files)
        for name, column in chunk.kept.items():
            found[_unused(name, {*found, *results}, "input_")] = column
        self.columns = [*found, *results]
        self._write(found | results)
        self.rows += len(chunk)

    def _output(self, name: str, chunk: ScoredChunk) -> Any:
        arrays = [piece.outputs[name] for piece in chunk.pieces]
        if any(array.ndim != self._ranks[name] for array in arrays):
            message = f"output {name} changes its rank from item to item, so it cannot be a column"
            raise PbconvError(printable(f"{message}; choose others with -o"))
        if name in self._painters:
            return self._painted(name, chunk, arrays)
        if not arrays:
            return pa.nulls(len(chunk), self._types[name])
        return columns.gathered(chunk.pieces, [self._cells(name, x) for x in arrays], len(chunk))

    def _cells(self, name: str, array: Array) -> Array:
        if name in self._form.singles and self._target.suffix != ".npz":
            return array.reshape(len(array))
        return array

    def _painted(self, name: str, chunk: ScoredChunk, arrays: Sequence[Array]) -> Any:
        """It writes the images, and gives their paths from the table's folder."""
        paths: list[str | None] = [None] * len(chunk)
        rows = np.concatenate([piece.rows for piece in chunk.pieces] or [np.zeros(0, int)])
        images = dict(zip(rows.tolist(), (image for array in arrays for image in array)))
        for row in sorted(images):
            file = self._image_name(name, chunk.files[row], self.rows + row)
            self._target.check_image(file)
            with open(self._draft / file, "xb") as stream:
                self._painters[name].write(images[row], stream, self._target.comment)
            paths[row] = file if self._target.is_folder else f"{self._target.images.name}/{file}"
        return columns.strings(paths)

    def _image_name(self, output: str, source: str, row: int) -> str:
        """Like the file that it was made from, or else its number."""
        stem = Path(source).stem if self._form.names_files else str(row)
        if len(self._painters) > 1:
            stem += "-" + re.sub(r"[^A-Za-z0-9_]", "_", output)[:80]
        while stem.casefold() in self._image_names:
            stem += f"-{row}"
        self._image_names.add(stem.casefold())
        return f"{stem}.png"


def _unused(name: str, taken: Collection[str], prefix: str) -> str:
    return _unused(prefix + name, taken, prefix) if name in taken else name


@contextmanager
def writing(target: Target, form: Form) -> Iterator[Results]:
    with ExitStack() as held:
        yield (results := Results(target, form, held))
        results.check_some_succeeded()
