"""Random programs are exported once with dynamic dimensions, and run at many sizes, 0 and 1 too.

`make check-onnx` tries more seeds.
"""

import os
import random

import numpy as np
import pytest
import recordings
from exported import needs_runtime
from sketches import FLOAT, INT, Sketch

import pbconv
from pbconv.verify.runtimes import RuntimeModel

SEEDS = range(150 if os.environ.get("PBCONV_THOROUGH") else 15)
STEPS, WIDTH = 5, 4
SIZES = [(2, 5), (1, 1), (3, 2), (1, 9), (0, 3), (2, 0), (0, 0)]


class Program:
    """Each step takes a float tensor of shape [batch, length, WIDTH], and gives one."""

    def __init__(self, seed):
        self.rng, self.s = random.Random(seed), Sketch()
        self.add, self.choice = self.s.add, self.rng.choice
        self.numbers = np.random.default_rng(seed)
        self.tensors = [self.s.feed("x", FLOAT, (None, None, WIDTH))]
        self.windows = []  # What enters and leaves convolutions and pools.
        for step in self.rng.choices(STEP_KINDS, k=STEPS):
            self.tensors.append(step(self, self.tensors[-1]))

    def normal(self, *shape):
        return self.numbers.normal(size=shape).astype(np.float32)

    def size(self, x, axis):
        shape = self.add("Shape", x)
        return self.add("StridedSlice", shape, [axis], [axis + 1], [1], shrink_axis_mask=1)

    def step_activation(self, x):
        return self.add(self.choice(["Tanh", "Relu", "Sigmoid", "Softmax", "Square", "Elu"]), x)

    def step_dense(self, x):
        rows = self.add("MatMul", self.add("Reshape", x, [-1, WIDTH]), self.normal(WIDTH, WIDTH))
        return self.add(
            "Reshape", self.add("BiasAdd", rows, self.normal(WIDTH)), self.add("Shape", x)
        )

    def step_attention(self, x):
        scores = self.add("Softmax", self.add("BatchMatMulV2", x, x, adj_y=True))
        return self.add("BatchMatMulV2", scores, x)

    def step_centering(self, x):
        op, axis = self.choice(["Sum", "Mean", "Max", "Min"]), self.choice([0, 1, 2, [0, 1]])
        return self.add("Sub", x, self.add(op, x, axis, keep_dims=True))

    def step_summary(self, x):
        return self.add("ConcatV2", self.add("ExpandDims", self.add("Sum", x, 1), 1), x, 1, N=2)

    def step_slice(self, x):
        axis, step = self.rng.randrange(2), self.choice([1, 1, 2, -1, -2])
        spans = [(0, 0, 1)] * axis + [(self.choice([0, 1, -2]), self.choice([3, -1, 99]), step)]
        masks = {f"{end}_mask": axis | self.rng.randrange(2) << axis for end in ("begin", "end")}
        return self.add("StridedSlice", x, *map(list, zip(*spans)), **masks)

    def step_join(self, x):
        return self.add("ConcatV2", x, self.step_activation(x), self.rng.randrange(2), N=2)

    def step_pad(self, x):
        return self.add("PadV2", x, [[0, self.rng.randrange(2)], [1, 2], [0, 0]], 0.5)

    def step_tile(self, x):
        return self.add("Tile", x, [self.choice([1, 2]), self.choice([1, 3]), 1])

    def step_transpose(self, x):
        return self.add("Transpose", x, [1, 0, 2])

    def step_reverse(self, x):
        return self.add("ReverseV2", x, [self.rng.randrange(3)])

    def step_roll(self, x):
        return self.add("Roll", x, self.choice([1, -2, 7]), self.rng.randrange(3))

    def step_running_sum(self, x):
        flags = {name: self.rng.random() < 0.5 for name in ("exclusive", "reverse")}
        return self.add("Cumsum", x, self.rng.randrange(3), **flags)

    def step_positions(self, x):
        places = self.add("Cast", self.add("Range", 0, self.size(x, 1), 1), DstT=FLOAT)
        return self.add("AddV2", x, self.add("ExpandDims", self.add("Sin", places), 1))

    def step_gather(self, x):
        places = self.add("FloorDiv", self.add("Range", 0, self.size(x, 1), 1), 2)
        return self.add("GatherV2", x, places, 1)

    def step_causal_mask(self, x):
        length = self.size(x, 1)
        ones = self.add("Fill", self.add("Pack", length, length, N=2), 1.0)
        return self.add("BatchMatMulV2", self.add("MatrixBandPart", ones, -1, 0, Tindex=INT), x)

    def step_halves(self, x):
        halves = self.add("Split", 2, x, num_split=2)
        return self.add("ConcatV2", f"{halves}:1", self.add("Neg", halves), 2, N=2)

    def step_interleave(self, x):
        pairs = self.add("Pack", x, self.add("ZerosLike", x), axis=2, N=2)
        shape = self.add("Pack", self.size(x, 0), self.add("Mul", self.size(x, 1), 2), WIDTH, N=3)
        return self.add("Reshape", pairs, shape)

    def step_one_hot(self, x):
        classes = self.add(
            "ArgMax",
            self.add("AddV2", self.add("ZerosLike", x), self.normal(WIDTH)),
            2,
            output_type=INT,
        )
        return self.add("AddV2", x, self.add("OneHot", classes, WIDTH, 1.0, 0.0, TI=INT))

    def step_window(self, x):
        op, taps, stride = (
            self.choice(["Conv2D", "MaxPool", "AvgPool"]),
            *self.choice([(3, 1), (2, 2)]),
        )
        window = {"strides": (1, 1, stride, 1), "padding": self.choice(["SAME", "VALID"])}
        self.windows.append(x)
        image = self.add("ExpandDims", x, 1)
        if op == "Conv2D":
            image = self.add(op, image, self.normal(1, taps, WIDTH, WIDTH), **window)
        else:
            image = self.add(op, image, ksize=(1, 1, taps, 1), **window)
        self.windows.append(self.add("Squeeze", image, squeeze_dims=(1,)))
        return self.windows[-1]


STEP_KINDS = [step for name, step in vars(Program).items() if name.startswith("step_")]


def _may_fail(target, program, values):
    """As each target's page says. A failure is an error, and never a wrong number."""
    if target == "tflite":
        return not all(x.size for x in values.values())
    return any(values[name].shape[1] == 0 for name in program.windows)


@pytest.mark.parametrize("target", ["onnx", "tflite"])
@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_program(seed, target, tmp_path):
    needs_runtime(target)
    program, path = Program(seed), tmp_path / f"model.{target}"
    outputs, model = [program.tensors[2], program.tensors[-1]], program.s.load()
    pbconv.export(program.s.wire(), path, inputs=["x"], outputs=outputs, verify=False)
    with RuntimeModel(path, target) as file:
        for sizes in SIZES:
            x = program.normal(*sizes, WIDTH)
            try:
                expected = model.run({"x": x}, program.tensors)
            except pbconv.PbconvError:  # A window is much longer than its input.
                continue
            try:
                results = file.run([x])
            except pbconv.PbconvError:
                assert _may_fail(target, program, expected), sizes
                continue
            # LiteRT may give an empty result another empty shape.
            for name, found in zip(outputs, results, strict=True):
                if target == "onnx" or found.size or expected[name].size:
                    recordings.assert_close(found, expected[name], 1e-4, f"{name} at {sizes}")
