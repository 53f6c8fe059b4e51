import numpy as np
from cases._operands import edges, with_edges
from oracle import FLOATS, INDICES, INTS, raw


def some_axes(draw, rank):
    chosen = draw.rng.permutation(rank)[: draw.int(0, rank)]
    axes = np.array([axis - rank * draw.bool() for axis in chosen], draw.one(*INDICES))
    return axes[0] if len(axes) == 1 and draw.bool() else axes


def cases(draw):
    for op in ("Sum", "Prod", "Max", "Min", "Mean", "EuclideanNorm", "All", "Any"):
        for _ in range(3):
            dtype = "bool" if op in ("All", "Any") else draw.dtype(op)
            x = draw.array(draw.shape(0, 3, most=3, empty=0.1), dtype, -2, 2)
            x = with_edges(draw, x) if draw.bool(0.3) else x
            yield raw(op, x, some_axes(draw, x.ndim), keep_dims=draw.bool())
        yield raw(op, x, draw.one([x.ndim], [-x.ndim - 1], [0, 0]))
    yield raw("Mean", edges(draw.one(*INTS[2:7]))[1:], 0)
    yield raw("Mean", [[-7, 2], [7, -2]], 1)
    yield raw("L2Loss", draw.array(draw.shape(0, 2), draw.dtype("L2Loss")))

    for op in ("ArgMax", "ArgMin"):
        for _ in range(2):
            x = draw.array(draw.shape(1, 4, empty=0.1), draw.dtype(op))
            axis = np.array(draw.int(-x.ndim, x.ndim - 1), draw.one(*INDICES))
            yield raw(op, x, axis, output_type=draw.one(*INDICES))
        x = draw.array([3, 5], draw.one(*FLOATS))
        x[draw.int(0, 2), draw.int(0, 4)] = np.nan
        yield raw(op, x, draw.int(0, 1))
        yield raw(op, x, draw.one(2, -3))
        yield raw(op, 1.0, 0)

    yield raw("Cumsum", draw.array([40], draw.one("float16", "bfloat16")), 0).within(0)
    for op in ("Cumsum", "Cumprod", "CumulativeLogsumexp"):
        for _ in range(3):
            x = draw.array(draw.shape(1, 3), draw.dtype(op), -2, 2)
            axis = np.array(draw.int(-x.ndim, x.ndim - 1), draw.one(*INDICES))
            yield raw(op, x, axis, exclusive=draw.bool(), reverse=draw.bool())
        yield raw(op, x, draw.one(x.ndim, [0]))
        yield raw(op, [[-np.inf, -np.inf, 1, 0], [0, 100, np.inf, 2]], 1)
