"""Changing rows, and finding the best values along an axis."""

from cases._eager import eager
from oracle import raw, tf


def _in_xla(attrs):
    """The plain CPU kernel takes only the maxima of the last axis."""
    return tf.function(lambda x: tf.raw_ops.ApproxTopK(input=x, **attrs), jit_compile=True)


def cases(draw):
    for op in ("InplaceUpdate", "InplaceAdd", "InplaceSub"):
        dtype, inner = draw.one("float32", "int64"), draw.shape(0, 2)
        x, rows = draw.array([4, *inner], dtype), draw.array([3], "int32", -5, 5)
        yield eager(op, x, rows, draw.array([3, *inner], dtype))
    yield eager("InplaceAdd", x, rows, x)
    for _ in range(2):
        attrs = {"reduction_dimension": draw.int(-1, 1), "is_max_k": draw.bool()}
        attrs["k"] = draw.int(1, 4)
        yield raw("ApproxTopK", draw.array([4, 5]), **attrs).computed_by(_in_xla(attrs))
    attrs = {"aggregate_to_topk": False, "recall_target": draw.one(0.5, 0.95, 0.99)}
    yield eager("ApproxTopK", draw.array([1, 300]), k=draw.int(1, 9), **attrs)
