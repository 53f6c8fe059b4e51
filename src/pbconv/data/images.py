"""An image file, fitted to a graph's input."""

from __future__ import annotations

import io
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pbconv.base import extras, limits, shapes
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError, printable
from pbconv.base.shapes import Shape
from pbconv.formats.files import read_bytes
from pbconv.kernel.facts import Fact

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jfif", ".jpe", ".png", ".bmp", ".gif"),
    *(".webp", ".tif", ".tiff", ".pgm", ".ppm"),
)
_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
_MODE_NAMES = {"L": "grey"}
# Some of Pillow's other readers start programs.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "WEBP", "TIFF", "PPM")
_EXIF_ORIENTATION = 0x0112


@dataclass(frozen=True)
class Pixels:
    """An image's values become (pixel - mean) * scale. Each has one number, or one a channel."""

    mean: tuple[float, ...] = (0.0,)
    scale: tuple[float, ...] = (1.0,)
    bgr: bool = False
    """The channels are swapped first, so `mean` and `scale` are in that order too."""
    crop: bool = False

    @classmethod
    def of(cls, mean: Any, scale: Any, bgr: bool, crop: bool) -> Pixels | None:
        """From a caller's arguments. None if they ask for nothing."""
        if mean is None and scale is None and not (bgr or crop):
            return None
        return cls(_floats("mean", mean, 0.0), _floats("scale", scale, 1.0), bgr, crop)


def _floats(name: str, given: Any, default: float) -> tuple[float, ...]:
    try:
        return tuple(map(float, np.ravel(default if given is None else given)))
    except (TypeError, ValueError):
        raise PbconvError(f"{name} must be a number, or one for each channel") from None


def read_image(path: str, name: str, fact: Fact, pixels: Pixels) -> tuple[Array, list[str]]:
    """The input's value, and what was done to make it."""
    layout = layout_of(fact.shape, name)
    sizes = dict(zip(layout, fact.shape or ()))
    channels = channel_count(fact.shape, name, pixels)
    image, steps = _decode(path, _MODES[channels])

    size = (sizes.get("W") or image.width, sizes.get("H") or image.height)
    limits.check_tensor((sizes.get("N") or 1, *size, channels), 8)
    bilinear = pillow_module("Image").Resampling.BILINEAR
    if size != image.size and pixels.crop:
        image = pillow_module("ImageOps").fit(image, size, bilinear)
        steps.append(f"cropped at the centre and resized to {size[0]}x{size[1]}")
    elif size != image.size:
        image = image.resize(size, bilinear)
        steps.append(f"resized to {size[0]}x{size[1]}")

    values = np.asarray(image).reshape(1, size[1], size[0], channels)
    if pixels.bgr:
        values = swapped_red_and_blue(values)
        steps.append("in BGR order")
    if any(pixels.mean) or set(pixels.scale) != {1}:
        with np.errstate(over="ignore"):
            values = (values - np.array(pixels.mean)) * np.array(pixels.scale)
        steps.append(f"values {formula(pixels)}")
    elif fact.dtype and fact.dtype.kind == "float":
        steps.append("values 0 to 255 (see --mean and --scale)")
    else:
        steps.append("values 0 to 255")
    if (copies := sizes.get("N") or 1) > 1:
        values = values.repeat(copies, 0)
        steps.append(f"repeated {copies} times")
    if layout.endswith("CHW"):
        values = values.transpose(0, 3, 1, 2)
    values = values if "N" in layout else values[0]
    values = values if "C" in layout else values[..., 0]
    return np.ascontiguousarray(values), [*steps, f"as {layout} {shapes.show(values.shape)}"]


def channel_count(shape: Shape, name: str, pixels: Pixels) -> int:
    """Of an input, which `pixels` must suit."""
    layout = layout_of(shape, name)
    channels = (dict(zip(layout, shape or ())).get("C") or 3) if "C" in layout else 1
    for flag, numbers in (("--mean", pixels.mean), ("--scale", pixels.scale)):
        if len(numbers) not in (1, channels):
            message = f"{flag} has {len(numbers)} numbers, but input {name} has {channels} channels"
            raise PbconvError(printable(message))
    if pixels.bgr and channels == 1:
        raise PbconvError(printable(f"--bgr needs colours, but input {name} has 1 channel"))
    return channels


def swapped_red_and_blue(values: Array) -> Array:
    return values[..., [2, 1, 0, 3][: values.shape[-1]]]


def formula(pixels: Pixels) -> str:
    centred = f"(pixel - {_numbers(pixels.mean)})" if any(pixels.mean) else "pixel"
    return centred if set(pixels.scale) == {1} else f"{centred} * {_numbers(pixels.scale)}"


def layout_of(shape: Shape, name: str) -> str:
    """The meaning of each dimension. Channels come last unless only the other way fits."""
    if shape is None:
        return "NHWC"
    if len(shape) in (3, 4) and 0 not in shape:
        batch = "N" if len(shape) == 4 else ""
        if shape[-1] in _MODES:
            return batch + "HWC"
        if len(shape) == 3 and shape[0] in (1, None) and shape[-1]:
            return "NHW"
        if shape[-3] in _MODES:
            return batch + "CHW"
        if shape[-1] is None:
            return batch + "HWC"
    raise PbconvError(
        f"input {printable(name)} has shape {shapes.show(shape)}, which is not that of an image "
        "with 1, 3 or 4 channels; prepare the array yourself and give it as a .npy file"
    )


def _decode(path: str, mode: str) -> tuple[Any, list[str]]:
    pillow, operations = pillow_module("Image"), pillow_module("ImageOps")
    data = read_bytes(path)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # About damaged EXIF data and large images.
            image = pillow.open(io.BytesIO(data), formats=_FORMATS)
            limits.check_tensor(image.size, 4)
            steps = [f"{image.width}x{image.height} {_MODE_NAMES.get(image.mode, image.mode)}"]
            # Older Pillow calls a PNG's 16 bits "I".
            is_wide = image.mode.startswith("I;16") or (image.mode, image.format) == ("I", "PNG")
            if image.getexif().get(_EXIF_ORIENTATION, 1) in range(2, 9):
                image = operations.exif_transpose(image)
                steps.append("turned upright")
            if is_wide:  # Pillow would clip these.
                image = pillow.fromarray((np.asarray(image) >> 8).astype(np.uint8))
                steps.append("cut to 8 bits")
            elif image.mode in ("I", "F"):
                raise ValueError("its pixels have no fixed range; give them as a .npy file")
            if image.mode != mode:
                steps.append(f"converted to {_MODE_NAMES.get(mode, mode)}")
            return image.convert(mode), steps
    except PbconvError:
        raise
    except pillow.UnidentifiedImageError:
        raise PbconvError(printable(f"{path} is not an image ({', '.join(_FORMATS)})")) from None
    except Exception as error:  # Each of Pillow's decoders has its own.
        raise PbconvError(printable(f"cannot read the image {path}: {error}")) from None


def pillow_module(module: str) -> Any:
    return extras.require(f"PIL.{module}", package="pillow", extra="image")


def _numbers(numbers: Sequence[float]) -> str:
    return ",".join(f"{number:g}" for number in numbers)
