import numpy as np
from cases._eager import eager
from oracle import raw, typed

from pbconv.base import dtypes

ROUNDS = 2
QUANTIZED = ("quint8", "qint8", "quint16", "qint16", "qint32")


def levels(draw, shape, dtype="quint8"):
    bounds = np.iinfo(dtypes.BY_NAME[dtype].numpy)
    return typed(draw.rng.integers(bounds.min, bounds.max + 1, shape), dtype)


def bounds(draw, shape=(), dtype="float32"):
    """Mostly around zero. Round numbers make ties."""
    low, width = draw.array(shape, low=-4, high=0.5), draw.array(shape, low=1, high=8)
    if draw.bool(0.4):
        low, width = np.round(low), np.round(width)
    return np.asarray(low).astype(dtype), np.asarray(low + width).astype(dtype)


def _values(draw, shape, dtype="float32"):
    x = draw.array(shape, low=-5, high=5)
    return np.asarray(np.round(x * 4) / 4 if draw.bool() else x).astype(dtype)


def _channels(draw, per_channel=0.4):
    """A shape, an axis, and the shape of a range's ends."""
    shape = draw.shape(0, 3, empty=0.03)
    if not shape or 0 in shape or not draw.bool(per_channel):
        return shape, -1, []
    axis = draw.int(0, len(shape) - 1)
    return shape, axis, [shape[axis]]


def cases(draw):
    for mode in ("MIN_COMBINED", "MIN_FIRST", "SCALED"):
        for dtype in QUANTIZED:
            shape, axis, ends = _channels(draw, 0 if mode == "MIN_FIRST" else 0.4)
            attrs = {"mode": mode, "axis": axis, "narrow_range": draw.bool()}
            yield eager("Dequantize", levels(draw, shape, dtype), *bounds(draw, ends), **attrs)
            attrs["round_mode"] = "HALF_AWAY_FROM_ZERO"
            if mode == "SCALED" and draw.bool():
                attrs["round_mode"] = "HALF_TO_EVEN"
            attrs["ensure_minimum_range"] = draw.one(0.01, 0, 3)
            x, (low, high) = _values(draw, shape), bounds(draw, ends)
            if dtype == "qint32" and mode != "MIN_FIRST":  # TensorFlow overflows at the very top.
                high = high + np.float32(10)
            yield raw("QuantizeV2", x, low, high, T=dtype, **attrs)
        yield raw("Dequantize", levels(draw, [3]), 1.5, 1.5, mode=mode)
        yield raw("QuantizeV2", _values(draw, [5]), 0.0, 0.0, T="quint8", mode=mode)
    yield raw("Dequantize", levels(draw, [4]), *bounds(draw), dtype="bfloat16")
    for _ in range(4):
        wide, ends = levels(draw, draw.shape(1, 2, 6, 0), "qint32"), bounds(draw)
        yield raw("RequantizationRange", wide, *ends)
        yield raw("QuantizeDownAndShrinkRange", wide, *ends, out_type="quint8")
        yield raw("Requantize", wide, *ends, *bounds(draw), out_type="quint8")
    yield raw("Requantize", wide, *ends, 0.0, 0.0, out_type="quint8")
    yield raw("RequantizationRange", levels(draw, [0], "qint32"), *ends)
    yield from _fake(draw)
    yield from _refused(draw)


def _fake(draw):
    for _ in range(4):
        attrs = {"num_bits": draw.one(8, 8, draw.int(2, 16)), "narrow_range": draw.bool()}
        x, (low, high) = _values(draw, draw.shape(0, 2, 8)), bounds(draw)
        yield raw("FakeQuantWithMinMaxArgs", x, min=low, max=high, **attrs)
        yield raw("FakeQuantWithMinMaxVars", x, low, high, **attrs)
        x = _values(draw, draw.shape(1, 4, 3, 0))
        low, high = bounds(draw, x.shape[-1:])
        if draw.bool():
            low[0] = high[0] = 0
        yield raw("FakeQuantWithMinMaxVarsPerChannel", x, low, high, **attrs)
    yield raw("FakeQuantWithMinMaxVars", x, *draw.one((0.0, 0.0), (1.0, 1.0), (2.0, -1.0)))
    for version in ("", "V2", "V3", "V4") * 3:
        op = f"QuantizeAndDequantize{version}"
        shape, axis, ends = _channels(draw, 0.4 if version else 0)
        dtype = dtypes.BY_NAME[draw.dtype(op)].numpy
        x, (low, high), bits = (
            _values(draw, shape, dtype),
            bounds(draw, ends, dtype),
            draw.int(2, 8),
        )
        attrs = {"signed_input": draw.bool(0.7), "range_given": draw.bool()}
        if not version:
            yield raw(op, x, num_bits=bits, input_min=low, input_max=high, **attrs)
            continue
        attrs |= {"narrow_range": draw.bool(), "axis": axis}
        if version == "V3":
            x = x.reshape(shape or [1])  # TensorFlow takes no scalar here.
            yield eager(op, x, low, high, bits, **attrs)
        else:
            attrs["range_given"] &= axis == -1  # TensorFlow's kernel insists on scalars.
            mode = draw.one("HALF_TO_EVEN", "HALF_UP")
            yield eager(op, x, low, high, num_bits=bits, round_mode=mode, **attrs)
    yield raw("QuantizeAndDequantizeV2", np.zeros(3, np.float32), 0.0, 0.0)


def _refused(draw):
    x, pair = _values(draw, [2, 3]), ([-1.0, -1.0], [1.0, 1.0])
    yield raw("QuantizeV2", x, 1.0, -1.0, T="quint8")
    yield raw("QuantizeV2", x, -1.0, 1.0, T="qint8", round_mode="HALF_TO_EVEN")
    yield raw("QuantizeV2", x, *pair, T="qint8", axis=draw.one(-2, -1, 1, 2))
    yield raw("Dequantize", levels(draw, [2, 3]), *pair, axis=draw.one(-1, 1, 2))
    yield raw("Requantize", levels(draw, [2], "qint32"), -1.0, 1.0, 0.5, 1.0, out_type="quint8")
    yield raw("FakeQuantWithMinMaxArgs", x, min=1, max=1)
    yield raw("FakeQuantWithMinMaxArgs", x, num_bits=draw.one(1, 17))
    yield raw("FakeQuantWithMinMaxVars", x, *pair)
    yield raw("FakeQuantWithMinMaxVarsPerChannel", x, *pair)
    yield raw("QuantizeAndDequantizeV2", x, 1.0, -1.0, range_given=True)
    yield raw("QuantizeAndDequantizeV2", x, *pair, range_given=True, axis=draw.one(-1, 2))
    yield raw("QuantizeAndDequantizeV3", x, -1.0, 1.0, draw.one(0, 62))
