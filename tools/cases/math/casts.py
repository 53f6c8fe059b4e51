import numpy as np
from cases._operands import broadcastable, edges
from oracle import COMPLEX, FLOATS, INTS, NUMBERS, raw


def cases(draw):
    for _ in range(12):
        source, target = draw.one(*NUMBERS, "bool"), draw.one(*NUMBERS, "bool")
        # C leaves a negative float undefined as an unsigned integer.
        x = draw.array(draw.shape(0, 2), source, 0 if target[0] == "u" else -100, 100)
        yield raw("Cast", x, DstT=target)
    for _ in range(4):
        # Between real and complex types, TensorFlow's Truncate clears the wrong bits.
        kind = draw.one(FLOATS, FLOATS, COMPLEX)
        x = draw.array([6], draw.one(*kind[:2]))
        yield raw("Cast", x, DstT=draw.one(*kind), Truncate=draw.bool()).within(0)
        yield raw("Cast", edges(draw.one(*INTS)), DstT=draw.one(*NUMBERS, "bool")).within(0)
    yield raw("Cast", edges(draw.one(*FLOATS)), DstT=draw.one(*FLOATS, "bool"), Truncate=True)
    x, target = draw.array([6], draw.one(*FLOATS)), draw.one("float8_e5m2", "float8_e4m3fn")
    yield raw("Cast", x, DstT=target, Truncate=draw.bool())
    yield raw("Cast", np.array([0, 1j, 1], draw.one(*COMPLEX)), DstT="bool")
    yield raw("Cast", draw.array([2], "string"), DstT="string")

    for _ in range(4):
        x = draw.array([*draw.shape(0, 2), draw.one(1, 2, 4, 8)], draw.dtype("Bitcast"))
        yield raw("Bitcast", x, type=draw.one(*INTS))
    yield raw("Bitcast", 1.5, type=draw.one("uint8", "int32", "int64"))

    real, complex_type = draw.one(("float32", "complex64"), ("float64", "complex128"))
    z = draw.array(draw.shape(0, 3), complex_type)
    for op in ("Real", "Imag", "Angle", "ComplexAbs"):
        yield raw(op, z, Tout=real)
    yield raw("Conj", z)
    yield raw("Complex", *[draw.array(s, real) for s in broadcastable(draw)], Tout=complex_type)

    # TensorFlow saturates in its vectorized loop, so the length is a multiple of any vector's.
    for target in ("uint8", "int8", "uint16", "int16"):
        x = draw.array([64], draw.one("float32", "bfloat16"), -1, 1) * draw.one(400, 90_000)
        x[draw.int(0, 63)] = np.nan
        yield raw("Cast", x.astype("float32"), DstT=target)
