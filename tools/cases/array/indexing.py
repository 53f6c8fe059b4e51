import numpy as np
from oracle import ANY, INDICES, raw

COMBINING = ("Add", "Sub", "Min", "Max")


def cases(draw):
    yield from gather_cases(draw)
    yield from scatter_cases(draw)
    yield from partition_cases(draw)


def vectors(draw, outer, dims, slack=0):
    """Index vectors into `dims`, up to `slack` out of range."""
    high = np.maximum(np.array(dims, int), 1) + slack
    return draw.rng.integers(-slack, high, [*outer, len(dims)]).astype(draw.one(*INDICES))


def gather_cases(draw):
    for _ in range(4):
        x = draw.array(draw.shape(1), draw.one(*ANY))
        axis = draw.int(0, x.ndim - 1)
        batch = draw.int(0, axis)
        shape = [*x.shape[:batch], *draw.shape(0, 2)]
        indices = draw.array(shape, draw.one("int16", *INDICES), 0, max(x.shape[axis] - 1, 0))
        if batch < indices.ndim and draw.bool(0.3):
            batch -= indices.ndim
        yield raw("GatherV2", x, indices, axis - x.ndim * draw.bool(), batch_dims=batch)
    x = draw.array(draw.shape(1), draw.one(*ANY))
    yield raw("Gather", x, vectors(draw, draw.shape(0, 2), x.shape[:1])[..., 0])
    yield raw("Gather", x, draw.one(-1, len(x), [0, len(x)]), validate_indices=draw.bool())
    x = draw.array(draw.shape(0, 3, most=2))
    indices = np.zeros(draw.shape(0, 2, most=2), "int32")
    yield raw("GatherV2", x, indices, draw.int(-3, 2), batch_dims=draw.int(-2, 2))

    for slack, policy in ((0, ""), (0, "ERROR"), (1, draw.one("", "DEFAULT")), (1, "IGNORE")):
        x = draw.array(draw.shape(1), draw.one(*ANY))
        indices = vectors(draw, draw.shape(0, 2), x.shape[: draw.int(0, x.ndim)], slack)
        yield raw("GatherNd", x, indices, bad_indices_policy=policy)
    yield raw("GatherNd", [1.0], draw.one(0, [0, 0], [0]), bad_indices_policy=draw.one("", "NO"))


def scatter_cases(draw):
    def operands(dtype, slack=0):
        shape, outer = draw.shape(1, 3), draw.shape(1, 2)
        depth = draw.int(1, len(shape))
        indices = vectors(draw, outer, shape[:depth], slack)
        return draw.array(shape, dtype), indices, draw.array(outer + shape[depth:], dtype)

    ops = ["ScatterNdNonAliasingAdd", *(f"TensorScatter{name}" for name in COMBINING)]
    for op in ops:
        yield raw(op, *operands(draw.one("float32", "float64", "int32", "uint8")))
    yield raw("TensorScatterUpdate", *operands(draw.one(*ANY)))
    yield raw(draw.one(*ops), *operands("bool"))
    yield raw(draw.one(*ops), *operands("float32", 1), bad_indices_policy=draw.one("", "IGNORE"))
    for slack in (0, 0, 1):
        x, indices, updates = operands(draw.one("float32", "string", draw.one(*ANY)), slack)
        shape = np.array(x.shape, indices.dtype)
        yield raw("ScatterNd", indices, updates, shape, bad_indices_policy=draw.one("", "IGNORE"))
    for _ in range(3):
        x, updates = (draw.array(draw.shape(0, 2, most=2)) for _ in range(2))
        indices = np.zeros(draw.shape(0, 2, most=2), "int32")
        yield raw("TensorScatterUpdate", x, indices, updates)
        yield raw("ScatterNd", indices, updates, np.array(x.shape, "int32"))
    yield raw("TensorScatterAdd", [1, 2, 3], [2, 0], [5, 6])


def partition_cases(draw):
    count, outer, row = draw.int(1, 4), draw.shape(0, 2), draw.shape(0, 2)
    data = draw.array(outer + row, draw.one(*ANY))
    for partitions in (draw.array(outer, "int32", 0, count - 1), draw.array([2], "int32", -1, 2)):
        yield raw("DynamicPartition", data, partitions, num_partitions=count).data_dependent()

    for op in ("DynamicStitch", "ParallelDynamicStitch"):
        # Rows that no index names are undefined, so every row is named.
        outers, dtype = [draw.shape(0, 2, most=3) for _ in range(count)], draw.one(*ANY)
        sizes = [int(np.prod(outer)) for outer in outers]
        places = draw.rng.permutation(sum(sizes)).astype("int32")
        places //= draw.int(1, 2) if op == "DynamicStitch" else 1
        parts = np.split(places, np.cumsum(sizes))
        indices = [part.reshape(outer) for part, outer in zip(parts, outers)]
        yield raw(op, indices, [draw.array(outer + row, dtype) for outer in outers])
        yield raw(op, [[0], draw.one([-1], [1, 2], 1)], [[1.0], [2.0]])
