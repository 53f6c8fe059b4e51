"""What is done with each part of a data set, in this process or in another."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from pbconv.base import shapes
from pbconv.base.dtypes import Array, in_numpy_type
from pbconv.base.errors import PbconvError, UnsupportedError, printable
from pbconv.base.limits import Limits, applied
from pbconv.batch.batching import batches
from pbconv.batch.chunks import Block, Chunk, Field, Part, Piece
from pbconv.batch.columns import carried
from pbconv.data import scores
from pbconv.model.model import Model

Arrays = Mapping[str, Array]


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


@dataclass(frozen=True)
class Job:
    model: Model
    inputs: Sequence[Field]
    constants: Arrays
    """The feeds that are the same for every item."""
    fetches: Sequence[str]
    batch: int
    unbatched: Collection[str]
    """The inputs that take one item, without a dimension that counts items."""
    is_fixed: bool
    """Whether a short batch must be filled up."""
    whole_outputs: Collection[str]
    """The outputs without a dimension that counts items."""
    ranking: Ranking | None
    skips_bad: bool
    limits: Limits

    def blocks(self, part: Part) -> Iterator[Block]:
        chunks = iter(part.read())
        while True:
            with applied(self.limits):
                if (chunk := next(chunks, None)) is None:
                    return
                block = self._block(chunk)
            yield block

    def _block(self, chunk: Chunk) -> Block:
        pieces = []
        for rows, feeds in batches(chunk, self.inputs, self.batch):
            pieces += self._pieces(chunk, rows, feeds)
        errors = {row: printable(f"{chunk.place(row)}: {why}") for row, why in chunk.faults.items()}
        if errors and not self.skips_bad:
            raise PbconvError(f"{errors[min(errors)]}\nNothing was written. --skip-bad goes on")
        kept = {name: carried(column) for name, column in chunk.kept.items()}
        return Block(chunk.files, kept, pieces, errors)

    def _pieces(self, chunk: Chunk, rows: Array, feeds: Arrays) -> list[Piece]:
        """A batch that fails is halved, until the rows at fault stand alone."""
        if chunk.faults and not self.skips_bad and min(chunk.faults) < rows[0]:
            return []
        try:
            outputs = self.model.run({**self.constants, **self._fed(feeds)}, self.fetches)
        except UnsupportedError:
            raise
        except PbconvError as error:
            if len(rows) == 1:
                chunk.faults[int(rows[0])] = str(error)
                return []
            pieces = []
            for half in (slice(len(rows) // 2), slice(len(rows) // 2, None)):
                pieces += self._pieces(chunk, rows[half], {k: x[half] for k, x in feeds.items()})
            return pieces
        outputs = {name: self._by_item(name, x, len(rows)) for name, x in outputs.items()}
        return [Piece(rows, self.ranking.columns(outputs) if self.ranking else outputs)]

    def _fed(self, feeds: Arrays) -> dict[str, Array]:
        fed = {}
        for name, array in feeds.items():
            if name in self.unbatched:
                array = array[0, ...]
            elif self.is_fixed and len(array) < self.batch:
                array = array.take(np.arange(self.batch), 0, mode="clip")
            fed[name] = array
        return fed

    def _by_item(self, name: str, array: Array, count: int) -> Array:
        fed = self.batch if self.is_fixed else count
        if name not in self.whole_outputs and array.shape[:1] == (fed,):
            return array[:count]
        if self.batch == 1:
            return array[None]
        raise PbconvError(
            f"output {printable(name)} has shape {shapes.show(array.shape)}, so no row for each of "
            f"the {fed} items in a batch; choose others with -o, or give --batch 1"
        )
