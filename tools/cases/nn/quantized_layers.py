from cases.nn.quantization import bounds, levels
from oracle import raw

ROUNDS = 2


def _ends(draw):
    return *bounds(draw), *bounds(draw)


def cases(draw):
    for _ in range(4):
        channels, stride = draw.int(1, 3), draw.int(1, 2)
        image = levels(draw, [draw.int(1, 2), draw.int(3, 6), draw.int(3, 6), channels])
        filters = levels(draw, [draw.int(1, 3), draw.int(1, 3), channels, draw.int(1, 3)])
        window = {"strides": [1, stride, stride, 1], "padding": draw.one("SAME", "VALID")}
        around_zero = draw.one(-1.0, 0.0, 0.5), draw.array([], low=1, high=4)
        yield raw("QuantizedConv2D", image, filters, *around_zero, *bounds(draw), **window)
        for op in ("QuantizedMaxPool", "QuantizedAvgPool"):
            ksize = [1, draw.int(1, 3), draw.int(1, 3), 1]
            yield raw(op, image, *bounds(draw), ksize=ksize, **window)

        rows, inner, columns = draw.shape(3, 3, 5, 0)
        flips = {"transpose_a": draw.bool(), "transpose_b": draw.bool()}
        a = levels(draw, [inner, rows] if flips["transpose_a"] else [rows, inner])
        b = levels(draw, [columns, inner] if flips["transpose_b"] else [inner, columns])
        yield raw("QuantizedMatMul", a, b, *_ends(draw), **flips)

        for op in ("QuantizedAdd", "QuantizedMul"):
            pair = [levels(draw, [rows, 3]), levels(draw, draw.one([], [3], [rows, 3]))]
            yield raw(op, *pair[:: draw.one(1, -1)], *_ends(draw))
        dtype = draw.one("quint8", "qint8")
        x, bias = levels(draw, [rows, inner], dtype), levels(draw, [inner], dtype)
        yield raw("QuantizedBiasAdd", x, bias, *_ends(draw), out_type="qint32")

        dtype = draw.one("quint8", "qint32")
        x = levels(draw, [rows, inner], dtype)
        yield raw("QuantizedRelu", x, *bounds(draw), out_type=dtype)
        yield raw("QuantizedRelu6", x, -3.0, draw.one(5.0, 12.0), out_type=dtype)
        yield raw("QuantizedReshape", x, [inner, -1], *bounds(draw))
        lows, highs = zip(bounds(draw), bounds(draw), (-4.0, 9.0) if draw.bool() else bounds(draw))
        parts = [levels(draw, [rows, draw.int(1, 3)], dtype) for _ in lows]
        yield raw("QuantizedConcat", 1, parts, lows, highs)

    yield raw("QuantizedConv2D", image, filters, [0.0, 0.0], 1.0, 0.0, 1.0, **window)
    yield raw("QuantizedMatMul", levels(draw, [2, 3]), levels(draw, [2, 3]), *_ends(draw))
    x, bias = levels(draw, [2, 3]), levels(draw, [2])
    yield raw("QuantizedBiasAdd", x, bias, *_ends(draw), out_type="qint32")
    yield raw("QuantizedAdd", x, bias, *_ends(draw))
    yield raw("QuantizedRelu", x, [0.0, 0.0], 1.0)
    yield raw("QuantizedReshape", x, [4], 0.0, 1.0)
