"""Parsing tf.train.SequenceExample records. To protobuf, one's context is an Example."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from pbconv.base import dtypes, limits, shapes
from pbconv.base.dtypes import Array, DType
from pbconv.base.errors import PbconvError
from pbconv.base.shapes import Shape
from pbconv.graph import Node
from pbconv.kernel.parameters import plain_attr
from pbconv.kernel.registry import op
from pbconv.ops.sparse.partitions import positions_in_rows, splits_of
from pbconv.ops.text.examples import Batch, check_names, result_shapes
from pbconv.ops.text.features import Column, column_of, parsed
from pbconv.ops.text.strings import quoted
from pbconv.proto.example_pb2 import SequenceExample

Keys = Sequence[bytes]
_NO_SPLITS = np.zeros(())  # Of a single record. TensorFlow leaves this scalar uninitialized.
# These are read from the node.
_DESCRIPTION = ("context_dense_shapes", "feature_list_dense_shapes", "Ncontext_dense")


class _FeatureLists:
    def __init__(self, serialized: Array) -> None:
        self._shape = serialized.shape
        records = parsed(SequenceExample, serialized.ravel().tolist())
        self._maps = [record.feature_lists.feature_list for record in records]

    def _steps(self, key: bytes, dtype: DType, is_required: bool = False) -> tuple[Column, Array]:
        """The feature of every step, and each record's number of steps."""
        name = key.decode(errors="replace")
        if is_required and not all(name in lists for lists in self._maps):
            raise PbconvError(f"feature list {quoted(key)} is required, but an example lacks it")
        steps = [lists[name].feature if name in lists else () for lists in self._maps]
        features = [feature for listed in steps for feature in listed]
        return column_of(features, key, dtype), np.array(list(map(len, steps)), np.int64)

    def sparse(self, key: bytes, dtype: DType) -> list[Array]:
        column, counts = self._steps(key, dtype)
        records, steps = positions_in_rows(counts)
        owners, places = positions_in_rows(column.lengths)
        indices = [records[owners], steps[owners], places]
        dims = [*self._shape, counts.max(initial=0), column.lengths.max(initial=0)]
        return [np.stack(indices[-len(dims) :], 1), column.values, np.array(dims)]

    def dense(self, key: bytes, dtype: DType, shape: Any, may_lack: bool) -> list[Array]:
        column, counts = self._steps(key, dtype, is_required=not may_lack)
        size, longest = math.prod(shape), int(counts.max(initial=0))
        if (wrong := column.lengths[column.lengths != size]).size:
            raise PbconvError(
                f"each step of {quoted(key)} must have {size} values, but one has {wrong[0]}"
            )
        limits.check_tensor((len(counts), longest, size), dtype.itemsize)
        padding = b"" if dtype is dtypes.STRING else 0
        padded = np.full((len(counts), longest, size), padding, dtype.numpy)
        padded[positions_in_rows(counts)] = column.values.reshape(len(column.lengths), size)
        return [padded.reshape(*self._shape, longest, *shape), counts.reshape(self._shape)]

    def ragged(self, key: bytes, dtype: DType) -> list[Array]:
        column, counts = self._steps(key, dtype)
        outer = splits_of(counts) if self._shape else _NO_SPLITS
        return [column.values, outer, splits_of(column.lengths)]


def _by_kind(results: Any) -> list[Array]:
    """From each feature's parts, to all the first parts, then all the second ones, and so on."""
    return [part for parts in zip(*results) for part in parts]


def _dense_shapes(node: Node, name: str, count: int) -> Any:
    found = plain_attr(node.attrs[name])
    shapes.same_dim(len(found), count, f"the numbers of {name} and of their features")
    if not all(map(shapes.is_static, found)):
        raise PbconvError(f"attr {name} must be fully known")
    return found


def _shapes(batch: Shape, defaults: list[Shape], node: Node) -> list[Shape]:
    attrs = node.attrs
    sparse_count, dense_count = attrs["Nfeature_list_sparse"], attrs["Nfeature_list_dense"]
    for count, types in (
        (attrs["Ncontext_sparse"], "context_sparse_types"),
        (attrs.get("Ncontext_dense", len(defaults)), "Tcontext_dense"),
        (sparse_count, "feature_list_sparse_types"),
        (dense_count, "feature_list_dense_types"),
    ):
        shapes.same_dim(count, len(attrs[types]), f"the numbers of {types} and of their features")
    context_shapes = _dense_shapes(node, "context_dense_shapes", len(defaults))
    found = result_shapes(batch, attrs["Ncontext_sparse"], defaults, context_shapes)
    splits = batch and (shapes.total([batch[0], 1]),)
    for shape in ((None,), splits):
        found += [shape] * len(attrs.get("context_ragged_value_types", ()))
    rank = None if batch is None else len(batch) + 2
    for shape in ((None, rank), (None,), (rank,)):
        found += [shape] * sparse_count
    for step in _dense_shapes(node, "feature_list_dense_shapes", dense_count):
        found.append(None if batch is None else (*batch, None, *step))
    found += [batch] * dense_count
    for shape in ((None,), splits, (None,)):
        found += [shape] * len(attrs.get("feature_list_ragged_value_types", ()))
    return found[: len(node.dtypes or ())]


