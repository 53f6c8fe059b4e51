import numpy as np
from oracle import ANY, FLOATS, INDICES, raw


def cases(draw):
    dims = np.array(draw.shape(), draw.one(*INDICES))
    yield raw("Fill", dims, draw.array([], draw.one(*ANY)))
    yield raw("Fill", draw.one([2, -1], 3, [[1]]), 1.5)
    yield raw("Fill", [2], draw.array(draw.one([1], [2], [1, 1])))
    yield raw("Empty", dims.astype("int32"), dtype=draw.one("float32", "string", "bool"), init=True)
    for op in ("ZerosLike", "OnesLike"):
        yield raw(op, draw.array(draw.shape(), draw.dtype(op)))
    yield raw("ZerosLike", draw.array(draw.shape(), "string"))

    for dtype in (*INDICES, *FLOATS):
        low, high = np.sort(draw.array([2], dtype, -20, 20))
        delta = draw.array([], dtype, 1, 3)
        yield raw("Range", *draw.one((low, high, delta), (high, low, np.asarray(-delta))))
    yield raw("Range", *draw.array([3], draw.one("int32", "float32"), -2, 2))
    yield raw("Range", 0.0, draw.int(1, 30) / 10, 0.1)
    yield raw("Range", -(2**31), 2**31 - 1, 2**30)
    yield raw("Range", draw.one([0], [0, 1]), 5, 1)
    for num in (draw.int(2, 9), draw.int(-1, 1)):
        yield raw("LinSpace", *draw.array([2], draw.one("float32", "float64")), num)

    for _ in range(3):
        indices = draw.array(draw.shape(0, 3), draw.one("uint8", "int8", *INDICES), -2, 5)
        dtype = draw.one(*ANY)
        values = draw.array([], dtype), draw.array([], dtype)
        yield raw("OneHot", indices, draw.int(0, 5), *values, axis=draw.int(-1, indices.ndim))
    yield raw("OneHot", [1], draw.int(-1, 1), draw.one(1, [1]), 0, axis=draw.int(-2, 2))
