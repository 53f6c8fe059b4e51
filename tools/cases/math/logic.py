from cases._operands import broadcastable, edges
from oracle import ANY, FLOATS, INTS, raw


def cases(draw):
    for op in ("IsNan", "IsInf", "IsFinite", "Invert", "PopulationCount"):
        yield raw(op, edges(draw.dtype(op)))
        yield raw(op, draw.array(draw.shape(0, 2), draw.dtype(op)))
    for op in (
        *("Less", "LessEqual", "Greater", "GreaterEqual", "Equal", "NotEqual"),
        *("BitwiseAnd", "BitwiseOr", "BitwiseXor", "LeftShift", "RightShift"),
    ):
        dtype = draw.dtype(op)
        yield raw(op, *[draw.array(shape, dtype) for shape in broadcastable(draw)])
        x = edges(draw.dtype(op, among=FLOATS + INTS))
        yield raw(op, x[:, None], x)
    for op in ("Equal", "NotEqual"):
        x, y = (draw.array(draw.shape(0, 2, most=3), "int32") for _ in range(2))
        yield raw(op, x, y, incompatible_shape_error=False).data_dependent()
        yield raw(op, [1, 2], [1, 2, 3], incompatible_shape_error=draw.bool()).data_dependent()
        yield raw(op, *[draw.array(shape, "string") for shape in broadcastable(draw)])
    yield raw("LogicalNot", draw.array(draw.shape(), "bool"))
    for op in ("LogicalAnd", "LogicalOr"):
        yield raw(op, *[draw.array(shape, "bool") for shape in broadcastable(draw)])
    shape, dtype = draw.shape(0, 3), draw.one("float32", "float64")
    yield raw("ApproximateEqual", draw.array(shape, dtype), draw.array(shape, dtype), tolerance=2)
    yield raw("ApproximateEqual", [1.0, 2.0], [1.0])

    dtype = draw.one(*ANY)
    choices = draw.array(shape, dtype), draw.array(shape, dtype)
    for condition in ([], shape[:1], shape, draw.shape(1, 2, empty=0)):
        yield raw("Select", draw.array(condition, "bool"), *choices)
    yield raw("Select", True, [1, 2], [1])
    condition, *rest = broadcastable(draw, 3)
    yield raw("SelectV2", draw.array(condition, "bool"), *[draw.array(s, dtype) for s in rest])
    yield raw("SelectV2", [True, False], [1, 2, 3], 0)
