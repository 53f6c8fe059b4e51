"""The real inputs on which `export` finds the ranges for int8."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from pbconv.api.run_each import check_counts, data_paths
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError, printable
from pbconv.data.batches import Batch
from pbconv.data.images import Pixels
from pbconv.formats.files import PathLike
from pbconv.model.parts import Part
from pbconv.runtime.feeds import dtype_of, to_tensor


class Calibration:
    """Each pass reads the files again, so memory does not grow with the data."""

    def __init__(
        self,
        sources: PathLike | Sequence[PathLike],
        pixels: Pixels | None,
        columns: Mapping[str, str] | None,
        batch: int | None,
    ) -> None:
        check_counts(batch=batch)
        self._sources, self._pixels = data_paths(sources), pixels
        self._columns, self._batch = columns, batch

    def batches(
        self, part: Part, feeds: Mapping[str, Any] | None, is_costly: bool = True
    ) -> Iterator[Batch]:
        """`feeds` are the same for every item. A costly model gets one item at a time."""
        from pbconv.batch.streaming import stream_feeds

        given = given_feeds(part, feeds)
        shapes = [end.shape for end in part.inputs if end.name not in given]
        is_dynamic = not any(shape and shape[0] for shape in shapes)
        batch = self._batch or (1 if is_costly and is_dynamic else None)
        how: dict[str, Any] = {"pixels": self._pixels, "columns": self._columns, "batch": batch}
        return stream_feeds(part, self._sources, given, **how)


def given_feeds(part: Part, feeds: Mapping[str, Any] | None) -> dict[str, Array]:
    """By the names of the part's inputs."""
    given = {}
    for name, value in (feeds or {}).items():
        end = part.input_named(name)
        given[end.name] = to_tensor(value, name, end.dtype or dtype_of(value, name), end.shape)
    return given


def refuse_bad_data(batch: Batch, rows_before: int) -> None:
    """For NaN that gets as far as a product or an output. A model may well replace it before."""
    for name, x in batch.feeds.items():
        if x.dtype.kind == "f" and not (is_finite := np.isfinite(x)).all():
            row = np.argwhere(~is_finite)[0, 0] if x.shape[:1] == (batch.rows,) else 0
            raise PbconvError(
                printable(f"the calibration data has {x[~is_finite][0]} for input {name} ")
                + f"in item {rows_before + row + 1:,}, which has no range; leave such items out"
            )
