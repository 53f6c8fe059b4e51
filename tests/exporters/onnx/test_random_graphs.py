"""Random chains of ops around convolutions, for what only neighbours bring about.

That is Transposes that move down the graph, and the rewrites that ONNX Runtime makes as it loads.
"""

import os
import random

import numpy as np
import pytest
from onnx_files import assert_agrees, normal
from sketches import FLOAT, INT, Sketch

from pbconv.graph import ShapeAttr

SEEDS = range(300 if os.environ.get("PBCONV_THOROUGH") else 12)
STEPS = 12


class Chain:
    """Each step takes an image with `channels` channels, and gives one."""

    def __init__(self, rng, shape):
        self.rng, self.s, self.channels = rng, Sketch(), 4
        self.add = self.s.add
        self.s.feed("x", FLOAT, shape)

    def window(self):
        stride = self.rng.choice([1, 1, 2])
        return {"strides": (1, stride, stride, 1), "padding": "SAME"}

    def conv(self, x):
        taken, self.channels = self.channels, self.rng.choice([1, 4, 8, 16])
        filters = normal(self.rng.choice([1, 3]), self.rng.choice([1, 2]), taken, self.channels)
        return self.add("Conv2D", x, filters / taken, **self.window())

    def pad(self, x):
        cells = [[0, 0], [self.rng.randrange(2), 1], [1, self.rng.randrange(2)], [0, 0]]
        return (
            self.add("PadV2", x, cells, 0.5)
            if self.rng.random() < 0.2
            else self.add("Pad", x, cells)
        )

    def padded_pool(self, x):
        window = self.window() | {"padding": self.rng.choice(["SAME", "VALID"])}
        op = self.rng.choice(["MaxPool", "AvgPool"])
        return self.add(op, self.pad(x), ksize=(1, 2, 2, 1), **window)

    def activation(self, x):
        return self.add(self.rng.choice(["Relu", "Relu6", "Tanh", "Elu", "Neg", "Softmax"]), x)

    def with_constant(self, x):
        shape = self.rng.choice([(), (1,), (self.channels,), (1, 1, 1, self.channels)])
        operands = self.rng.sample([x, np.float32(normal(*shape))], 2)
        return self.add(self.rng.choice(["AddV2", "Sub", "Mul", "Maximum"]), *operands)

    def with_summary(self, x):
        axes = sorted(self.rng.sample(range(4), self.rng.randint(1, 3)))
        summary = self.add(self.rng.choice(["Mean", "Max", "Min"]), x, axes)
        for axis in axes:
            summary = self.add("ExpandDims", summary, axis)
        return self.add("Sub", x, self.add("Mul", summary, 0.5))

    def joined(self, x):
        axis = self.rng.randrange(4)
        self.channels *= 2 if axis == 3 else 1
        return self.add("ConcatV2", x, self.activation(x), axis, N=2)

    def turned(self, x):
        if self.rng.random() < 0.5:
            return self.add("ReverseV2", x, [self.rng.randrange(-4, 4)])
        return self.add("Transpose", x, [*self.rng.sample(range(3), 3), 3])

    def one_row(self, x):
        axis, index = self.rng.randrange(3), self.rng.choice([0, -1])
        bounds = [[index] * 3, [0] * 3, [1] * 3]
        masks = {"begin_mask": 7 ^ 1 << axis, "end_mask": 7, "shrink_axis_mask": 1 << axis}
        row = self.activation(self.add("StridedSlice", x, *bounds, **masks))
        return self.add("Pack", row, self.add("Square", row), axis=self.rng.randrange(3), N=2)

    def sliced(self, x):
        """By a constant or a computed start, after an ellipsis or before the channels."""
        start = self.rng.choice(
            [[0, 0, 0], self.add("Mul", self.add("Slice", self.add("Shape", x), [0], [3]), 0)]
        )
        masks = self.rng.choice([{"end_mask": 7}, {"ellipsis_mask": 1, "end_mask": 6}])
        return self.add(
            "StridedSlice", x, start, [0, 0, 0], [1, self.rng.choice([1, 2]), 1], **masks
        )

    def restacked(self, x):
        parts = self.add("Unpack", x, num=self.channels, axis=self.rng.choice([3, -1]))
        self.channels = 2
        return self.add("Pack", parts, self.add("Tanh", parts), axis=-1, N=2)

    def along_an_axis(self, x):
        axis = self.rng.choice([0, 1, 2, -2])
        op, *inputs = self.rng.choice([("Cumsum", x, axis), ("GatherV2", x, [0, 0], axis)])
        return self.add(op, *inputs)

    def by_its_own_shape(self, x):
        cells = self.add("Mul", self.add("FloorMod", self.add("Shape", x), 2), [0, 1, 1, 0])
        if self.rng.random() < 0.5:
            return self.add("Tile", x, self.add("AddV2", cells, 1))
        padded = self.add("Pad", x, self.add("Pack", cells, cells, axis=1, N=2))
        return self.add("EnsureShape", padded, shape=ShapeAttr((None, None, None, self.channels)))

    def resized(self, x):
        op = self.rng.choice(["ResizeBilinear", "ResizeNearestNeighbor"])
        return self.add(op, x, [self.rng.choice([3, 10]), 6])

    def flattened(self, x):
        rows = self.add("Reshape", x, [-1, self.channels])
        product = self.add("MatMul", rows, normal(self.channels, self.channels) / self.channels)
        return self.add(
            "Reshape", self.add("BiasAdd", product, normal(self.channels)), self.add("Shape", x)
        )

    def masked(self, x):
        is_large = self.add("Cast", self.add("Greater", x, -1e9), DstT=INT)
        return self.add("SelectV2", self.add("Equal", is_large, 1), x, 0.0)


KINDS = """
    conv conv conv pad padded_pool activation with_constant with_summary joined turned one_row
    flattened masked sliced restacked along_an_axis by_its_own_shape resized
"""


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_chain(seed, tmp_path):
    rng, shape = random.Random(seed), (2, 5, 6, 4)
    chain = Chain(rng, rng.choice([shape, (None, 5, 6, 4), (None, None, None, 4)]))
    tensors = ["x"]
    for kind in rng.choices(KINDS.split(), k=STEPS):
        tensors.append(getattr(chain, kind)(tensors[-1]))
    outputs = [rng.choice(tensors[1:-1]), tensors[-1]]
    opset = rng.choice([11, 13, 17, 20, 22])
    assert_agrees(chain.s, outputs, tmp_path, [normal(*shape)], tolerance=1e-4, opset=opset)
