import numpy as np
from sketches import FLOAT, Sketch

import pbconv


def test_batch_major_states_are_reshaped_and_not_transposed():
    """With no steps to take, item 0 keeps the rows that cuDNN reads as its own."""
    sketch, h = Sketch(), np.arange(1, 7, dtype=np.float32).reshape(3, 2, 1)
    inputs = np.ones((3, 1, 2), np.float32), h, np.float32(0), np.zeros(9, np.float32)
    attrs = {"T": FLOAT, "rnn_mode": "rnn_relu", "time_major": False}
    sketch.add("CudnnRNNV3", *inputs, np.int32([0, 1, 1]), name="rnn", **attrs)
    found = pbconv.load(sketch.proto()).run({}, ["rnn:1"])["rnn:1"]
    assert found.tolist() == [[[1], [0]], [[0], [4]], [[0], [0]]]
