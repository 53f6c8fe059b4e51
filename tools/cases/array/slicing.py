import numpy as np
from oracle import ANY, INDICES, raw


def strided(draw, rank):
    """Begin, end, strides and the masks: mostly valid for a tensor of this rank."""
    count, dtype = draw.int(1, rank + draw.bool(0.2)), draw.one(*INDICES)
    vectors = [
        draw.array([count], dtype, -3, 2),
        draw.array([count], dtype, -5, 6),
        np.array([draw.one(1, 1, 1, 1, 2, 3, -1, -2) for _ in range(count)], dtype),
    ]

    def mask(chance):
        return sum(draw.bool(chance) << bit for bit in range(count + 1))

    masks = {
        "begin_mask": mask(0.4),
        "end_mask": mask(0.5),
        "ellipsis_mask": draw.bool(0.3) << draw.int(0, count),
        "new_axis_mask": mask(0.15),
        "shrink_axis_mask": mask(0.2),
    }
    return vectors, masks


def cases(draw):
    def tensor(*args, **options):
        return draw.array(draw.shape(*args, **options), draw.one(*ANY))

    for _ in range(2):
        x, dtype = tensor(), draw.one(*INDICES)
        begin = [draw.int(0, dim // 2) for dim in x.shape]
        size = [draw.int(-1, dim - start) for dim, start in zip(x.shape, begin)]
        yield raw("Slice", x, np.array(begin, dtype), np.array(size, dtype))
        yield raw("Slice", tensor(1, 2), *draw.array([2, 1], dtype, -2, 3))

    for _ in range(12):
        x = tensor(1, most=5)
        vectors, masks = strided(draw, x.ndim)
        yield raw("StridedSlice", x, *vectors, **masks)
    x = draw.array([3, 4])
    yield raw("StridedSlice", x, [0], [2], draw.one([0], [1, 1], 1))
    yield raw("StridedSlice", x, [0, 0], [1, 1], [1, 1], ellipsis_mask=3)
    yield raw("StridedSlice", x, [draw.int(-4, 3)], [0], [1], shrink_axis_mask=1, begin_mask=1)
    yield raw("StridedSlice", "a", [0], [0], [1], new_axis_mask=draw.int(0, 1))
    yield raw("StridedSlice", x, *np.zeros((3, 0), "int32"))

    for _ in range(2):
        x = tensor(1)
        vectors, masks = strided(draw, x.ndim)
        dtype = "string" if x.dtype == object else x.dtype.name
        yield raw("TensorStridedSliceUpdate", x, *vectors, draw.array([], dtype), **masks)
    x, span = draw.array([4, 5]), ([3, 1], [0, 5], [-2, draw.one(1, 2)])
    for shape in ([2, 4 // span[2][1]], draw.shape(1, 3, most=2)):
        yield raw("TensorStridedSliceUpdate", x, *span, draw.array(shape))
        yield raw("StridedSliceGrad", x.shape, *span, draw.array(shape))

    x = tensor()
    axes = [axis - x.ndim * draw.bool() for axis in range(x.ndim) if draw.bool()]
    yield raw("ReverseV2", x, np.array(axes, draw.one(*INDICES)))
    yield raw("ReverseV2", tensor(0, 2, empty=0), [draw.int(-3, 2), 0])
    x = tensor(empty=0)
    yield raw("Reverse", x, draw.array([x.ndim], "bool"))
    yield raw("Reverse", x, [True, False])

    x = tensor(2)
    batch, sequence = draw.rng.permutation(x.ndim)[:2]
    lengths = draw.array([x.shape[batch]], draw.one(*INDICES), 0, x.shape[sequence])
    yield raw("ReverseSequence", x, lengths, seq_dim=sequence, batch_dim=batch)
    lengths = draw.array([draw.one(2, 2, 3)], "int64", -1, 4)
    yield raw("ReverseSequence", draw.array([2, 3]), lengths, seq_dim=draw.one(1, 1, 0, -1, 2))

    x, shape = tensor(1), draw.shape(0, 1)
    axes = draw.array(shape, draw.one(*INDICES), -x.ndim, x.ndim - 1)
    yield raw("Roll", x, draw.array(shape, draw.one(*INDICES), -9, 9), axes)
    yield raw("Roll", tensor(0, 2), draw.one(1, [1]), draw.int(-3, 2))
