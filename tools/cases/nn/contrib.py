import numpy as np
from cases._older import older
from oracle import raw


def cases(draw):
    for prefix in ("", "Addons>"):
        shape = [draw.one(1, 4, 11), draw.int(1, 3), draw.int(1, 3)]
        ids, parents = draw.array(shape, "int32", 0, 9), draw.array(shape, "int32", 0, shape[2] - 1)
        lengths = draw.array(shape[1:2], "int32", 0, shape[0] + 2)
        yield older(raw(f"{prefix}GatherTree", ids, parents, lengths, 9))
        dtype = draw.one("float32", "float64")
        data = draw.array([2, draw.int(1, 4), draw.int(1, 4), draw.int(1, 2)], dtype)
        warp = draw.array([2, *draw.shape(0, 2, empty=0), 2], dtype, -1.5, 4)
        yield older(raw(f"{prefix}Resampler", data, np.round(warp) if draw.bool(0.3) else warp))
    yield older(raw("GatherTree", ids, parents, [1] * 4, 9))
    yield older(raw("GatherTree", np.int32([[[1]], [[2]]]), np.int32([[[0]], [[-1]]]), [2], 9))
    yield older(raw("Resampler", data, warp[..., :1]))
