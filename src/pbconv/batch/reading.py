"""Any files of rows, as parts."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence

from pbconv.batch.chunks import Part
from pbconv.batch.delimited import csv_parts
from pbconv.batch.matching import Wanted
from pbconv.batch.sources import File
from pbconv.batch.stacks import array_parts
from pbconv.batch.tables import json_parts, parquet_parts, record_parts

_READERS = {
    "CSV": csv_parts,
    "JSON Lines": json_parts,
    "Parquet": parquet_parts,
    "TFRecord": record_parts,
    "NumPy": array_parts,
}


def table_parts(files: Sequence[File], wanted: Wanted, size: int) -> Iterator[Part]:
    """`size` is the most rows in a chunk."""
    sizes = [os.path.getsize(file.path) + 1 for file in files]
    done, total = 0, sum(sizes)
    for file, length in zip(files, sizes):
        for part in _READERS[file.kind](file, wanted, size):
            yield part._replace(progress=(done + part.progress * length) / total)
        done += length
