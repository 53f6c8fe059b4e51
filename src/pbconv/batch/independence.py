"""Giving each row the result that the model gives for it alone.

Rows share a batch if the graph proves that they cannot affect each other. Where it shows that they
do, they run one at a time. Otherwise each batch's rows that are most likely to differ are also run
alone, and if one differs, the whole data set is run again, one row at a time.
"""

from __future__ import annotations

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
_SPREAD_ROWS, _ROWS_FOR_A_CHECK = 8, 16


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
    is_single, obstacle = intake.fixed_batch == 1, None
    if not is_single:
        axes = {**dict.fromkeys(constants), **{field.name: 0 for field in intake.inputs}}
        if (found := graph.independence(axes)).proven:
            return Batching(dict(zip(intake.output_shapes, found.outputs)), is_proven=True)
        obstacle = found.obstacle
    likely = {name: intake.likely_batch_axis(name) for name in intake.output_shapes}
    for body in graph.functions.reachable(normalize_function(graph.function)):
        if node := next(filter(_depends_on_earlier_runs, body.function.body.nodes.values()), None):
            what = f"Node {node.name} ({node.op}) changes state or is random"
            note(f"{what}, so the rows run one at a time, in order, in one process")
            return Batching(likely, is_alone=True, is_sequential=True)
    # Padding shows in the shortest row, but a sum or a ranking over the batch may show in any.
    if obstacle and obstacle.reason.startswith("mixes"):
        note(f"The rows run one at a time, because {obstacle}")
        return Batching(likely, is_alone=True)
    return Batching(likely, is_alone=is_single or None in likely.values())


def _depends_on_earlier_runs(node: Node) -> bool:
    op, op_def = registry.find(node.op), opdefs.find(node.op)
    if not op or not op_def:
        return False
    is_random = op_def.stateful and ("seed" in node.attrs or "Random" in node.op)
    return op.writes_variable or is_random or node.op in _TABLE_WRITERS


def rows_to_check(batch: Mapping[str, Array], is_first: bool) -> list[int]:
    """The rows that padding or scaling to fit the others would change most: the shortest and the
    smallest. With them come rows at even steps. A small batch gets fewer checks.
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
    spread = np.linspace(count - 1, 0, _SPREAD_ROWS if is_first else 1)
    rows = [*dict.fromkeys(map(int, [np.lexsort((sizes, words))[0], sizes.argmin(), *spread]))]
    return rows if is_first else rows[: 1 + count // _ROWS_FOR_A_CHECK]


def is_close(got: Array, expected: Array, whole: Array) -> bool:
    """Equal but for rounding, which grows with the largest value in the `whole` output."""
    is_narrow = got.dtype.itemsize <= 2
    got, expected, whole = map(in_numpy_type, (got, expected, whole))
    if got.shape[1:] != expected.shape[1:] or got.dtype.kind not in "fc":
        return got.shape[1:] == expected.shape[1:] and bool((got == expected).all())
    share = 2**-7 if is_narrow else _ROUNDING
    largest = float(abs(whole[np.isfinite(whole)]).max(initial=0))
    return bool(np.allclose(got, expected, share, share * largest, equal_nan=True))
