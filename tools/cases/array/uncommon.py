"""Uses of common ops that only some decompositions take."""

from oracle import raw


def cases(draw):
    flags = [draw.array(shape, "bool") for shape in ((2, 1), (2, 3), (3,))]
    yield raw("SelectV2", *flags)
    yield raw("BatchMatMulV2", draw.array((2, 1, 3, 4)), draw.array((3, 4, 2)))
    yield raw("BatchMatMulV2", draw.array((2, 3, 0)), draw.array((0, 2)))
    row = draw.int(-3, 2)
    bounds = [row, 1], [row + 1, 3], [1, 1]
    yield raw("StridedSlice", draw.array((3, 4, 2)), *bounds, shrink_axis_mask=1)
    yield raw("FakeParam", dtype="float32", shape=(0,))