def _parse(
    serialized: Array,
    defaults: list[Array],
    node: Node,
    context_keys: tuple[Keys, Keys, Keys],
    list_keys: tuple[Keys, Keys, Keys],
    may_lack: Sequence[bool],
) -> list[Array]:
    """Each triple has the sparse, the dense and the ragged keys."""

    def described(keys: Sequence[Any], name: str) -> Any:
        values = plain_attr(node.attrs.get(name, ()))
        shapes.same_dim(len(keys), len(values), f"the numbers of {name} and of their keys")
        return values

    context, lists = Batch(serialized), _FeatureLists(serialized)
    sparse, dense, ragged = context_keys
    results = context.sparse(sparse, described(sparse, "context_sparse_types"))
    results += map(context.dense, dense, defaults, described(dense, "context_dense_shapes"))
    parts = context.ragged(ragged, described(ragged, "context_ragged_value_types"))
    results += parts if serialized.ndim else parts[: len(ragged)] + [_NO_SPLITS] * len(ragged)
    sparse, dense, ragged = list_keys
    results += _by_kind(map(lists.sparse, sparse, described(sparse, "feature_list_sparse_types")))
    types = described(dense, "feature_list_dense_types")
    steps = described(may_lack, "feature_list_dense_shapes")
    results += _by_kind(map(lists.dense, dense, types, steps, may_lack))
    types = described(ragged, "feature_list_ragged_value_types")
    results += _by_kind(map(lists.ragged, ragged, types))
    return results[: len(node.dtypes or ())]


def _v1_shapes(
    serialized: Shape, names: Shape, defaults: list[Shape], *, node: Node
) -> list[Shape]:
    batch = shapes.with_rank(serialized, 1, "serialized")
    check_names(batch, names)
    return _shapes(batch, defaults, node)


@op("ParseSequenceExample", shape=_v1_shapes, ignores=_DESCRIPTION)
def parse_sequences(
    serialized: Array,
    names: Array,
    defaults: list[Array],
    *,
    feature_list_dense_missing_assumed_empty: tuple[bytes, ...],
    context_sparse_keys: tuple[bytes, ...],
    context_dense_keys: tuple[bytes, ...],
    feature_list_sparse_keys: tuple[bytes, ...],
    feature_list_dense_keys: tuple[bytes, ...],
    node: Node,
) -> list[Array]:
    context_keys = context_sparse_keys, context_dense_keys, ()
    list_keys = feature_list_sparse_keys, feature_list_dense_keys, ()
    may_lack = [key in feature_list_dense_missing_assumed_empty for key in feature_list_dense_keys]
    return _parse(serialized, defaults, node, context_keys, list_keys, may_lack)


def _v2_shapes(serialized: Shape, names: Shape, *others: Shape, node: Node) -> list[Shape]:
    if serialized:
        shapes.with_rank(serialized, 1, "serialized, if not a scalar,")
    check_names(serialized, names)
    return _shapes(serialized, cast("list[Shape]", others[-1]), node)


@op("ParseSequenceExampleV2", shape=_v2_shapes, ignores=_DESCRIPTION)
def parse_sequences_v2(
    serialized: Array,
    names: Array,
    context_sparse: Array,
    context_dense: Array,
    context_ragged: Array,
    list_sparse: Array,
    list_dense: Array,
    list_ragged: Array,
    may_lack: Array,
    defaults: list[Array],
    *,
    node: Node,
) -> list[Array]:
    def listed(*vectors: Array) -> Any:
        return tuple(vector.ravel().tolist() for vector in vectors)

    context_keys = listed(context_sparse, context_dense, context_ragged)
    list_keys = listed(list_sparse, list_dense, list_ragged)
    return _parse(serialized, defaults, node, context_keys, list_keys, *listed(may_lack))


def _single_shapes(
    serialized: Shape,
    optional_keys: Shape,
    context_sparse: list[Shape],
    context_dense: list[Shape],
    list_sparse: list[Shape],
    list_dense: list[Shape],
    defaults: list[Shape],
    *,
    node: Node,
) -> list[Shape]:
    return _shapes(shapes.with_rank(serialized, 0, "serialized"), defaults, node)


@op("ParseSingleSequenceExample", shape=_single_shapes, ignores=_DESCRIPTION)
def parse_single_sequence(
    serialized: Array,
    optional_keys: Array,
    context_sparse: list[bytes],
    context_dense: list[bytes],
    list_sparse: list[bytes],
    list_dense: list[bytes],
    defaults: list[Array],
    name: bytes,
    *,
    node: Node,
) -> list[Array]:
    context_keys, list_keys = (context_sparse, context_dense, ()), (list_sparse, list_dense, ())
    may_lack = [key in optional_keys.ravel().tolist() for key in list_dense]
    return _parse(serialized, defaults, node, context_keys, list_keys, may_lack)
