import numpy as np
from oracle import ANY, INDICES, built, raw, tf


def cases(draw):
    def tensor(*args, **options):
        return draw.array(draw.shape(*args, **options), draw.one(*ANY))

    def ints(values):
        return np.array(values, draw.one(*INDICES))

    yield raw("Shape", tensor(), out_type=draw.one(*INDICES))
    yield raw("ShapeN", [draw.array(draw.shape()) for _ in range(3)], out_type=draw.one(*INDICES))
    yield raw("Size", tensor(), out_type=draw.one(*INDICES))
    yield raw("Rank", tensor())

    for empty in (0, 0.4):
        x = tensor(1, empty=empty)
        target = draw.rng.permutation(x.shape)
        yield raw("Reshape", x, ints([*target, 1]))
        target[draw.int(0, x.ndim - 1)] = -1
        yield raw("Reshape", x, ints(target))
        yield raw("Reshape", x, ints([draw.int(-2, 3) for _ in range(draw.int(0, 3))]))
    yield raw("Reshape", tensor(), ints(-1))
    yield raw("Reshape", tensor(most=1, empty=0), ints([]))
    yield raw("Reshape", tensor(), ints([[-1]]))

    x = tensor(1, most=2)
    ones = [axis - x.ndim * draw.bool() for axis, dim in enumerate(x.shape) if dim == 1]
    yield raw("Squeeze", x)
    yield raw("Squeeze", x, squeeze_dims=ones[1:] + ones[-1:])
    yield raw("Squeeze", x, squeeze_dims=[draw.int(-x.ndim - 1, x.ndim)])
    x = tensor()
    yield raw("ExpandDims", x, ints(draw.int(-x.ndim - 1, x.ndim)))
    yield raw("ExpandDims", x, ints(draw.one([0], [[-1]], [0, 1], x.ndim + 1, -x.ndim - 2)))

    for op in ("Transpose", "ConjugateTranspose"):
        x = draw.array(draw.shape(), draw.one("complex64", draw.one(*ANY)))
        yield raw(op, x, ints(draw.rng.permutation(x.ndim)))
        yield raw(op, tensor(2, 2), ints([draw.int(-3, 2) for _ in range(draw.one(2, 2, 3))]))

    target = draw.shape()
    source = [draw.one(dim, 1) for dim in target[draw.int(0, len(target)) :]]
    yield raw("BroadcastTo", draw.array(source, draw.one(*ANY)), ints(target))
    yield raw("BroadcastTo", tensor(0, 2, most=2), ints([draw.int(-1, 2), 2]))
    for op in ("BroadcastArgs", "BroadcastGradientArgs"):
        for pair in ((source, target), (draw.shape(most=2), draw.shape(most=3)), (source, source)):
            yield raw(op, *[np.array(dims, "int64") for dims in pair])

    letters = draw.one("NHWC", "NDHWC")
    formats = {
        name: "".join(draw.rng.permutation(list(letters))) for name in ("src_format", "dst_format")
    }
    rank = len(letters)
    yield raw("DataFormatDimMap", draw.array(draw.shape(), "int32", -rank, rank - 1), **formats)
    yield raw("DataFormatDimMap", 1, src_format="NHWC", dst_format=draw.one("NHW", "NHWW", "ABCD"))
    for length in (rank, rank - 2, draw.int(1, 6)):
        shape = draw.one([length], [length, 2])
        yield raw("DataFormatVecPermute", draw.array(shape, draw.one(*INDICES), 0, 99), **formats)

    def flatten(x):
        batch, *rest = tf.unstack(tf.shape(x), 3)
        return tf.reshape(x, [batch, rest[0] * rest[1]]), tf.zeros(tf.shape(x)[::-1])

    yield built("computed_shape", flatten, draw.array(draw.shape(3, 3)))
