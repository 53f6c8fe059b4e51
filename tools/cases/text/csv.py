import numpy as np
from oracle import raw

FIELDS = {
    "int32": ("1", "-20", " 3 ", '"4"', "", "NA"),
    "int64": ("9000000000", "+7", ""),
    "float32": ("1.5", "-2e3", "inf", " .5", "", "NA"),
    "float64": ("0.1", '"1e300"', ""),
    "string": ("a", " b ", '"c,;d"', '"e""f"', '""', "", "NA", "é", '"g\nh"'),
}
BAD = ("x", 'a"b', '"a', '"a"b', "a\nb", "\n", "1.5", ",", '"', "\r1")


def cases(draw):
    for _ in range(14):
        types = [draw.one(*FIELDS) for _ in range(draw.int(1, 4))]
        delimiter, shape = draw.one(",", ",", ";"), draw.shape(0, 2, 2)
        lines = [
            delimiter.join(draw.one(*BAD if draw.bool(0.04) else FIELDS[dtype]) for dtype in types)
            for _ in range(int(np.prod(shape)))
        ]
        records = np.array([line.encode() for line in lines], object).reshape(shape)
        chosen = [index for index in range(len(types)) if draw.bool()] if draw.bool() else []
        defaults = [
            draw.array(draw.one([], [1], [1], [1], [0]), types[index])
            for index in chosen or range(len(types))
        ]
        attrs = {"field_delim": delimiter, "use_quote_delim": draw.bool(0.9), "select_cols": chosen}
        yield raw("DecodeCSV", records, defaults, na_value=draw.one("NA", "NA", ""), **attrs)
    yield raw("DecodeCSV", "1", [[1, 2]])
    yield raw("DecodeCSV", "1,2", [1, 1], **draw.one({"select_cols": [1, 0]}, {"field_delim": ""}))
