"""Ops that a target lacks, exported with dynamic dimensions."""

import numpy as np
import pytest
from exported import check_program, needs_runtime

SAME_3D = {"strides": (1, 2, 1, 2, 1), "padding": "SAME"}


def values(*shape):
    return np.random.default_rng(len(shape)).normal(size=shape).astype(np.float32)


def size(s, x, axis):
    return s.add("GatherV2", s.add("Shape", x), axis, 0)


def patches(padding):
    window = {"ksizes": (1, 3, 2, 1), "strides": (1, 2, 3, 1), "rates": (1, 1, 2, 1)}
    return lambda s, x: s.add("ExtractImagePatches", x, padding=padding, **window)


def eye(s, x):
    ones = s.add("Fill", s.add("Pack", size(s, x, 0)), 1.0)
    return s.add("MatrixDiagV3", ones, 0, -1, -1, 0.0)


def band(s, x):
    packed = s.add("MatrixDiagPartV3", x, [-2, 1], 9.0)
    return s.add("MatrixSetDiagV3", s.add("Neg", x), packed, [-2, 1])


def transposed_conv(s, x):
    sizes = s.add("Mul", s.add("Shape", x), [1, 2, 1, 2, 0])
    sizes = s.add("AddV2", sizes, [0, 0, 0, 0, 3])
    return s.add("Conv3DBackpropInputV2", sizes, values(3, 2, 3, 3, 2), x, **SAME_3D)


def sliced(s, x):
    masks = {"ellipsis_mask": 4, "new_axis_mask": 8, "shrink_axis_mask": 1, "end_mask": 16}
    return s.add("StridedSlice", x, [-1, 1, 0, 0, -2], [0, 9, 0, 0, 0], [1, 2, 1, 1, -1], **masks)


def update(s, x):
    block = s.add("Neg", s.add("Slice", x, [0, 0], [-1, 2]))
    return s.add("XlaDynamicUpdateSlice", x, block, s.add("Pack", 0, size(s, x, 0)))


def set_slice(s, x):
    return s.add("TensorStridedSliceUpdate", x, [0, 1], [9, 9], [1, 2], 7.0)


PROGRAMS = {
    "valid patches": (patches("VALID"), (2, 7, 8, 2)),
    "same patches": (patches("SAME"), (2, 7, 8, 2)),
    "eye": (eye, (4, 2)),
    "band": (band, (2, 4, 5)),
    "max pool": (
        lambda s, x: s.add("MaxPool3D", x, ksize=(1, 3, 2, 3, 1), **SAME_3D),
        (2, 5, 4, 6, 2),
    ),
    "average pool": (
        lambda s, x: s.add("AvgPool3D", x, ksize=(1, 3, 2, 3, 1), **SAME_3D),
        (2, 5, 4, 6, 2),
    ),
    "transposed convolution": (transposed_conv, (2, 3, 2, 4, 2)),
    "slice of rank 6": (sliced, (2, 5, 2, 1, 3, 4)),
    "transpose of rank 7": (
        lambda s, x: s.add("Transpose", x, [0, 5, 6, 3, 1, 4, 2]),
        (2, 3, 1, 4, 2, 3, 2),
    ),
    "broadcast of rank 6": (
        lambda s, x: s.add("Less", x, s.add("Mean", x, [1, 4], keep_dims=True)),
        (2, 3, 1, 2, 3, 2),
    ),
    "atan2": (lambda s, x: s.add("Atan2", x, s.add("Sum", x, [0])), (3, 4, 2)),
    "update": (update, (3, 6)),
    "set slice": (set_slice, (3, 6)),
    "cumprod": (lambda s, x: s.add("Cumprod", x, 1, exclusive=True, reverse=True), (2, 5, 3)),
    "mirror": (lambda s, x: s.add("MirrorPad", x, [[2, 1], [0, 3]], mode="SYMMETRIC"), (2, 3)),
    "roll of no rows": (lambda s, x: s.add("Roll", x, 2, 0), (0, 3)),
}


@pytest.mark.parametrize("name", PROGRAMS)
@pytest.mark.parametrize("target", ["onnx", "tflite"])
def test_gives_the_graphs_results(target, name, tmp_path):
    needs_runtime(target)
    build, shape = PROGRAMS[name]
    check_program(target, tmp_path, build, values(*shape), dynamic=range(len(shape) - 1))


def test_int64_division_is_exact_in_tflite(tmp_path):
    needs_runtime("tflite")
    random = np.random.default_rng(0)
    x, y = (
        random.integers(-(2**63), 2**63, 20_000) >> random.integers(0, 63, 20_000) for _ in "xy"
    )
    x[:4], y[:4], y[y == 0] = [2**63 - 1, -(2**63), -(2**63), 0], [1, 1, 2**63 - 1, -5], 7
    check_program("tflite", tmp_path, lambda s, x, y: s.add("FloorDiv", x, y), x, y, dynamic=[0])
