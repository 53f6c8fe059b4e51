import numpy as np
from oracle import raw


def cases(draw):
    for dtype in ("float32", "float64", "float16", "int32", "uint8", "bool", "string"):
        values = [
            draw.array(draw.shape(0, 3, 6, empty=0), dtype),
            np.float32(draw.one(0.1, 1e20, np.inf)),
        ]
        yield raw("StringFormat", values, template="a %s, %s.", summarize=draw.one(-1, 1, 2, 3))
    yield raw("StringFormat", [["'\"\\\n\1"]], template="{}", placeholder="{}")
    yield raw("StringFormat", [1, 2], template="%s")
    for count in (3, 2):
        shape = draw.shape(1, 3, empty=0)
        ids = draw.array(shape[: draw.int(1, 2)], "int32", 0, 2)
        yield raw("UnsortedSegmentJoin", draw.array(shape, "string"), ids, count, separator="|")
