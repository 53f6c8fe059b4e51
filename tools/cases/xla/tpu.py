"""No CPU runs the wrappers, so the results are those of what they wrap."""

import numpy as np
from oracle import built, raw, tf

ROUNDS = 1


def _wrapped(x, weights):
    return tf.nn.relu(x @ weights) + 1


def _replicated(x, weights):
    ops = tf.raw_ops
    with tf.control_dependencies([ops.TPUReplicateMetadata(num_replicas=1)]):
        y = _wrapped(ops.TPUReplicatedInput(inputs=[x]), weights)
        status = ops.TPUCompilationResult()
    y.op._set_attr("_tpu_replicate", tf.compat.v1.AttrValue(s=b"cluster"))
    y = ops.CrossReplicaSum(input=y, group_assignment=[[0]])
    with tf.control_dependencies([status, ops.ConfigureDistributedTPU()]):
        return ops.TPUReplicatedOutput(input=y, num_replicas=1)


def _called(x, weights):
    function = tf.function(_replicated).get_concrete_function(x, weights)
    ordinal = tf.raw_ops.TPUOrdinalSelector()
    call = {"args": [x, weights], "device_ordinal": ordinal, "Tout": [tf.float32], "f": function}
    y = tf.raw_ops.TPUPartitionedCall(**call)
    with tf.control_dependencies(y):
        stopped = tf.raw_ops.ShutdownDistributedTPU()
    with tf.control_dependencies([stopped]):
        return tf.identity(y[0])


def _batched(x, weights):
    return tf.raw_ops.BatchFunction(
        in_tensors=[x],
        captured_tensors=[weights],
        f=tf.function(_wrapped).get_concrete_function(x, weights),
        num_batch_threads=1,
        max_batch_size=4,
        batch_timeout_micros=1,
        allowed_batch_sizes=[4],
        Tout=[tf.float32],
    )


def cases(draw):
    inputs = draw.array([2, 3]), draw.array([3, 2])
    yield built("replicated", _replicated, *inputs).computed_by(_wrapped)
    yield built("TPUPartitionedCall", _called, *inputs).computed_by(_wrapped)
    yield built("BatchFunction", _batched, *inputs)
    yield raw("TPUOrdinalSelector").computed_by(lambda: np.int32([0]))
