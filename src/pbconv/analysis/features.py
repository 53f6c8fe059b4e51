"""The features that a model's parser takes from a tf.train.Example."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from pbconv.analysis.consumers import Consumers, Place, Use
from pbconv.base import shapes
from pbconv.base.dtypes import DType
from pbconv.base.shapes import Ranked
from pbconv.graph.attrs import to_text


class Feature(NamedTuple):
    name: str
    dtype: DType
    shape: Ranked
    """Of one example's values. A sparse or ragged feature has any number: (None,)."""
    is_required: bool
    values: Place


def features(consumers: Consumers, parser: Use) -> list[Feature]:
    """Of a ParseExample node or a similar one. Those whose keys are not constants are left out."""
    attrs = parser.node.attrs
    sparse_types, dense_types = attrs["sparse_types"], attrs["Tdense"]
    sparse, dense, ragged = _keys(consumers, parser)
    first_default = len(parser.node.inputs) - len(dense_types)
    first_dense = 3 * len(sparse_types)
    found = []
    for index, (key, dtype) in enumerate(zip(sparse, sparse_types)):
        found.append(Feature(key, dtype, (None,), False, parser.output(len(sparse_types) + index)))
    for index, (key, dtype, shape) in enumerate(zip(dense, dense_types, attrs["dense_shapes"])):
        default = consumers.fact(parser.input(first_default + index))
        is_required = shapes.size(default.shape) == 0
        values = parser.output(first_dense + index)
        found.append(Feature(key, dtype, shape.dims or (), is_required, values))
    for index, (key, dtype) in enumerate(zip(ragged, attrs.get("ragged_value_types", ()))):
        values = parser.output(first_dense + len(dense_types) + index)
        found.append(Feature(key, dtype, (None,), False, values))
    return sorted(found, key=lambda feature: feature.name)


def _keys(consumers: Consumers, parser: Use) -> tuple[Sequence[str], ...]:
    """The sparse, the dense and the ragged ones."""

    def at(*positions: int) -> list[str]:
        tensors = [consumers.fact(parser.input(position)).constant for position in positions]
        if not all(tensors):
            return []
        return [to_text(key) for t in tensors if t for key in t.array().ravel()]

    attrs = parser.node.attrs
    if parser.node.op == "ParseSingleExample":
        return attrs["sparse_keys"], attrs["dense_keys"], ()
    if parser.node.op == "ParseExampleV2":
        return at(2), at(3), at(4)
    first_dense = 2 + attrs["Nsparse"]
    return at(*range(2, first_dense)), at(*range(first_dense, first_dense + attrs["Ndense"])), ()
