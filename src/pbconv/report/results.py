"""A run's outputs, for people and as JSON."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from pbconv.base import dtypes
from pbconv.base.dtypes import Array, in_numpy_type
from pbconv.base.errors import PbconvError
from pbconv.base.phrases import show_type
from pbconv.data import scores
from pbconv.report.statistics import statistics, statistics_text
from pbconv.report.text import Figure, table

Record = dict[str, Any]

_MOST_VALUES = 100
_MOST_ROWS = 32
_LONGEST_STRING = 200


def output_records(
    results: Mapping[str, Array],
    top: int | None,
    labels: Sequence[str] | None,
    softmax: bool = False,
) -> dict[str, Record]:
    """With `top`, an output that has scores gives the best of each row in place of its values."""
    records: dict[str, Record] = {}
    classes = {}
    for name, array in results.items():
        record = records[name] = {"dtype": dtypes.from_numpy(array.dtype), "shape": array.shape}
        array = in_numpy_type(array)
        if top and array.dtype.kind in "fiu" and array.size and array.ndim:
            classes[name] = _classes(array.shape)
            rows = array.reshape(-1, classes[name])
            if labels:
                names = [scores.fitted_labels(labels, classes[name])] * len(rows)
            else:
                names = _own_labels(results, array.shape) or [None] * len(rows)
            record["top"] = _best(rows, top, names, softmax)
        else:
            record["values"] = array
    if top and not classes:
        raise PbconvError(scores.NO_SCORES)
    if labels:
        scores.check_labels(labels, classes)
    return records


def _classes(shape: tuple[int, ...]) -> int:
    """Scores lie along the last dimension, or are the channels of [N,C,1,1]."""
    return shape[1] if len(shape) == 4 and shape[2:] == (1, 1) else shape[-1]


def _own_labels(results: Mapping[str, Array], shape: tuple[int, ...]) -> list[Sequence[str] | None]:
    if (names := scores.own_labels(results, shape)) is None:
        return []
    rows = names.reshape(-1, _classes(shape))
    return [[name.decode(errors="backslashreplace") for name in row] for row in rows]


def _best(
    rows: Array, top: int, labels: Sequence[Sequence[str] | None], softmax: bool
) -> list[list[Record]]:
    order, best = scores.ranked(rows, top, softmax)
    return [
        [
            {"index": index, "label": names[index] if names else None, "score": score}
            for index, score in zip(indices, values)
        ]
        for indices, values, names in zip(order.tolist(), best.tolist(), labels)
    ]


def output_lines(records: Mapping[str, Record]) -> Iterator[str]:
    for name, record in records.items():
        yield f"{name}: {show_type(record['dtype'], record['shape'])}"
        lines = _top_lines(record["top"]) if "top" in record else _value_lines(record["values"])
        yield from (f"  {line}" for line in lines if line)


def _top_lines(rows: Sequence[Sequence[Record]]) -> Iterator[str]:
    cells = []
    for number, row in enumerate(rows[:_MOST_ROWS]):
        for rank, best in enumerate(row):
            line = [Figure(best["index"]), Figure(_score(best["score"])), best["label"]]
            if len(rows) > 1:
                line.insert(0, "" if rank else f"row {number}")
            cells.append(line)
    yield from table(cells)
    if len(rows) > _MOST_ROWS:
        yield f"... and {len(rows) - _MOST_ROWS:,} more rows, which --json lists"


def _score(score: float) -> str:
    if isinstance(score, int):
        return str(score)
    return f"{score:.6f}" if abs(score) < 1e6 else f"{score:.6g}"


def _value_lines(array: Array) -> Iterator[str]:
    if array.size <= _MOST_VALUES:
        yield from _text(array).split("\n")
        return
    yield f"{_text(array.ravel()[:6])[:-1]} ...]".replace("\n", "")
    if array.dtype != object:
        yield statistics_text(statistics(array.reshape(-1), array.size))


def _text(array: Array) -> str:
    return np.array2string(array, 98, precision=6, formatter={"object": _string})


def _string(value: Any) -> str:
    start = value[:_LONGEST_STRING]
    try:
        text = repr(start.decode())
    except UnicodeDecodeError:
        text = repr(start)
    return f"{text}..." if len(value) > _LONGEST_STRING else text
