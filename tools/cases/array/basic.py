import numpy as np
from oracle import FLOATS, built, raw, tf


def cases(draw):
    for op in ("Identity", "Snapshot", "StopGradient", "PreventGradient", "DeepCopy"):
        yield raw(op, draw.array(draw.shape(), draw.dtype(op)))
    for op in ("DebugGradientIdentity", "GuaranteeConst"):
        yield raw(op, draw.array(draw.shape()))
    x = draw.array(draw.shape(1, empty=0), draw.dtype("Const", "dtype"))
    yield raw("Const", value=x, dtype="string" if x.dtype == object else x.dtype.name)
    yield raw("IdentityN", [x, draw.array([2], "int64")])
    yield raw("PlaceholderWithDefault", x, shape=[None] * x.ndim).data_dependent()
    yield raw("EnsureShape", x, shape=[None, *x.shape[1:]])
    yield raw("EnsureShape", x, shape=[*x.shape, 2])
    yield raw("NoOp")
    yield raw("Print", x, [1.5], first_n=0)
    yield raw("PrintV2", "", end="")
    yield raw("Assert", True, [x])
    yield raw("Assert", False, ["too large:", x], summarize=draw.int(1, 5))
    for op in ("CheckNumerics", "CheckNumericsV2"):
        values = draw.array([3], draw.one(*FLOATS))
        yield raw(op, values, message="m")
        values = values.copy()
        values[1] = draw.one(np.nan, np.inf, -np.inf)
        yield raw(op, values, message="m")
    yield raw("PlaceholderV2", dtype="float32", shape=[2])
    yield built("unfed", lambda: tf.compat.v1.placeholder(tf.float32))
