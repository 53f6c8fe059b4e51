"""A chunk's rows as feeds."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from pbconv.base.dtypes import Array
from pbconv.batch.cells import Values, values_of
from pbconv.batch.chunks import Chunk, Field
from pbconv.batch.examples import examples_of


def batches(
    chunk: Chunk, inputs: Sequence[Field], most: int
) -> Iterator[tuple[Array, dict[str, Array]]]:
    """Rows of one shape, with their values for each input. The rest join the chunk's faults."""
    values = _by_input(chunk, inputs)
    for group in _alike(values, len(chunk), chunk.faults):
        for start in range(0, len(group), most):
            rows = group[start : start + most]
            yield rows, {name: _taken(column, rows) for name, column in values.items()}


def _by_input(chunk: Chunk, inputs: Sequence[Field]) -> dict[str, Values]:
    found = {field: values_of(field, chunk) for field in chunk.fields}
    values: dict[str, Values] = {}
    for field in inputs:
        if field in found:
            values[field.name] = found[field]
        else:
            features = {part: found[part] for part in found if part.example == field.name}
            rank = len(field.shape or ())
            values[field.name] = examples_of(features).reshape(-1, *(1,) * rank)
    return values


def _alike(values: Mapping[str, Values], count: int, faults: Mapping[int, str]) -> list[Array]:
    uneven = [column for column in values.values() if isinstance(column, list)]
    if not uneven:
        return [np.delete(np.arange(count), list(faults))]
    groups = defaultdict(list)
    for row, cells in enumerate(zip(*uneven)):
        if row not in faults:
            groups[tuple(cell.shape for cell in cells)].append(row)
    return list(map(np.array, groups.values()))


def _taken(column: Values, rows: Array) -> Array:
    if isinstance(column, list):
        return np.stack([cell for row in rows if (cell := column[row]) is not None])
    return column if len(rows) == len(column) else column[rows]
