"""Rows of differing lengths, as ragged and sparse ops describe them."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError


def splits_of(lengths: Array | Sequence[int]) -> Array:
    """Where each row starts, and where the last one ends."""
    splits = np.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(lengths, dtype=np.int64, out=splits[1:])
    return splits


def positions_in_rows(lengths: Array) -> tuple[Array, Array]:
    """The row and the column of every element."""
    rows = np.arange(len(lengths)).repeat(lengths)
    return rows, np.arange(len(rows)) - splits_of(lengths)[rows]


def as_sparse(rows: Sequence[Any], dtype: DTypeLike) -> list[Array]:
    """The indices, values and dense shape of the sparse matrix with these rows."""
    lengths = np.array(list(map(len, rows)), np.int64)
    return [
        np.stack(positions_in_rows(lengths), 1),
        np.fromiter(chain.from_iterable(rows), dtype, lengths.sum()),
        np.array([len(rows), lengths.max(initial=0)]),
    ]


def check_splits(splits: Array, count: int, what: str) -> None:
    """Refuse row splits that do not cut `count` elements into rows."""
    if not len(splits):
        raise PbconvError(f"{what} must not be empty")
    if splits[0] != 0 or splits[-1] != count:
        raise PbconvError(f"{what} must go from 0 to {count}, not {splits[0]} to {splits[-1]}")
    if (splits[1:] < splits[:-1]).any():
        raise PbconvError(f"{what} must not decrease")
