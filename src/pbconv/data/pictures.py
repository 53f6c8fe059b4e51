"""An output as a PNG file."""

from __future__ import annotations

from typing import IO

import numpy as np

from pbconv.base import shapes
from pbconv.base.dtypes import Array, in_numpy_type
from pbconv.base.errors import PbconvError, printable
from pbconv.base.listening import note
from pbconv.data.images import Pixels, pillow_module, swapped_red_and_blue
from pbconv.formats.files import PathLike, atomic_write

Range = tuple[float, float]

_CHANNELS = (1, 3, 4)
_USUAL_RANGES = ((0.0, 1.0), (-1.0, 1.0), (0.0, 255.0))
_SMALLEST_SIDE = 8
# Networks overshoot: a value is in a range if it misses it by less than this share of its width.
_MARGIN = 0.25
_SHARE_INSIDE = 0.95


def looks_like_an_image(array: Array) -> bool:
    """Of one item's output."""
    if array.ndim != 3 or array.dtype.kind in "Oc":
        return False
    *sides, channels = _channels_last(array).shape
    return channels in _CHANNELS and min(sides) >= _SMALLEST_SIDE


def _channels_last(array: Array) -> Array:
    if array.ndim == 2:
        return array[..., None]
    if array.ndim == 3 and array.shape[-1] not in _CHANNELS:
        return array.transpose(1, 2, 0)
    return array


class Painter:
    """Turns one output's values into pixels, the same way for every image."""

    def __init__(self, name: str, pixels: Pixels | None, values: Range | None = None) -> None:
        """`pixels` is how the input was made, and `values` are those of black and of white."""
        self._name = name
        self._pixels = pixels or Pixels()
        self._ends = None if values is None else np.array(values).reshape(2, 1)
        self._is_guessed = values is None

    def write(self, array: Array, stream: IO[bytes], comment: str = "") -> None:
        values = _channels_last(in_numpy_type(array))
        is_image = values.ndim == 3 and values.shape[-1] in _CHANNELS and min(values.shape[:2]) > 1
        if not is_image or values.dtype.kind not in "biuf":
            raise PbconvError(
                f"output {printable(self._name)} is {array.dtype}{shapes.show(array.shape)}, "
                "not one image with 1, 3 or 4 channels; save it as .npy, or choose another with -o"
            )
        if self._ends is None:
            self._ends = self._guess(values)
        elif self._is_guessed and not _holds(self._ends, values):
            raise self._out_of_range(values, "the range of the first image")
        black, white = self._ends
        levels = np.nan_to_num((values - black) * (255 / (white - black)))
        levels = levels.clip(0, 255).round().astype(np.uint8)
        if levels.shape[-1] == 1:
            levels = levels[..., 0]
        elif self._pixels.bgr:
            levels = swapped_red_and_blue(levels)
        texts = pillow_module("PngImagePlugin").PngInfo()
        if comment:
            texts.add_text("Comment", comment)
        pillow_module("Image").fromarray(levels).save(stream, "PNG", pnginfo=texts)

    def _guess(self, values: Array) -> Array:
        """Black and white: of the input if they fit, else of the narrowest usual range."""
        if values.dtype.kind != "f":
            ranges = [np.array([[0.0], [1.0 if values.dtype == bool else 255.0]])]
        else:
            ranges = [np.array(ends).reshape(2, 1) for ends in _USUAL_RANGES]
            like_input = (np.array([[0.0], [255.0]]) - self._pixels.mean) * self._pixels.scale
            is_scaled = any(self._pixels.mean) or set(self._pixels.scale) != {1}
            has_channels = like_input.shape[1] in (1, values.shape[-1])
            if is_scaled and has_channels and all(self._pixels.scale):
                ranges.insert(0, like_input)
        for ends in ranges:
            if _holds(ends, values):
                black, white = (",".join(f"{x:.4g}" for x in end) for end in ends)
                note(f"{self._name}: {black} is black and {white} is white (see --range)")
                return ends
        raise self._out_of_range(values, "any usual range of pixels")

    def _out_of_range(self, values: Array, expected: str) -> PbconvError:
        return PbconvError(
            f"output {printable(self._name)} has values from {values.min():.4g} to "
            f"{values.max():.4g}, which do not fit {expected}; "
            "give those of black and white with --range LOW,HIGH"
        )


def write_png(path: PathLike, array: Array, painter: Painter) -> None:
    """Of one image, which may be a batch of one."""
    is_batch = array.shape[:1] == (1,) and (array.ndim == 4 or array.shape[-1] not in _CHANNELS)
    with atomic_write(path) as stream:
        painter.write(array[0] if is_batch and array.ndim > 2 else array, stream)


def _holds(ends: Array, values: Array) -> bool:
    shares = (values - ends[0]) / (ends[1] - ends[0])
    if values.dtype.kind != "f":
        return bool(((shares >= 0) & (shares <= 1)).all())
    return bool((abs(shares - 0.5) <= 0.5 + _MARGIN).mean() >= _SHARE_INSIDE)
