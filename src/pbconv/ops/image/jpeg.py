"""Getting TensorFlow's pixels from a JPEG image that Pillow has opened.

Both use libjpeg-turbo. Pillow offers the exact DCT with smooth upsampling of the color planes, or
the fast DCT with blocky upsampling. TensorFlow's default is the fast DCT with smooth upsampling,
which differs from both by several levels, so the last two steps are done here.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError, UnsupportedError

_BLOCK = 8


def read_jpeg(
    image: Any, channels: int, ratio: int, smooth: bool, fast: bool, columns: range | None = None
) -> Array:
    """Where only some `columns` are wanted, libjpeg smooths as if the image ended near them."""
    if channels not in (0, 1, 3):
        raise PbconvError(f"a JPEG image gives 1 or 3 channels, but channels is {channels}")
    factors = _upsampling_factors(image, _BLOCK // ratio)
    is_subsampled = any(pair != (1, 1) for pair in factors)
    is_ycc = image.mode == "RGB" and not _stores_rgb(image)
    smooth = smooth and ratio < _BLOCK
    by_hand = is_subsampled and smooth and fast and not (is_ycc and channels == 1)
    if (by_hand and not is_ycc) or (is_subsampled and not (smooth or fast) and ratio < _BLOCK):
        raise UnsupportedError(
            "Pillow cannot upsample this JPEG image as the attrs ask; "
            "set dct_method to INTEGER_ACCURATE and fancy_upscaling to true"
        )
    if image.mode == "CMYK" and channels == 1:
        raise PbconvError("a CMYK image cannot be decoded to 1 channel")
    color_mode = "YCbCr" if by_hand else image.mode
    image.draft("L" if channels == 1 else color_mode, (image.width / ratio, image.height / ratio))
    image.decoderconfig = (ratio, int(fast))
    pixels = np.atleast_3d(np.asarray(image))
    if by_hand:
        columns = columns or range(pixels.shape[1])
        unit = max(across for _, across, _, _ in image.layer) * _BLOCK // ratio
        seen = slice(columns.start - columns.start % unit, columns.stop)
        planes = np.moveaxis(pixels.astype(np.int32), 2, 0)
        for plane, pair in zip(planes, factors):
            _smooth(plane, pair, seen)
        return _to_rgb(*planes)
    if image.mode == "CMYK":
        # Pillow always assumes Adobe's inverted inks.
        light = (255 - pixels if "adobe" in image.info else pixels).astype(np.uint16)
        return np.asarray(light[..., :3] * light[..., 3:] // 255, np.uint8)
    return pixels.repeat(3, 2) if channels > pixels.shape[2] else pixels


def _stores_rgb(image: Any) -> bool:
    if "jfif" in image.info:
        return False
    if "adobe_transform" in image.info:
        return not image.info["adobe_transform"]
    return bytes(plane[0] for plane in image.layer) == b"RGB"


def _upsampling_factors(image: Any, block: int) -> list[tuple[int, int]]:
    """How far each plane is stretched, down and across, once its blocks are decoded."""
    rates = [(down, across) for _, across, down, _ in image.layer]
    most_down, most_across = map(max, zip(*rates))
    factors = []
    for rate in rates:
        down, across, size = most_down // rate[0], most_across // rate[1], block
        # In a reduced image, libjpeg decodes larger blocks rather than stretch small ones.
        while size < _BLOCK and down % 2 == across % 2 == 0:
            down, across, size = down // 2, across // 2, size * 2
        factors.append((down, across))
    return factors


def _doubled(plane: Array, biases: tuple[int, int] = (0, 0)) -> Array:
    """Twice the rows, each three parts the nearest row and one part the next nearest."""
    framed = np.concatenate([plane[:1], plane, plane[-1:]])
    pairs = [3 * plane + framed[:-2] + biases[0], 3 * plane + framed[2:] + biases[1]]
    return np.stack(pairs, 1).reshape(-1, plane.shape[1])


def _smooth(plane: Array, factors: tuple[int, int], columns: slice) -> None:
    """Change those columns of a blocky plane in place."""
    part = plane[:, columns]
    samples = part[:: factors[0], :: factors[1]]
    is_wide = plane.shape[1] > 4 and samples.shape[1] > 1
    if factors == (2, 1):
        smoothed = _doubled(samples, (1, 2)) >> 2
    elif factors == (1, 2) and is_wide:
        smoothed = _doubled(samples.T, (1, 2)).T >> 2
    elif factors == (2, 2) and is_wide:
        smoothed = _doubled(_doubled(samples).T, (8, 7)).T >> 4
    else:
        return
    part[:] = smoothed[: len(part), : part.shape[1]]


def _to_rgb(luma: Array, blue: Array, red: Array) -> Array:
    """JFIF's formula, in 16-bit fixed point."""
    blue, red = blue - 128, red - 128
    offsets = 91881 * red, -22554 * blue - 46802 * red, 116130 * blue
    planes = [(luma + ((offset + 32768) >> 16)).clip(0, 255).astype(np.uint8) for offset in offsets]
    return np.stack(planes, 2)
