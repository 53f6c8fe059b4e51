import numpy as np
from oracle import ANY, INDICES, raw

ALIGNMENTS = ("LEFT_RIGHT", "RIGHT_LEFT", "LEFT_LEFT", "RIGHT_RIGHT")


def cases(draw):
    shape = draw.shape(0, 2, most=3)
    yield raw("Diag", draw.array(shape, draw.dtype("Diag")))
    yield raw("DiagPart", draw.array(shape * 2, draw.dtype("DiagPart")))
    yield raw("DiagPart", draw.array(draw.shape(1, 3, most=2)))

    dtype = draw.one(*ANY)
    x = draw.array(draw.shape(2), dtype)
    yield raw("MatrixDiag", draw.array(draw.shape(0, 3), dtype))
    yield raw("MatrixDiagPart", x)
    yield raw("MatrixSetDiag", x, draw.array([*x.shape[:-2], min(x.shape[-2:])], dtype))
    yield raw("MatrixSetDiag", x, draw.array(draw.shape(0, 2), dtype))
    for _ in range(2):
        limits = draw.array([2], draw.one(*INDICES), -1, 2)
        yield raw("MatrixBandPart", draw.array(draw.shape(1), dtype), *limits)

    for version in ("V2", "V3", "V3"):
        attrs = {"align": draw.one(*ALIGNMENTS)} if version == "V3" else {}
        batch, rows, columns = draw.shape(0, 2, most=2), draw.int(1, 5), draw.int(1, 5)
        low, high = sorted(draw.int(1 - rows, columns - 1) for _ in range(2))
        k = [low, high] if low < high else draw.one(low, [low], [low, low])
        longest = min(rows + min(high, 0), columns - max(low, 0))
        dtype = draw.one("float32", "int32", draw.one(*ANY))
        x, padding = draw.array([*batch, rows, columns], dtype), draw.array([], dtype)
        band = draw.array([*batch, *[high - low + 1] * (low < high), longest], dtype)
        yield raw(f"MatrixDiagPart{version}", x, k, padding, **attrs)
        yield raw(f"MatrixSetDiag{version}", x, band, k, **attrs)
        size = draw.one(rows, -1), draw.one(columns, -1)
        yield raw(f"MatrixDiag{version}", band, k, *size, padding, **attrs)

    x, k = draw.array(draw.shape(2, 2, empty=0.2)), np.sort(draw.array([2], "int32", -3, 3))
    yield raw("MatrixDiagPartV3", x, k[:: draw.one(1, -1)], 0.0)
    yield raw("MatrixSetDiagV3", x, draw.array(draw.shape(1, 2, most=2)), k)
    yield raw("MatrixDiagV3", x[0] if len(x) else x, k[0], draw.int(-1, 5), draw.int(-1, 5), 0.0)
    yield raw("MatrixDiagV3", x, k, -1, -1, draw.one(0.0, [0.0]))
