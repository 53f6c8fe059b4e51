import numpy as np
from oracle import raw

ROUNDS = 2


def _images(draw, op, least_rank, low=0):
    """On the coarse grid there are grays, and ties between channels."""
    images = draw.array([*draw.shape(least_rank - 1, 3, 3), 3], draw.dtype(op), low, 1)
    return (np.round(images * 2) / 2).astype(images.dtype) if draw.bool(0.4) else images


def cases(draw):
    for low in (0, 0, 0, -0.5):
        for op in ("RGBToHSV", "HSVToRGB"):
            yield raw(op, _images(draw, op, 1, low))
        amount = draw.array([], low=-1, high=1)
        yield raw("AdjustHue", _images(draw, "AdjustHue", 3, low), amount)
        yield raw("AdjustSaturation", _images(draw, "AdjustSaturation", 3, low), amount + 0.8)
        yield raw("AdjustContrastv2", draw.array(draw.shape(3, 5, 3)), amount * 3)
        images = draw.array(draw.shape(3, 4, 3), draw.dtype("AdjustContrast"))
        yield raw("AdjustContrast", images, amount * 3, -2.0, 3.0)
    yield raw(draw.one("RGBToHSV", "HSVToRGB"), draw.array(draw.one([], [2, 4])))
    for op in ("AdjustHue", "AdjustSaturation", "AdjustContrastv2"):
        yield raw(op, draw.array([2, 3]), 0.5)
        yield raw(op, draw.array([1, 2, 3]), [0.5])
    yield raw("AdjustHue", draw.array([1, 2, 4]), 0.5)
