"""A data set as batches of feeds. This is all of `run --each` that comes before the model."""

from __future__ import annotations

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError
from pbconv.batch import tables
from pbconv.batch.cells import Values, values_of
from pbconv.batch.chunks import Chunk, Field, Part
from pbconv.batch.delimited import csv_parts
from pbconv.batch.examples import examples_of
from pbconv.batch.intake import Intake
from pbconv.batch.matching import Wanted
from pbconv.batch.media import MediaReader
from pbconv.batch.sources import MEDIA, File
from pbconv.batch.stacks import array_parts
from pbconv.data.images import Pixels
from pbconv.data.values import ONLY_FOR_IMAGES

Arrays = Mapping[str, Array]

_READERS = {
    "CSV": csv_parts,
    "JSON": tables.json_parts,
    "Parquet": tables.parquet_parts,
    "TFRecord": tables.record_parts,
    "NumPy": array_parts,
}
_FEWEST_ROWS_IN_A_CHUNK = 8
# Rows that come in such batches are small, and take less time to read several batches at once.
_LARGE_BATCH, _FEWEST_SMALL_ROWS = 1024, 4096


@dataclass(frozen=True)
class Batcher:
    """Makes feeds of a chunk's rows. It is small, so it can be sent to other processes."""

    inputs: Sequence[Field]
    unbatched: frozenset[str]
    """The inputs that take one item, without a batch dimension."""
    fixed_batch: int | None

    def batches(self, chunk: Chunk, most: int) -> Iterator[tuple[Array, Arrays]]:
        """Rows of one shape, with their values for each input. Bad rows join the chunk's faults."""
        values = self._by_input(chunk)
        uneven = [column for column in values.values() if isinstance(column, list)]
        good = np.delete(np.arange(len(chunk)), list(chunk.faults))
        groups = [good]
        if uneven and most > 1:  # Single rows stay in order, which a model with state needs.
            alike = defaultdict(list)
            for row in good:
                alike[tuple(getattr(column[row], "shape", None) for column in uneven)].append(row)
            groups = list(map(np.array, alike.values()))
        for group in groups:
            for start in range(0, len(group), most):
                rows = group[start : start + most]
                yield rows, {name: _taken(column, rows) for name, column in values.items()}

    def _by_input(self, chunk: Chunk) -> dict[str, Values]:
        found = {field: values_of(field, chunk) for field in chunk.fields}
        for field in set(self.inputs) - set(found):
            features = {part: found[part] for part in found if part.example == field.name}
            found[field] = examples_of(features).reshape(-1, *(1,) * len(field.shape or ()))
        return {field.name: found[field] for field in self.inputs}

    def fed(self, batch: Arrays) -> dict[str, Array]:
        """As the model takes it. A fixed batch is filled up with copies of its last row."""
        fed = dict(batch)
        for name, array in batch.items():
            if name in self.unbatched:
                fed[name] = array[0, ...]
            elif self.fixed_batch and len(array) < self.fixed_batch:
                fed[name] = array.take(np.arange(self.fixed_batch), 0, mode="clip")
        return fed


def _taken(column: Values, rows: Array) -> Array:
    if isinstance(column, list):
        return np.stack([cell for row in rows if (cell := column[row]) is not None])
    return column if len(rows) == len(column) else column[rows]


class DataSet:
    """The files that `find_files` gives, read for one model's inputs."""

    def __init__(
        self,
        files: Sequence[File],
        intake: Intake,
        batch: int | None = None,
        keep: Sequence[str] = (),
        columns: Mapping[str, str] | None = None,
        pixels: Pixels | None = None,
    ) -> None:
        kind = files[0].kind
        if pixels and kind != "image":
            raise PbconvError(ONLY_FOR_IMAGES)
        if kind in MEDIA and (keep or columns):
            raise PbconvError(f"--keep and --column need columns, which {kind} files do not have")
        self.batch = intake.batch(batch)
        self.batcher = Batcher(intake.inputs, frozenset(intake.unbatched), intake.fixed_batch)
        self._files = files
        self._media = None
        if kind in MEDIA:
            field = intake.inputs[0]
            is_batched = field.name not in intake.unbatched
            self._media = MediaReader(field, kind, is_batched, pixels, intake.takes_base64(field))
        fewest = _FEWEST_SMALL_ROWS if self.batch >= _LARGE_BATCH else _FEWEST_ROWS_IN_A_CHUNK
        size = self.batch * max(fewest // self.batch, 1)
        self._wanted = Wanted(intake.inputs, intake.features, keep, columns or {}, size)
        self.left_out: Counter[str] = self._wanted.left_out
        """How many rows the latest pass left out, by the reason."""

    def feeds(self) -> Iterator[tuple[int, dict[str, Array]]]:
        """Each batch's number of rows, and its feeds. A bad row raises."""
        for part in self.parts():
            for rows, batch in self.batcher.batches(chunk := part.read(), self.batch):
                if not chunk.faults:
                    yield len(rows), self.batcher.fed(batch)
            if chunk.faults:
                raise PbconvError(chunk.errors()[min(chunk.faults)])

    def parts(self) -> Iterator[Part]:
        self.left_out.clear()
        if self._media:
            yield from self._media.parts(self._files, self.batch)
            return
        sizes = [os.path.getsize(file.path) + 1 for file in self._files]
        done, total = 0, sum(sizes)
        for file, size in zip(self._files, sizes):
            for part in _READERS[file.kind](file, self._wanted):
                yield part._replace(progress=(done + part.progress * size) / total)
            done += size
