import numpy as np
from oracle import INDICES, raw


def _sparse(draw, rows, dtype):
    present = draw.array([rows, 3], "bool")
    indices = np.argwhere(present)
    return indices, draw.array([len(indices)], dtype, 0, 6), np.int64(present.shape)


def _ragged(draw, rows, dtype):
    splits = np.cumsum([0, *draw.array([rows], "int64", 0, 3)])
    return draw.array([splits[-1]], dtype, 0, 6), splits


def _crosses(draw):
    rows = draw.int(1, 3)
    columns = [_sparse(draw, rows, draw.one("string", "int64")) for _ in range(draw.int(1, 2))]
    sparse = list(map(list, zip(*columns)))
    is_strong = draw.bool()
    # With a strong hash, a dense column of integers crashes TensorFlow.
    dense = [draw.array([rows, 2], "string" if is_strong else draw.one("string", "int64"))]
    buckets, salt = np.int64(draw.one(0, 100)), draw.array([2], "int64")
    yield raw("SparseCrossHashed", *sparse, dense, buckets, is_strong, salt)
    values, splits = _ragged(draw, rows, draw.one("string", "int64"))
    is_hashed, index_type = draw.bool(), draw.one(*INDICES)
    yield raw(
        "RaggedCross",
        [values],
        [splits.astype(index_type)],
        *sparse,
        dense,
        input_order="".join(draw.rng.permutation(["R", "D", *"S" * len(columns)])),
        hashed_output=is_hashed,
        num_buckets=buckets,
        hash_key=draw.int(0, 2**40),
        out_values_type="int64" if is_hashed else "string",
        out_row_splits_type=index_type,
    )


def _counts(draw):
    def counted(op, *inputs, values):
        weights = draw.array(values.shape if draw.bool() else [0], draw.one("int32", "float32"))
        bounds = {"minlength": draw.one(-1, 0, 9), "maxlength": draw.one(-1, -1, 0, 4)}
        return raw(op, *inputs, weights, binary_output=draw.bool(0.3), **bounds)

    dtype = draw.one(*INDICES)
    values = draw.array(draw.shape(1, 2, empty=0), dtype, draw.one(0, 0, -1), 6)
    yield counted("DenseCountSparseOutput", values, values=values)
    indices, values, shape = _sparse(draw, 3, dtype)
    yield counted("SparseCountSparseOutput", indices, values, shape, values=values)
    yield counted("SparseCountSparseOutput", indices[:, 1:], values, shape[1:], values=values)
    values, splits = _ragged(draw, 3, dtype)
    yield counted("RaggedCountSparseOutput", splits, values, values=values)


def cases(draw):
    for _ in range(3):
        for case in (*_crosses(draw), *_counts(draw)):
            yield case.data_dependent()
    for dtype in ("string", "string", "float32", "uint8"):
        yield raw("Fingerprint", draw.array(draw.shape(1, 3, 3, empty=0), dtype), "farmhash64")
    yield raw("Fingerprint", *draw.one((1, "farmhash64"), ([1], "other")))
