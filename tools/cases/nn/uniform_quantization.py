from oracle import raw, typed

from pbconv.proto.xla_pb2 import QuantizedConvolutionDimensionNumbers

RANGES = {"qint8": (-128, 127), "quint8": (0, 255), "qint32": (-(2**31), 2**31 - 1)}
CHANNELS_LAST = QuantizedConvolutionDimensionNumbers(
    input_feature_dimension=3,
    input_spatial_dimensions=[1, 2],
    kernel_input_feature_dimension=2,
    kernel_output_feature_dimension=3,
    kernel_spatial_dimensions=[0, 1],
    output_feature_dimension=3,
    output_spatial_dimensions=[1, 2],
).SerializeToString()


def _levels(draw, shape, dtype):
    return typed(draw.array(shape, "int32", max(RANGES[dtype][0], -100), 100), dtype)


def _grid(draw, prefix, dtype, axis=-1, count=0):
    """The scales and zero points, and the attrs."""
    shape = [] if axis == -1 else [count]
    values = dict(zip(("axis", "min_val", "max_val"), (axis, *RANGES[dtype])))
    attrs = {f"{prefix}quantization_{name}": value for name, value in values.items()}
    return [draw.array(shape, low=0.02, high=0.9), draw.array(shape, "int32", -9, 9)], attrs


def _joined(op, operands, *grids, **attrs):
    for _, more in grids:
        attrs |= more
    return raw(op, *operands, *[part for parts, _ in grids for part in parts], **attrs)


def _elementwise(draw):
    dtype, shape, axis = draw.one(*RANGES), [2, 3, 2], draw.one(-1, 1)

    def grid(prefix, dtype):
        return _grid(draw, prefix, dtype, axis, 3)

    yield _joined("UniformQuantize", [draw.array(shape) * 9], grid("", dtype), Tout=dtype)
    yield _joined(
        "UniformDequantize", [_levels(draw, shape, dtype)], grid("", dtype), Tout="float32"
    )
    grids = grid("input_", "qint32"), grid("output_", "qint8")
    yield _joined("UniformRequantize", [_levels(draw, shape, "qint32")], *grids, Tout="qint8")
    x, y = _levels(draw, shape, "qint32"), _levels(draw, draw.one(shape, [1, 3, 1]), "qint32")
    grids = [grid(prefix, "qint32") for prefix in ("lhs_", "rhs_", "output_")]
    yield _joined("UniformQuantizedAdd", [x, y], *grids)
    own = grid("", "qint32")
    bounds = [typed(own[0][1] + shift, "qint32") for shift in (-30, 30)]
    yield _joined("UniformQuantizedClipByValue", [x, *bounds], own)


def _products(draw, name, lhs, rhs, rhs_axis, out_axis, **attrs):
    rhs_axis, out_axis = draw.one((-1, -1), (rhs_axis, -1), (rhs_axis, out_axis))
    weights, right = _levels(draw, rhs, "qint8"), _grid(draw, "rhs_", "qint8", rhs_axis, 4)
    grids = _grid(draw, "lhs_", "qint8"), right, _grid(draw, "output_", "qint32", out_axis, 4)
    yield _joined(name, [_levels(draw, lhs, "qint8"), weights], *grids, Tout="qint32", **attrs)
    yield _joined(f"{name}Hybrid", [draw.array(lhs), weights], right, Tout="float32", **attrs)


def cases(draw):
    for _ in range(2):
        yield from _elementwise(draw)
        yield from _products(draw, "UniformQuantizedDot", [2, 3], [3, 4], 1, 1)
        attrs = {"padding": draw.one("SAME", "VALID", "EXPLICIT")}
        if attrs["padding"] == "EXPLICIT":
            attrs["explicit_padding"] = draw.array([4], "int32", 0, 2).tolist()
        for name in ("window_strides", "lhs_dilation", "rhs_dilation"):
            attrs[name] = draw.one([], [draw.int(1, 2), draw.int(1, 2)])
        groups = attrs["feature_group_count"] = draw.int(1, 2)
        layout = [2, 2 * groups, 5, 4], [4, 2, 2, 2], 0, 1
        if draw.bool():
            attrs["dimension_numbers"] = CHANNELS_LAST
            layout = [2, 5, 4, 2 * groups], [2, 2, 2, 4], 3, 3
        yield from _products(draw, "UniformQuantizedConvolution", *layout, **attrs)
