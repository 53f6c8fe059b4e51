import numpy as np
from cases._older import older
from oracle import built, raw, tf

from pbconv.proto.boosted_trees_pb2 import TreeEnsemble

ops = tf.raw_ops


def _ensemble(draw, width):
    ensemble = TreeEnsemble(tree_weights=draw.array([draw.int(0, 3)]).tolist())
    for _ in ensemble.tree_weights:
        nodes, splits = ensemble.trees.add().nodes, draw.int(0, 4)
        for index in range(splits):
            feature = draw.int(0, 1)
            split = {"feature_id": feature, "dimension_id": draw.int(0, feature)}
            split |= {"left_id": 2 * index + 1, "right_id": 2 * index + 2}
            if draw.bool(0.3):
                nodes.add(categorical_split={"value": draw.int(0, 3), **split})
            else:
                nodes.add(bucketized_split={"threshold": draw.int(0, 3), **split})
        for values in draw.array([splits + 1, width]).tolist():
            nodes.add(leaf={"scalar": values[0]} if width == 1 else {"vector": {"value": values}})
    return np.array(ensemble.SerializeToString(), object)


def _predicting(width):
    def build(serialized, *features):
        handle = ops.BoostedTreesEnsembleResourceHandleOp(shared_name="trees")
        given = {"tree_ensemble_handle": handle}
        made = ops.BoostedTreesCreateEnsemble(stamp_token=0, tree_ensemble_serialized="", **given)
        with tf.control_dependencies([made]):
            filled = ops.BoostedTreesDeserializeEnsemble(
                stamp_token=3, tree_ensemble_serialized=serialized, **given
            )
        with tf.control_dependencies([filled]):
            return (
                ops.BoostedTreesPredict(
                    bucketized_features=features, logits_dimension=width, **given
                ),
                ops.IsBoostedTreesEnsembleInitialized(**given),
                *ops.BoostedTreesSerializeEnsemble(**given),
            )

    return build


def _quantiles(*boundaries):
    handle = ops.BoostedTreesQuantileStreamResourceHandleOp(shared_name="quantiles")
    given = {"quantile_stream_resource_handle": handle}
    made = ops.BoostedTreesCreateQuantileStreamResource(epsilon=0.1, num_streams=2, **given)
    with tf.control_dependencies([made]):
        filled = ops.BoostedTreesQuantileStreamResourceDeserialize(
            bucket_boundaries=boundaries, **given
        )
    with tf.control_dependencies([filled]):
        found = ops.BoostedTreesQuantileStreamResourceGetBucketBoundaries(num_features=2, **given)
        return found, ops.IsBoostedTreesQuantileStreamResourceInitialized(**given)


def cases(draw):
    for width in (1, 1, 3):
        features = draw.array([9], "int32", -1, 4), draw.array([9, 2], "int32", -1, 4)
        yield older(
            built("BoostedTreesPredict", _predicting(width), _ensemble(draw, width), *features)
        )
    boundaries = [np.unique(np.round(draw.array([draw.int(0, 5)]))) for _ in range(2)]
    values = [np.round(draw.array([9]) * 3) / 2, np.float32([np.nan, np.inf, -np.inf])]
    yield older(raw("BoostedTreesBucketize", values, boundaries))
    yield older(built("quantiles", _quantiles, *boundaries))
