import numpy as np
from oracle import INDICES, raw, tf


def sorted_ids(draw, count):
    return np.sort(draw.array([count], draw.one(*INDICES), 0, 4))


def compiled(op):
    """Only XLA has kernels for these on a CPU."""

    def run(data, ids, count):
        def kernel():
            return getattr(tf.raw_ops, op)(data=data, segment_ids=ids, num_segments=count)

        return tf.function(kernel, jit_compile=True, autograph=False)()

    return run


def cases(draw):
    for name in ("Sum", "Mean", "Prod", "Max", "Min"):
        op = f"Segment{name}"
        for _ in range(2):
            data = draw.array(draw.shape(1, 3, most=5), draw.dtype(op), -2, 2)
            yield raw(op, data, sorted_ids(draw, len(data)))
        yield raw(op, draw.array([3, 2]), draw.one([0, 2, 1], [-1, 0, 0], [0, 1], [[0, 1, 2]]))
    for name in ("Sum", "Prod", "Max", "Min"):
        op = f"UnsortedSegment{name}"
        tolerance = 0 if name in ("Max", "Min") else None  # Empty segments hold huge values.
        for _ in range(2):
            data = draw.array(draw.shape(0, 3), draw.dtype(op), -2, 2)
            ids = draw.array(data.shape[: draw.int(0, data.ndim)], draw.one(*INDICES), -1, 3)
            case = raw(op, data, ids, np.array(draw.int(4, 5), draw.one(*INDICES)))
            yield case.within(tolerance)
        # TensorFlow's Max and Min forget a NaN that is not in the last row of its segment.
        data = [[-np.inf, np.inf, 1, np.inf], [-np.inf, np.inf, np.nan, 2]]
        yield raw(op, data, [1, 1], 2).within(tolerance)
        yield raw(op, draw.array([3, 2]), *draw.one(([0, 2, 1], 2), ([0, 1], 2), ([0, 0, 0], -1)))
        op, data = f"Segment{name}V2", draw.array([4, 2])
        yield raw(op, data, sorted_ids(draw, 4), 6).computed_by(compiled(op)).within(tolerance)
    for name in ("Sum", "Mean", "SqrtN"):
        op = f"SparseSegment{name}"
        data = draw.array([draw.int(1, 5), *draw.shape(0, 2, empty=0)], draw.dtype(op))
        indices = draw.array([draw.int(0, 6)], draw.one(*INDICES), 0, len(data) - 1)
        ids = sorted_ids(draw, len(indices))
        yield raw(op, data, indices, ids)
        yield raw(f"{op}WithNumSegments", data, indices, ids, draw.int(5, 6))
        yield raw(f"{op}WithNumSegments", data, [0, 0], [0, 2], draw.one(2, -1))
        yield raw(op, data, [0, draw.one(-1, len(data))], [0, 1])
        yield raw(op, data, [0, 0], draw.one([1, 0], [-1, 0], [0]))
