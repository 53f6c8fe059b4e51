"""Ragged tensors packed into variants, which is how loops and lists carry them."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from pbconv.base import limits, shapes
from pbconv.base.dtypes import Array, DType
from pbconv.base.errors import PbconvError
from pbconv.base.shapes import Shape
from pbconv.kernel.handles import Handle, box, unbox
from pbconv.kernel.registry import op
from pbconv.ops.sparse.partitions import splits_of
from pbconv.ops.sparse.ragged import check_nesting, check_parts, uniform_splits


class RaggedTensor(Handle):
    def __init__(self, splits: Sequence[Array], values: Array) -> None:
        self.splits = splits
        self.values = values

    @property
    def row_count(self) -> int:
        return len(self.splits[0]) - 1 if self.splits else len(self.values)

    def rows(self) -> list[RaggedTensor]:
        if not self.splits:
            return [RaggedTensor([], self.values[row, ...]) for row in range(self.row_count)]
        rows = []
        for start, stop in pairwise(self.splits[0]):
            splits = []
            for level in self.splits[1:]:
                splits.append(level[start : stop + 1] - level[start])
                start, stop = level[start], level[stop]
            rows.append(RaggedTensor(splits, self.values[start:stop]))
        return rows


def _packed_shape(splits: list[Shape], values: Shape, *, batched_input: bool) -> Shape:
    if splits or batched_input:
        check_parts(splits, values)
    if not batched_input:
        return ()
    if not splits:
        return values[:1] if values else (None,)
    (bounds,) = splits[0] or (None,)
    return (bounds and bounds - 1,)


@op("RaggedTensorToVariant", shape=_packed_shape)
def ragged_to_variant(splits: list[Array], values: Array, *, batched_input: bool) -> Array:
    if splits:
        check_nesting(splits, values)
    # The variant may outlive the run, and the caller may then change what was fed.
    whole = RaggedTensor([level.copy() for level in splits], values.copy())
    return np.array(whole.rows(), object) if batched_input else box(whole)


def _unpacked_shapes(
    packed: Shape, *, input_ragged_rank: int, output_ragged_rank: int
) -> list[Shape]:
    if packed is not None and (output_ragged_rank or input_ragged_rank > 0):
        inner = output_ragged_rank - len(packed)
        if inner < 0 or input_ragged_rank not in (-1, inner):
            raise PbconvError(
                f"attr output_ragged_rank must be input_ragged_rank ({input_ragged_rank}) plus "
                f"the input's rank ({len(packed)}), but is {output_ragged_rank}"
            )
    return [*[(None,)] * output_ragged_rank, None]


@op("RaggedTensorFromVariant", shape=_unpacked_shapes)
def ragged_from_variant(packed: Array, *, output_ragged_rank: int, Tvalues: DType) -> list[Array]:
    inner = max(output_ragged_rank - packed.ndim, 0)
    parts = [unbox(box(item), RaggedTensor) for item in packed.ravel()]
    for part in parts:
        if len(part.splits) != inner or part.values.dtype != Tvalues.numpy:
            raise PbconvError(
                f"the variants must hold {Tvalues} of ragged rank {inner}, "
                f"but one holds {part.values.dtype} of ragged rank {len(part.splits)}"
            )
    if packed.ndim == 0:
        return [*parts[0].splits, parts[0].values]
    values = [part.values for part in parts]
    limits.check_tensor([sum(item.size for item in values)], Tvalues.itemsize)
    if output_ragged_rank == 0:
        shapes.with_rank(packed.shape, 1, "a tensor of variants that are not ragged")
        for item in values:
            shapes.merge(item.shape, values[0].shape, "the shapes of the values")
        return [np.stack(values) if values else np.empty(0, Tvalues.numpy)]
    for item in values:
        shapes.min_rank(item.shape, 1, "the values of each variant")
    filled = [item for item in values if len(item)] or values[:1] or [np.empty(0, Tvalues.numpy)]
    for item in filled:
        shapes.merge(item.shape[1:], filled[0].shape[1:], "the inner shapes of the values")
    splits = [*uniform_splits(packed.shape), splits_of([part.row_count for part in parts])]
    for level in range(inner):
        lengths = [np.diff(part.splits[level]) for part in parts]
        splits.append(splits_of(np.concatenate(lengths) if lengths else []))
    return [*splits, np.concatenate(filled)]
