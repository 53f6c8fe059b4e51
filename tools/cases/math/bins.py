import numpy as np
from oracle import INDICES, raw


def cases(draw):
    for _ in range(3):
        shape, dtype = draw.shape(0, 3), draw.dtype("Bincount")
        weights = draw.array(draw.one(shape, [0]), dtype)
        yield raw("Bincount", draw.array(shape, "int32", 0, 6), draw.int(0, 6), weights)
        shape, index = draw.shape(1, 2), draw.one(*INDICES)
        values, size = draw.array(shape, index, 0, 6), np.array(draw.int(0, 6), index)
        binary = draw.bool()
        weights = draw.array([0] if binary else draw.one(shape, [0]), dtype)
        yield raw("DenseBincount", values, size, weights, binary_output=binary)
    for op in ("Bincount", "DenseBincount"):
        yield raw(op, [1, -1], 3, draw.array([0]))
        yield raw(op, [1, 2], -1, draw.array([0]))
        yield raw(op, [1, 2], 3, draw.array([3]))
    yield raw("DenseBincount", [[[1]]], 3, draw.array([0]))

    boundaries = sorted(draw.array([draw.int(0, 5)], "int32", -8, 8) / 2)
    x = draw.array(draw.shape(), draw.dtype("Bucketize"))
    yield raw("Bucketize", x, boundaries=boundaries)
    yield raw("Bucketize", [np.nan, np.inf, -np.inf, 0.1], boundaries=[0, 0.1, 1])
    yield raw("Bucketize", x, boundaries=[1, 0])

    dtype = draw.dtype("HistogramFixedWidth")
    x, bounds = draw.array(draw.shape(), dtype), np.array([-3, draw.int(1, 4)], dtype)
    yield raw("HistogramFixedWidth", x, bounds, draw.int(1, 7), dtype=draw.one(*INDICES))
    yield raw("HistogramFixedWidth", x, *draw.one((bounds[::-1], 2), (bounds, 0)))
