"""What is done with each part of a data set, in this process or in another."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pbconv.base.dtypes import Array, in_numpy_type
from pbconv.base.errors import PbconvError, UnsupportedError
from pbconv.base.limits import Limits, applied
from pbconv.batch.chunks import Chunk, Part, Piece, ScoredChunk
from pbconv.batch.columns import carried
from pbconv.batch.feeds import Arrays, Batcher
from pbconv.batch.independence import Batching, StartAgain, is_close, rows_to_check
from pbconv.data import scores
from pbconv.model.model import Model


@dataclass(frozen=True)
class Ranking:
    top: int
    labels: Sequence[str] | None
    softmax: bool

    def columns(self, outputs: Arrays) -> dict[str, Array]:
        """The best labels and scores, in place of each output that is a vector of floats."""
        classes = {name: count for name, x in outputs.items() if (count := _classes(x)) > 1}
        if not classes:
            raise PbconvError(scores.NO_SCORES)
        if self.labels:
            scores.check_labels(self.labels, classes)
        found, used = {}, []
        for name, count in classes.items():
            rows = in_numpy_type(outputs[name]).reshape(-1, count)
            order, best = scores.ranked(rows, self.top, self.softmax)
            own = scores.own_labels(outputs, outputs[name].shape)
            if self.labels and (names := scores.fitted_labels(self.labels, count)):
                order = np.array(names)[order]
            elif own is not None:
                order = np.take_along_axis(own.reshape(-1, count), order, 1)
                used.append(own)
            prefix = f"{name}_" if len(classes) > 1 or {"label", "score"} & {*outputs} else ""
            for rank in range(order.shape[1]):
                suffix = f"_{rank + 1}" if self.top > 1 else ""
                found[f"{prefix}label{suffix}"] = order[:, rank]
                found[f"{prefix}score{suffix}"] = best[:, rank]
        rest = {name: array for name, array in outputs.items() if name not in classes}
        return found | {name: x for name, x in rest.items() if not any(x is own for own in used)}


def _classes(array: Array) -> int:
    """Quantized scores are bytes. Wider integers are ids."""
    sizes = [size for size in array.shape[1:] if size != 1]
    dtype = in_numpy_type(array[:0]).dtype
    is_score = dtype.kind == "f" or (dtype.kind in "iu" and dtype.itemsize == 1)
    return sizes[0] if is_score and len(sizes) == 1 else 0


@dataclass
class Job:
    model: Model
    constants: Arrays
    """The feeds that are the same for every item."""
    fetches: Sequence[str]
    batch: int
    batcher: Batcher
    batching: Batching
    ranking: Ranking | None
    skips_bad: bool
    limits: Limits
    has_checked: bool = False

    def score(self, part: Part) -> ScoredChunk:
        with applied(self.limits):
            chunk, pieces = part.read(), []
            for rows, batch in self.batcher.batches(
                chunk, 1 if self.batching.is_alone else self.batch
            ):
                pieces += self._pieces(chunk, rows, batch)
            if (errors := chunk.errors()) and not self.skips_bad:
                hint = "Nothing was written. To record bad rows and go on, give --skip-bad"
                raise PbconvError(f"{errors[min(errors)]}\n{hint}")
            kept = {name: carried(column) for name, column in chunk.kept.items()}
        return ScoredChunk(chunk.files, kept, pieces, errors, part.progress)

    def _pieces(self, chunk: Chunk, rows: Array, batch: Arrays) -> list[Piece]:
        """A batch that fails is halved, until the rows at fault stand alone."""
        if chunk.faults and not self.skips_bad and min(chunk.faults) < rows[0]:
            return []
        try:
            outputs = self._run(batch)
        except UnsupportedError:
            raise
        except PbconvError as error:
            if len(rows) == 1:
                chunk.faults[int(rows[0])] = str(error)
                return []
            pieces = []
            for half in (slice(len(rows) // 2), slice(len(rows) // 2, None)):
                pieces += self._pieces(chunk, rows[half], {k: x[half] for k, x in batch.items()})
            return pieces
        cells = self._cells(outputs, len(rows))
        # The proof says nothing of empty inputs.
        if len(rows) > 1 and not (self.batching.is_proven and all(map(np.size, batch.values()))):
            self._check(batch, cells)
        return [Piece(rows, self.ranking.columns(cells) if self.ranking else cells)]

    def _run(self, batch: Arrays) -> Arrays:
        return self.model.run({**self.constants, **self.batcher.fed(batch)}, self.fetches)

    def _cells(self, outputs: Arrays, rows: int) -> Arrays:
        size = self.batcher.fixed_batch or rows
        return {name: self.batching.by_row(name, x, rows, size) for name, x in outputs.items()}

    def _check(self, batch: Arrays, cells: Arrays) -> None:
        alone = replace(self.batching, is_alone=True)
        rows, self.has_checked = rows_to_check(batch, not self.has_checked), True
        for row in rows:
            try:
                outputs = self._run({name: x[row : row + 1] for name, x in batch.items()})
            except PbconvError:
                raise StartAgain(alone, "a row fails alone, but not in a batch") from None
            for name, cell in self._cells(outputs, 1).items():
                if not is_close(cells[name][row : row + 1], cell, cells[name]):
                    raise StartAgain(alone, f"output {name} depends on the other rows in a batch")
