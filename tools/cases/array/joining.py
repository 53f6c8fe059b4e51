import numpy as np
from oracle import ANY, INDICES, built, raw, tf


def cases(draw):
    def resized(shape, axis, size):
        shape = list(shape)
        shape[axis] = size
        return shape

    for _ in range(2):
        shape, dtype = draw.shape(1), draw.one(*ANY)
        axis = draw.int(-len(shape), len(shape) - 1)
        sizes = [draw.int(0, 3) for _ in range(draw.int(2, 4))]
        parts = [draw.array(resized(shape, axis, size), dtype) for size in sizes]
        yield raw("ConcatV2", parts, np.array(axis, draw.one(*INDICES)))
        yield raw("Concat", axis, parts)
        yield raw("ConcatOffset", axis, [part.shape for part in parts])

        whole = np.concatenate(parts, axis)
        yield raw("Split", axis, whole, num_split=draw.int(1, 3))
        if draw.bool():
            sizes[draw.int(0, len(sizes) - 1)] = -1
        yield raw("SplitV", whole, np.array(sizes, draw.one(*INDICES)), axis, num_split=len(sizes))
        yield raw("Unpack", whole, num=whole.shape[axis], axis=axis)

        shape = draw.shape(0, 3)
        parts = [draw.array(shape, dtype) for _ in range(draw.int(1, 3))]
        yield raw("Pack", parts, axis=draw.int(-len(shape) - 1, len(shape)))
        yield raw("Tile", parts[0], draw.array([len(shape)], draw.one(*INDICES), 0, 3))

    pair = [draw.array(draw.shape(0, 2, most=2)) for _ in range(2)]
    yield raw("ConcatV2", pair, draw.int(-2, 2))
    yield raw("ConcatV2", [[1], [2]], draw.one([0], [0, 0], [[0]]))
    yield raw("ConcatOffset", draw.int(-3, 2), [[2, 3], draw.one([2, 4], [2], [1, 3])])
    yield raw("Pack", pair, axis=draw.int(-2, 2))
    yield raw("Unpack", pair[0], num=2, axis=draw.int(-2, 2))
    yield raw("Split", draw.int(-2, 2), pair[0], num_split=2)
    yield raw("SplitV", draw.array([3]), draw.array([2], "int64", -2, 4), 0, num_split=2)
    yield raw("SplitV", draw.array([3]), [1, 2], draw.one([0], 1, 0), num_split=draw.int(2, 3))
    yield raw("Tile", pair[0], [draw.int(-1, 2)])

    def stack(*rows):
        return tf.parallel_stack([tf.ensure_shape(row, [2]) for row in rows])

    yield built("ParallelConcat", stack, *draw.array([draw.int(1, 3), 2]))
