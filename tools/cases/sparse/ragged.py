import numpy as np
from oracle import INDICES, built, raw, tf


def ragged(draw, rank):
    """Nested row splits, and values."""
    count, splits, index_type = draw.int(0, 4), [], draw.one(*INDICES)
    for _ in range(rank):
        lengths = [draw.int(0, 3) for _ in range(count)]
        splits.append(np.cumsum([0, *lengths]).astype(index_type))
        count = splits[-1][-1]
    dtype = draw.one("float32", "int32", "string")
    return splits, draw.array([count, *draw.shape(0, 1, 3)], dtype)


def _to_tensor(draw):
    splits, values = ragged(draw, draw.int(1, 2))
    dtype = "string" if values.dtype == object else values.dtype.name
    default = draw.array(draw.one([], values.shape[1:], [1] * (values.ndim - 1)), dtype)
    sizes = [draw.int(-1, 4) for _ in range(len(splits) + 1)]
    shape = np.array(draw.one(-1, sizes + [-1] * (values.ndim - 1), [*sizes, 2]), "int64")
    rowids = [np.repeat(np.arange(len(s) - 1), np.diff(s)).astype(s.dtype) for s in splits]
    nrows = np.array(len(splits[0]) - 1, splits[0].dtype)
    for partitions, kinds in [
        (splits, ["ROW_SPLITS"] * len(splits)),
        ([nrows, *rowids], ["FIRST_DIM_SIZE"] + ["VALUE_ROWIDS"] * len(splits)),
    ]:
        inputs = shape, values, default, partitions
        yield raw("RaggedTensorToTensor", *inputs, row_partition_types=kinds).data_dependent()


def _variants(draw):
    rank = draw.int(0, 3)
    splits, values = ragged(draw, rank)
    batched, stacked, inferred = draw.bool(0.7), draw.bool(0.3), draw.bool(0.3)
    if not rank:
        stacked, inferred = stacked and not batched, True

    def round_trip(values, *splits):
        packed = tf.raw_ops.RaggedTensorToVariant(
            rt_nested_splits=splits, rt_dense_values=values, batched_input=batched
        )
        return tf.raw_ops.RaggedTensorFromVariant(
            encoded_ragged=tf.stack([packed, packed]) if stacked else packed,
            input_ragged_rank=-1 if inferred else max(rank - batched, 0),
            output_ragged_rank=rank + stacked,
            Tvalues=values.dtype,
            Tsplits=splits[0].dtype if splits else tf.int64,
        )

    return built("RaggedTensorFromVariant", round_trip, values, *splits)


def cases(draw):
    for dtype in ("int32", "int64", "float32", "float64"):
        rows = draw.int(0, 4)
        bounds = [draw.array(draw.one([], [rows]), dtype, -9, 9) for _ in range(3)]
        yield raw("RaggedRange", *bounds, Tsplits=draw.one(*INDICES)).data_dependent()
    yield raw("RaggedRange", [0, 1], [3, 4, 5], 1)
    yield raw("RaggedRange", 0, 3, 0)
    yield raw("RaggedRange", 0.0, 1e30, 1.0)
    for rank in (1, 2, 3):
        splits, values = ragged(draw, rank)
        yield raw("RaggedTensorToSparse", splits, values)
        last = max(len(splits[0]) - 2, 0) + draw.bool(0.1)
        indices = draw.array(draw.shape(1, 2, 3), draw.one(*INDICES), 0, last)
        ranks = {"OUTPUT_RAGGED_RANK": rank + indices.ndim - 1}
        yield raw("RaggedGather", splits, values, indices, **ranks).data_dependent()
        yield from _to_tensor(draw)
        yield _variants(draw)
        yield _variants(draw)
    for splits in ([1, 2], [0, 3], [0, 2, 1, 2]):
        yield raw("RaggedTensorToSparse", [splits], [1.0, 2.0])
