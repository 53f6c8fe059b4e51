import numpy as np
from cases._operands import broadcastable, edges
from oracle import FLOATS, INTS, NUMBERS, raw

UNARY = """Neg Abs Square Sqrt Rsqrt Floor Ceil Rint Round Sign Exp Expm1 Log Log1p Sin Cos Tan Asin
    Acos Atan Sinh Cosh Tanh Asinh Acosh Atanh Sigmoid Reciprocal Inv Erf Erfc"""
BINARY = """Add AddV2 Sub Mul Maximum Minimum Atan2 NextAfter SquaredDifference Pow DivNoNan
    MulNoNan Xdivy Xlogy Xlog1py"""
DIVISIONS = "RealDiv Div TruncateDiv FloorDiv FloorMod Mod TruncateMod"
REALS = FLOATS + INTS
# TensorFlow rounds every integer to zero, and its float64 Erf of an infinity is NaN.
SOUND = {"Round": FLOATS}
SOUND_AT_EDGES = {"Round": FLOATS, "Erf": ("float32", "float16", "bfloat16")}


def cases(draw):
    for op in UNARY.split():
        yield raw(op, draw.array(draw.shape(0, 2), draw.dtype(op, among=SOUND.get(op, NUMBERS))))
        yield raw(op, edges(draw.dtype(op, among=SOUND_AT_EDGES.get(op, REALS))))
    for op in BINARY.split() + DIVISIONS.split():
        dtype = draw.dtype(op, among=NUMBERS)
        yield raw(op, *[draw.array(shape, dtype) for shape in broadcastable(draw)])
        x = edges(draw.dtype(op, among=REALS))
        y = x[x > 0] if x.dtype.kind in "iu" and op == "Pow" else x
        yield raw(op, x[:, None], y[y != 0] if x.dtype.kind in "iu" else y)
    for op in ("Div", "TruncateDiv", "FloorDiv", "FloorMod", "Mod", "TruncateMod"):
        yield raw(op, draw.array([draw.int(0, 2), 2], "int32"), [1, 0])
    yield raw("FloorDiv", [1.0, 6.0], [0.1, 0.2])
    yield raw("Pow", [2, 1], [1, -1])
    yield raw("Pow", draw.array([5]), float(draw.int(2, 3)))
    yield raw("Add", draw.array([2, 1], "string"), draw.array(draw.one([], [3]), "string"))
    yield raw("Mul", draw.array([2, 3]), draw.array([2]))
    for op in ("DivNoNan", "MulNoNan", "Xdivy", "Xlogy", "Sign"):
        z = np.array([0, 1j, 2 - 1j], draw.one("complex64", "complex128"))
        yield raw(op, z) if op == "Sign" else raw(op, z[:, None], z[1:] if op[0] == "X" else z)

    shape, dtype = draw.shape(0, 3), draw.dtype("AddN")
    terms = [draw.array(shape, dtype) for _ in range(draw.int(1, 4))]
    yield raw("AddN", terms)
    yield raw("AddN", [draw.array([2]), draw.array([1])])
    yield raw("AccumulateNV2", [draw.array([2]), draw.array([2])], shape=[2])
    dtype = draw.dtype("ClipByValue")
    bounds = [draw.array(draw.one([], shape), dtype) for _ in range(2)]
    yield raw("ClipByValue", draw.array(shape, dtype), *bounds)
    yield raw("ClipByValue", edges("float32"), draw.one(-1.0, -np.inf), draw.one(1.0, np.inf))
    yield raw("ClipByValue", draw.array([2, 3]), draw.array([3]), 1.0)
