"""Giving each row the result that the model gives for it alone.

Rows share a batch if the graph proves that they cannot affect each other. Where it does not, the
rows that are most likely to differ are also run alone. If one differs, the whole data set is run
again, one row at a time.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from pbconv.analysis.dimensions import Dimensions
from pbconv.base import shapes
from pbconv.base.dtypes import Array, in_numpy_type
from pbconv.base.errors import PbconvError, printable
from pbconv.base.listening import note
from pbconv.batch.intake import Intake
from pbconv.graph import Node
from pbconv.kernel import registry
from pbconv.schema import opdefs
from pbconv.schema.functions import normalize_function

_TABLE_WRITERS = ("LookupTableInsert", "LookupTableInsertV2", "LookupTableRemoveV2")
_ROUNDING = 1e-5
_FULL = 2
_FIRST_BATCHES, _BATCHES_BETWEEN_CHECKS, _SPREAD_ROWS = 2, 64, 8


@dataclass(frozen=True)
class Batching:
    """How rows are put into batches, and how the outputs are taken apart."""

    axes: Mapping[str, int | None] = field(default_factory=dict)
    """Each output's batch axis. With None, all of the output goes to each row."""
    is_proven: bool = False
    is_alone: bool = False
    is_sequential: bool = False
    """Whether a run depends on the runs before it, through state or random numbers."""

    def by_row(self, name: str, array: Array, rows: int, size: int) -> Array:
        """A cell for each of the first `rows` items, of a batch of `size`."""
        axis = self.axes[name]
        if axis is None and (self.is_proven or size == 1):
            return np.broadcast_to(array, (rows, *array.shape))
        if axis is not None and array.shape[axis : axis + 1] == (size,):
            cells = np.moveaxis(array, axis, 0) if axis else array
            has_copies = rows == 1 < size and not (self.is_proven or self.is_sequential)
            if not has_copies or is_close(cells, cells[:1], cells):
                return cells[:rows]
        if size > rows == 1:
            raise PbconvError(
                f"output {printable(name)} has shape {shapes.show(array.shape)}, and pbconv cannot "
                f"tell which part belongs to which of the model's {size} items; choose other "
                "outputs with -o, or make the batch size 1 with `pbconv edit --batch 1`"
            )
        axes = {**self.axes, name: None} if size == 1 else self.axes
        reason = f"the first dimension of output {name} is not the batch"
        raise StartAgain(replace(self, axes=axes, is_alone=True, is_proven=False), reason)


class StartAgain(Exception):
    """Its arguments are the `Batching` to use instead, and why."""


def batching_for(intake: Intake, constants: Mapping[str, Array]) -> Batching:
    graph: Dimensions = intake.dimensions(constants)
    is_single = intake.fixed_batch == 1
    if not is_single:
        axes = {**dict.fromkeys(constants), **{field.name: 0 for field in intake.inputs}}
        if (found := graph.independence(axes)).proven:
            return Batching(dict(zip(intake.output_shapes, found.outputs)), is_proven=True)
    likely = {name: intake.likely_batch_axis(name) for name in intake.output_shapes}
    for body in graph.functions.reachable(normalize_function(graph.function)):
        if node := next(filter(_depends_on_earlier_runs, body.function.body.nodes.values()), None):
            what = f"Node {node.name} ({node.op}) changes state or is random"
            note(f"{what}, so the rows run one at a time, in order, in one process")
            return Batching(likely, is_alone=True, is_sequential=True)
    return Batching(likely, is_alone=is_single or None in likely.values())


def _depends_on_earlier_runs(node: Node) -> bool:
    op, op_def = registry.find(node.op), opdefs.find(node.op)
    if not op or not op_def:
        return False
    is_random = op_def.stateful and ("seed" in node.attrs or "Random" in node.op)
    return op.writes_variable or is_random or node.op in _TABLE_WRITERS


class Sampler:
    """Checks the first batches, one in so many, and each in which an input varies in a new way:
    rows that are all alike would hide a dependence.
    """

    def __init__(self) -> None:
        self._batches = 0
        self._variety: Counter[str] = Counter()

    def rows_to_check(self, batch: Mapping[str, Array]) -> list[int]:
        self._batches += 1
        is_due = self._batches <= _FIRST_BATCHES or not self._batches % _BATCHES_BETWEEN_CHECKS
        for name, array in batch.items():
            if self._variety[name] < _FULL and (found := _variety(array)) > self._variety[name]:
                self._variety[name], is_due = found, True
        return _likely_to_differ(batch, _SPREAD_ROWS if self._batches == 1 else 1) if is_due else []


def _variety(array: Array) -> int:
    """0 if the rows are alike, 1 if texts vary in length, and full if words or numbers vary."""
    if array.dtype != object:
        return 0 if (array == array[0]).all() else _FULL
    first, whole = (b"".join(x.ravel().tolist()) for x in (array[:1], array))
    if b" " in whole and whole.count(b" ") != first.count(b" ") * len(array):
        return _FULL
    return int(len(whole) != len(first) * len(array))


def _likely_to_differ(batch: Mapping[str, Array], spread: int) -> list[int]:
    """The rows that padding or scaling to fit the others would change most: the shortest and the
    smallest. With them come `spread` rows at even steps.
    """
    count = len(next(iter(batch.values())))
    words, sizes = np.zeros(count), np.zeros(count)
    for array in batch.values():
        values = in_numpy_type(array).reshape(count, array.size // count)
        if array.dtype == object:
            texts = values.ravel().tolist()
            words += np.reshape([*map(len, map(bytes.split, texts))], values.shape).sum(1)
            sizes += np.reshape([*map(len, texts)], values.shape).sum(1)
        else:
            words += np.count_nonzero(values, 1)
            sizes += abs(values).max(1, initial=0)
    rows = [words.argmin(), sizes.argmin(), *np.linspace(count - 1, 0, spread)]
    return list(dict.fromkeys(map(int, rows)))


def is_close(got: Array, expected: Array, whole: Array) -> bool:
    """Equal but for rounding, which grows with the largest value in the `whole` output."""
    is_narrow = got.dtype.itemsize <= 2
    got, expected, whole = map(in_numpy_type, (got, expected, whole))
    if got.shape[1:] != expected.shape[1:] or got.dtype.kind not in "fc":
        return got.shape[1:] == expected.shape[1:] and bool((got == expected).all())
    share = 2**-7 if is_narrow else _ROUNDING
    largest = float(abs(whole[np.isfinite(whole)]).max(initial=0))
    return bool(np.allclose(got, expected, share, share * largest, equal_nan=True))
