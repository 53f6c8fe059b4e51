"""Rows of differing lengths, as ragged and sparse ops describe them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pbconv.dtypes import Array
from pbconv.errors import PbconvError


def splits_of(lengths: Array | Sequence[int]) -> Array:
    """Where each row starts, and where the last one ends."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)]).astype(np.int64)


def positions_in_rows(lengths: Array) -> tuple[Array, Array]:
    """The row and the column of every element."""
    rows = np.repeat(np.arange(len(lengths)), lengths)
    return rows, np.arange(len(rows)) - splits_of(lengths)[rows]


def check_splits(splits: Array, count: int, what: str) -> None:
    """Refuse row splits that do not cut `count` elements into rows."""
    if not len(splits):
        raise PbconvError(f"{what} must not be empty")
    if splits[0] != 0 or splits[-1] != count:
        raise PbconvError(f"{what} must go from 0 to {count}, not {splits[0]} to {splits[-1]}")
    if (splits[1:] < splits[:-1]).any():
        raise PbconvError(f"{what} must not decrease")
