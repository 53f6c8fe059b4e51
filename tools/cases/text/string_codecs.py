import base64

import numpy as np
from oracle import ANY, FLOATS, raw

ROUNDS = 2
NUMERALS = (
    *("0", "-0", "7", " 12 ", "\t-5\n", "+3", "- 3", "010", "1 2", "", " ", "-", "x", "1_0", "3\0"),
    *("2147483647", "2147483648", "-2147483648", "-2147483649", "4294967296", "0" * 40 + "1"),
    *("9223372036854775808", "-9223372036854775808", "18446744073709551616", "1.5", ".5", "5."),
    *("1e3", "1E-50", "1e", "3.5e38", "1e999", "INF", "-inf", "infinity", "nan", "nan(1)", "1f"),
    *("0x1F", "-0xf", "0x1.8p1", "0x", "+-1", "1." + "3" * 40),
)
BASE64 = (
    "QQ",
    "QQ=",
    "QQ==",
    "QUI=",
    "QUI==",
    "Q",
    "Q===",
    "Q Q",
    "+/==",
    "=",
    "====",
    "QR",
    "-_-_",
)


def _printing(draw):
    for dtype in (*ANY, *FLOATS, "float32", "int32", "string", "bool"):
        x = draw.array([4], dtype, -120, 120)
        attrs = {"width": draw.one(-1, 0, 3, 14), "fill": draw.one("", "", " ", "0", "+", "-", "#")}
        if dtype in FLOATS:
            x = np.concatenate([x, np.array([0, 1e-5, 6e4, np.inf, -np.inf, np.nan], x.dtype)])
        if dtype in FLOATS or "complex" in dtype or draw.bool(0.1):
            attrs["precision"] = draw.one(-1, 0, 2, 10)
            attrs.update(scientific=draw.bool(0.3), shortest=draw.bool(0.3))
        yield raw("AsString", x, **attrs)
    yield raw("AsString", 1, width=3, fill=draw.one("ab", "x"))
    yield raw("AsString", np.array(-np.nan), width=6)


def cases(draw):
    yield from _printing(draw)
    for text in NUMERALS:
        for types in (("float32", "float64"), ("int32", "int64", "uint32", "uint64")):
            yield raw("StringToNumber", text, out_type=draw.one(*types))
    for _ in range(8):
        shape, size = draw.shape(0, 2, 3), draw.one(0, 3, 16, 16, 32)
        rows = [draw.array([size], "uint8", 0, 60).tobytes() for _ in range(int(np.prod(shape)))]
        x = np.array(rows, object).reshape(shape)
        attrs = {"little_endian": draw.bool()}
        out_type = draw.dtype("DecodeRaw", "out_type", [name for name in ANY if name != "bool"])
        yield raw("DecodeRaw", x, out_type=out_type, **attrs).data_dependent()
        out_type = draw.dtype("DecodePaddedRaw", "out_type")
        yield raw("DecodePaddedRaw", x, draw.one(8, 24, 3, 0), out_type=out_type, **attrs)
    yield raw("DecodeRaw", [b"\0\1"], out_type="bool").data_dependent()
    yield raw("DecodeRaw", ["ab", "abc"], out_type="uint8")
    blobs = [draw.rng.bytes(size) for size in range(6)]
    yield raw("EncodeBase64", np.array(blobs, object), pad=draw.bool())
    yield raw("DecodeBase64", [base64.urlsafe_b64encode(blob) for blob in blobs])
    for text in BASE64:
        yield raw("DecodeBase64", text)
