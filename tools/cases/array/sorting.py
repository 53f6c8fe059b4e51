import numpy as np
from oracle import ANY, FLOATS, INDICES, INTS, NUMBERS, raw, tf

from pbconv.base import dtypes


def cases(draw):
    def with_ties(shape, dtype):
        return draw.array(shape, "int32", 0, 3).astype(dtypes.BY_NAME[dtype].numpy)

    real = FLOATS + INTS
    for make in (draw.array, with_ties):
        x = make([*draw.shape(0, 2), draw.int(1, 9)], draw.one(*real))
        k = np.array(draw.int(0, x.shape[-1]), draw.one("int16", *INDICES))
        yield raw("TopKV2", x, k, index_type=draw.one("int16", *INDICES))
        # TensorFlow can no longer make the kernel of the first version.
        k = draw.int(0, x.shape[-1] + 1)
        yield raw("TopK", x, k=k).computed_by(lambda x, k=k: tf.raw_ops.TopKV2(input=x, k=k))
        yield raw("NthElement", x, draw.int(-1, x.shape[-1]), reverse=draw.bool())
    yield raw("TopKV2", draw.array([2, 300], "int8", -128, 127), draw.int(1, 20))
    yield raw("TopKV2", draw.array(draw.shape(0, 1)), draw.one(-1, 3, [1]))

    predictions = with_ties(draw.shape(2, 2, most=6), "float32")
    if predictions.size and draw.bool():
        predictions.flat[draw.int(0, predictions.size - 1)] = draw.one(np.nan, np.inf, -np.inf)
    targets = draw.array([len(predictions)], draw.one(*INDICES), -1, predictions.shape[1])
    yield raw("InTopK", predictions, targets, k=draw.int(0, 4))
    yield raw("InTopKV2", predictions, targets, targets.dtype.type(draw.int(0, 4)))
    yield raw("InTopKV2", predictions, [0, 0], 1)

    for op in ("LowerBound", "UpperBound"):
        dtype, (rows, length, count) = draw.one(*real), draw.shape(3, 3, most=6)
        ordered = np.sort(with_ties([rows, length], dtype))
        yield raw(op, ordered, with_ties([rows, count], dtype), out_type=draw.one(*INDICES))
        yield raw(op, [[1.0, 2.0, np.inf]], [[np.nan, np.inf, -np.inf]] * draw.int(1, 2))
    yield raw("InvertPermutation", draw.rng.permutation(draw.int(0, 6)))
    yield raw("InvertPermutation", draw.array(draw.shape(0, 2, most=2), "int32", -1, 1))
    for dtype in ("float32", "float64"):
        x = draw.one(draw.array, with_ties)([draw.int(1, 3), draw.int(1, 9)], dtype)
        yield raw("IsotonicRegression", x, output_dtype=dtype)
    yield raw("IsotonicRegression", with_ties(draw.shape(1, 3), "int16"))

    for case in search_cases(draw, with_ties):
        yield case.data_dependent()
    dims = draw.array([draw.int(1, 3)], draw.one(*INDICES), 1, 4)
    yield raw(
        "UnravelIndex", draw.array(draw.shape(0, 1), dims.dtype.name, 0, dims.prod() - 1), dims
    )
    yield raw("UnravelIndex", draw.one(1, 6, [[1]]), draw.one([2, 3], [0, 3]))


def search_cases(draw, with_ties):
    yield raw("Where", draw.array(draw.shape(), "bool"))
    yield raw("Where", with_ties(draw.shape(), draw.one(*NUMBERS)))

    def values(shape, dtype):
        return draw.array(shape, dtype) if dtype in ("string", "bool") else with_ties(shape, dtype)

    for op in ("Unique", "UniqueWithCounts"):
        out_idx = draw.one(*INDICES)
        yield raw(op, values([draw.int(0, 9)], draw.one(*ANY)), out_idx=out_idx)
        yield raw(op, draw.one([np.nan, 0.0, np.nan, -0.0, 1.0], [[1]], 1))
        x = values(draw.shape(1, 3), draw.one("bool", "string", draw.one(*ANY)))
        yield raw(f"{op}V2", x, [draw.int(-x.ndim, x.ndim - 1)], out_idx=out_idx)
        yield raw(f"{op}V2", x, np.array(draw.one([], [0, 0], [x.ndim], 0), "int64"))
    for dtype in ("string", draw.one(*NUMBERS)):
        x, y = values([draw.int(0, 8)], dtype), values([draw.int(0, 3)], dtype)
        yield raw("ListDiff", x, y, out_idx=draw.one(*INDICES))
    yield raw("ListDiff", [np.nan, 0.0, 1.0], draw.one([np.nan, -0.0], 1.0))
