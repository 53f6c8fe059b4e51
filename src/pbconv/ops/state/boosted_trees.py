"""Predicting with the trees of tf.estimator's BoostedTrees models, and bucketizing for them."""

from __future__ import annotations

from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from pbconv.base import limits, shapes
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError, UnsupportedError
from pbconv.base.shapes import Shape
from pbconv.graph import Node
from pbconv.graph.attrs import read_only
from pbconv.kernel.handles import Handle
from pbconv.kernel.registry import op
from pbconv.kernel.rules import scalar
from pbconv.kernel.state import State
from pbconv.ops.state.variables import NAMING
from pbconv.proto.boosted_trees_pb2 import Tree, TreeEnsemble


class Ensemble(Handle):
    def __init__(self) -> None:
        self.stamp = 0
        self.serialized: bytes | None = None
        self.proto = TreeEnsemble()

    def check_ready(self) -> None:
        if self.serialized is None:
            raise PbconvError("the ensemble has no trees; use the SavedModel or the checkpoint")


class Quantiles(Handle):
    def __init__(self) -> None:
        self.boundaries: list[Array] | None = None


@op("BoostedTreesEnsembleResourceHandleOp", shape=scalar, ignores=NAMING)
def ensemble_of(*, node: Node, state: State) -> Ensemble:
    return state.resource_of(node, Ensemble, Ensemble)


@op("IsBoostedTreesEnsembleInitialized", shape=scalar)
def has_trees(ensemble: Ensemble) -> bool:
    return ensemble.serialized is not None


@op("BoostedTreesCreateEnsemble", "BoostedTreesDeserializeEnsemble", shape=scalar)
def fill(ensemble: Ensemble, stamp: int, serialized: bytes, *, node: Node) -> None:
    if node.op == "BoostedTreesCreateEnsemble" and ensemble.serialized is not None:
        return
    try:
        ensemble.proto = TreeEnsemble.FromString(serialized)
    except DecodeError:
        raise PbconvError("tree_ensemble_serialized is not a TreeEnsemble") from None
    ensemble.stamp, ensemble.serialized = stamp, serialized


@op("BoostedTreesSerializeEnsemble", shape=scalar)
def serialize(ensemble: Ensemble) -> list[Any]:
    ensemble.check_ready()
    return [ensemble.stamp, np.array(ensemble.serialized, object)]


def _goes_left(node: Any, features: list[Array], rows: Array) -> tuple[Any, Array]:
    kind = node.WhichOneof("node")
    if kind not in ("bucketized_split", "categorical_split"):
        raise UnsupportedError("a tree has a node that is neither a leaf nor a bucketized split")
    split = getattr(node, kind)
    feature, column = split.feature_id, split.dimension_id
    if not (0 <= feature < len(features) and 0 <= column < features[feature].shape[1]):
        raise PbconvError(f"a tree splits on column {column} of feature {feature}, which is absent")
    buckets = features[feature][rows, column]
    if kind == "categorical_split":
        return split, buckets == split.value
    return split, buckets <= split.threshold


def _add_leaves(logits: Array, tree: Tree, weight: float, features: list[Array]) -> None:
    """Hand the rows down from the root. A node has one parent, so none is visited twice."""
    pending, visits = [(0, np.arange(len(logits)))], 0
    while pending:
        index, rows = pending.pop()
        if not rows.size:
            continue
        if not 0 <= index < len(tree.nodes) or (visits := visits + 1) > len(tree.nodes):
            raise PbconvError(f"a tree leads to node {index}, which is absent or reached twice")
        node = tree.nodes[index]
        if node.HasField("leaf"):
            values = node.leaf.vector.value or [node.leaf.scalar]
            shapes.same_dim(len(values), logits.shape[1], "a leaf's size and logits_dimension")
            logits[rows] += np.float32(weight) * np.array(values, np.float32)
        else:
            split, is_left = _goes_left(node, features, rows)
            pending += (split.left_id, rows[is_left]), (split.right_id, rows[~is_left])


def _logits_shape(ensemble: Shape, features: list[Shape], *, logits_dimension: int) -> Shape:
    batch = None
    for feature in features:
        if feature is not None:
            if len(feature) not in (1, 2):
                raise PbconvError(f"a feature must be a vector or a matrix: {shapes.show(feature)}")
            batch = shapes.same_dim(batch, feature[0], "the batch sizes of the features")
    return shapes.non_negative((batch, logits_dimension), "the shape of the logits")


@op("BoostedTreesPredict", shape=_logits_shape)
def predict(ensemble: Ensemble, features: list[Array], *, logits_dimension: int) -> Array:
    ensemble.check_ready()
    trees, weights = ensemble.proto.trees, ensemble.proto.tree_weights
    shapes.same_dim(len(trees), len(weights), "the numbers of trees and of their weights")
    matrices = [x[:, None] if x.ndim == 1 else x for x in features]
    logits = np.zeros((len(features[0]), logits_dimension), np.float32)
    for tree, weight in zip(trees, weights):
        limits.check_time()
        _add_leaves(logits, tree, weight, matrices)
    return logits


def _bucket_shapes(values: list[Shape], boundaries: list[Shape]) -> list[Shape]:
    for vector in boundaries:
        shapes.with_rank(vector, 1, "bucket_boundaries")
    return [shapes.with_rank(vector, 1, "float_values") for vector in values]


@op("BoostedTreesBucketize", shape=_bucket_shapes)
def bucketize(values: list[Array], boundaries: list[Array]) -> list[Array]:
    """The last bucket also takes all that is past its boundary, and the first takes NaN."""
    return [
        np.where(np.isnan(x), 0, bounds[:-1].searchsorted(x))
        for x, bounds in zip(values, boundaries)
    ]


@op("BoostedTreesQuantileStreamResourceHandleOp", shape=scalar, ignores=NAMING)
def quantiles_of(*, node: Node, state: State) -> Quantiles:
    return state.resource_of(node, Quantiles, Quantiles)


@op("IsBoostedTreesQuantileStreamResourceInitialized", shape=scalar)
def has_quantiles(quantiles: Quantiles) -> bool:
    return quantiles.boundaries is not None


@op("BoostedTreesCreateQuantileStreamResource", shape=scalar, ignores=["max_elements"])
def create_quantiles(quantiles: Quantiles, epsilon: float, count: int) -> None:
    if quantiles.boundaries is None:
        limits.check_tensor([count], 8)
        quantiles.boundaries = [np.zeros(0, np.float32)] * count


@op("BoostedTreesQuantileStreamResourceDeserialize", shape=scalar)
def set_boundaries(quantiles: Quantiles, boundaries: list[Array]) -> None:
    quantiles.boundaries = [read_only(vector.flatten()) for vector in boundaries]


def _vectors() -> Shape:
    return (None,)


@op("BoostedTreesQuantileStreamResourceGetBucketBoundaries", shape=_vectors)
def get_boundaries(quantiles: Quantiles, *, num_features: int) -> list[Array]:
    if quantiles.boundaries is None:
        raise PbconvError("the quantiles are not set; use the SavedModel or the checkpoint")
    shapes.same_dim(len(quantiles.boundaries), num_features, "the numbers of streams and features")
    return quantiles.boundaries
