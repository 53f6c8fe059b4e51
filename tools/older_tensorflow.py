"""Run graphs for tools/oracle.py in an older TensorFlow, which has kernels that were since removed.

Requests and answers are pickled on standard input and output. NumPy's versions differ, so an
array travels as its type, its shape and a list.
"""

import pickle
import sys

import numpy as np
import tensorflow as tf
from tensorflow_addons.register import register_all

tf1 = tf.compat.v1
MOVED_TO_ADDONS = ("GatherTree", "Resampler")


def run(wire, feeds, fetches):
    graph = tf1.GraphDef.FromString(wire)
    for node in graph.node:
        if node.op in MOVED_TO_ADDONS:
            node.op = f"Addons>{node.op}"
    arrays = {
        f"{name}:0": np.array(values, dtype).reshape(shape)
        for name, (dtype, shape, values) in feeds.items()
    }
    with tf.Graph().as_default(), tf1.Session() as session:
        tf.import_graph_def(graph, name="")
        results = session.run(fetches, arrays)
    results = [np.array(x, object if isinstance(x, bytes) else None) for x in results]
    return [(x.dtype.name, x.shape, x.ravel().tolist()) for x in results]


register_all(keras_objects=False)
while sys.stdin.buffer.peek():
    try:
        answer = run(*pickle.load(sys.stdin.buffer))
    except (tf.errors.OpError, ValueError) as error:
        answer = str(error)
    pickle.dump(answer, sys.stdout.buffer)
    sys.stdout.flush()
