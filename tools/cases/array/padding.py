import numpy as np
from oracle import ANY, INDICES, built, raw, tf


def cases(draw):
    shape, dtype = draw.shape(0, 4, most=3), draw.one(*ANY)
    x, paddings = draw.array(shape, dtype), draw.array([len(shape), 2], draw.one(*INDICES), 0, 2)
    yield raw("Pad", x, paddings)
    yield raw("PadV2", x, paddings, draw.array([], dtype))
    yield raw("Pad", draw.array([2]), draw.one([[1, -1]], [1, 1], [[1, 1], [1, 1]], [[1, 1, 1]]))
    yield raw("PadV2", [1], [[1, 1]], [1])
    for mode in ("REFLECT", "SYMMETRIC"):
        x = draw.array(draw.shape(0, 3), draw.one(*ANY))
        pairs = [draw.int(0, max(dim - (mode == "REFLECT"), 0)) for dim in np.repeat(x.shape, 2)]
        paddings = np.array(pairs, draw.one(*INDICES)).reshape(-1, 2)
        yield raw("MirrorPad", x, paddings, mode=mode)
        if x.size:
            yield raw("MirrorPadGrad", draw.array(paddings.sum(1) + x.shape), paddings, mode=mode)
        for op in ("MirrorPad", "MirrorPadGrad"):
            yield raw(op, draw.array([draw.int(1, 3)]), [[draw.int(-1, 3), 0]], mode=mode)
    yield from depth_cases(draw)
    yield from batch_cases(draw)


def depth_cases(draw):
    size, (n, h, w, c) = draw.int(2, 3), draw.shape(4, 4, most=2)
    for op, shape in (
        ("SpaceToDepth", [n, h * size, w * size, c]),
        ("DepthToSpace", [n, h, w, c * size * size]),
    ):
        x = draw.array(shape, draw.one(*ANY))
        yield raw(op, x, block_size=size)
        yield raw(op, draw.array(draw.shape(3, 4)), block_size=2)

        def channels_first(x, op=op):
            moved = getattr(tf.raw_ops, op)(input=x.transpose(0, 2, 3, 1), block_size=size)
            return tf.transpose(moved, [0, 3, 1, 2])

        x = draw.array(shape).transpose(0, 3, 1, 2)
        yield raw(op, x, block_size=size, data_format="NCHW").computed_by(channels_first)


def by_blocks(op, x, block, margins):
    """TensorFlow imports these ops only if it knows the length of the block shape."""
    kernel = tf.space_to_batch_nd if op == "SpaceToBatchND" else tf.batch_to_space

    def build(x, sizes, margins):
        return kernel(x, tf.ensure_shape(sizes, [len(block)]), margins)

    return built(op, build, x, block, margins)


def batch_cases(draw):
    def layout(block, rest):
        """A tensor in space, one in the batch, and the margins between them."""
        counts, batch = [draw.int(1, 3) for _ in block], draw.int(1, 2)
        margins = [[draw.int(0, size - 1), draw.int(0, 1)] for size in block]
        space = [count * size - sum(pair) for count, size, pair in zip(counts, block, margins)]
        dtype = draw.one("float32", "float16", "int32", "uint8")
        return (
            draw.array([batch, *space, *rest], dtype),
            draw.array([batch * int(np.prod(block)), *counts, *rest], dtype),
            np.array(margins, draw.one(*INDICES)).reshape(-1, 2),
        )

    for _ in range(2):
        block = draw.array([draw.int(1, 3)], draw.one(*INDICES), 1, 3)
        spread, batched, margins = layout(block, draw.shape(0, 2, most=2))
        yield by_blocks("SpaceToBatchND", spread, block, margins)
        yield by_blocks("BatchToSpaceND", batched, block, margins)
    size = draw.int(2, 3)
    spread, batched, margins = layout([size, size], [2])
    yield raw("SpaceToBatch", spread, margins, block_size=size)
    yield raw("BatchToSpace", batched, margins, block_size=size)
    for op in ("SpaceToBatchND", "BatchToSpaceND"):
        yield by_blocks(op, draw.array(draw.shape(1, 3)), [draw.int(0, 2)], [[draw.int(-1, 3), 1]])
