import numpy as np
from oracle import raw

PIECES = [b"a", b"\t", "é".encode(), "€".encode(), "𝄞".encode(), "\ufffd".encode()]
MALFORMED = [b"\xff", b"\xe2\x82", b"\xed\xa0\x80", b"\xc0\xaf", b"\xf0\x9d"]


def cases(draw):
    for errors in ("replace", "ignore", "strict"):
        attrs = {"errors": errors, "replacement_char": draw.one(0xFFFD, 63)}
        pieces = PIECES + MALFORMED * draw.bool()
        texts = [b"".join(draw.one(*pieces) for _ in range(draw.int(0, 6))) for _ in range(4)]
        x = np.array(texts, object).reshape(draw.one([4], [2, 2]))
        width = draw.one("int32", "int64")
        options = {"replace_control_characters": draw.bool(), "Tsplits": width}
        # TensorFlow crashes on offsets with int32 splits.
        for op in ("UnicodeDecode", "UnicodeDecodeWithOffsets")[: 1 + (width == "int64")]:
            yield raw(op, x, input_encoding="UTF-8", **attrs, **options).data_dependent()
        odd = [-1, 0xD800, 0x110000, 0xFFFE, 0xFDD0] * draw.bool()
        points = [draw.one(0, 97, 233, 0x20AC, 0x1D11E, *odd) for _ in range(6)]
        splits = np.array([0, draw.int(0, 6), draw.one(6, 6, 6, 7)], width)
        encoding = draw.one("UTF-8", "UTF-16-BE", "UTF-32-BE")
        yield raw("UnicodeEncode", points, splits, output_encoding=encoding, **attrs)
