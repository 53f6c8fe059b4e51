"""Decoding JPEG, PNG, GIF, BMP and WebP. No other of Pillow's parsers ever sees a model's bytes."""

from __future__ import annotations

import io
import struct
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from pbconv.base import extras, limits, shapes
from pbconv.base.dtypes import FLOAT32, UINT8, Array, DType
from pbconv.base.errors import PbconvError, UnsupportedError
from pbconv.base.shapes import Shape
from pbconv.graph import Node
from pbconv.kernel.inputs import PartialInts, Vector
from pbconv.kernel.registry import op
from pbconv.ops.image.jpeg import read_jpeg
from pbconv.ops.image.resizing import height_and_width

_SIGNATURES = {"JPEG": b"\xff\xd8\xff", "PNG": b"\x89PNG\r\n\x1a\n", "GIF": b"GIF8", "BMP": b"BM"}
_BMP_HEADER = struct.Struct("<10xI4xii2xHI")
_BMP_PLAIN, _BMP_BIT_FIELDS = 0, 3
_PNG_DEPTH_OFFSET = 24
_PNG_USED_EXTRAS = (b"tRNS", b"gAMA", b"sRGB")
_PNG_CHANNELS = {0: 1, 2: 3, 3: 3, 4: 2, 6: 4}
_GRAY_WEIGHTS = np.array([9797, 19234, 3737], np.int32)  # Of red, green and blue, out of 2**15.


def _format_of(contents: bytes) -> str:
    for name, signature in _SIGNATURES.items():
        if contents.startswith(signature):
            return name
    if contents[:4] == b"RIFF" and contents[8:12] == b"WEBP":
        return "WEBP"
    raise PbconvError(
        f"contents must be a JPEG, PNG, GIF, BMP or WebP file, but starts {contents[:8]!r}"
    )


@contextmanager
def _opened(contents: bytes, kind: str) -> Iterator[Any]:
    """The image, with only its header read and its size checked."""
    pillow = extras.require("PIL.Image", package="pillow", extra="image")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            image = pillow.open(io.BytesIO(contents), formats=[kind])
        with image:
            limits.check_tensor((image.height, image.width, 4), 1)
            yield image
    except (PbconvError, MemoryError):
        raise
    except Exception as error:  # Pillow's parsers raise many types.
        cause = (
            "its header is invalid" if isinstance(error, pillow.UnidentifiedImageError) else error
        )
        raise PbconvError(f"the {kind} file cannot be decoded: {cause}") from None


def _read_jpeg(
    contents: bytes,
    channels: int,
    ratio: int,
    smooth: bool,
    recover: bool,
    dct_method: str,
    columns: range | None = None,
) -> Array:
    if recover and b"\xff\xd9" not in contents[contents.rfind(b"\xff\xda") :]:
        raise UnsupportedError("this JPEG file is truncated, and pbconv does not recover those")
    with _opened(contents, "JPEG") as image:
        return read_jpeg(image, channels, ratio, smooth, dct_method != "INTEGER_ACCURATE", columns)


def _to_gray(rgb: Array, gamma: float) -> Array:
    """As libpng does it: in linear light, if the file says how to get there."""
    if abs(gamma - 1) <= 0.05:
        return np.asarray(rgb @ _GRAY_WEIGHTS >> 15, np.uint8)
    levels = np.arange(256) / 255
    to_linear, from_linear = (np.floor(255 * levels**power + 0.5) for power in (1 / gamma, gamma))
    gray = from_linear[(to_linear.astype(np.int32)[rgb] @ _GRAY_WEIGHTS + 2**14) >> 15]
    return np.where(rgb.min(2) == rgb.max(2), rgb[..., 0], gray).astype(np.uint8)


def _without_metadata(png: bytes) -> bytes:
    """Drop the ancillary chunks that change no pixel, and damaged ones, as libpng does.

    Pillow would refuse the file for a wrong checksum in one, or for a long text.
    """
    start = len(_SIGNATURES["PNG"])
    kept = [png[:start]]
    while (end := start + 12 + int.from_bytes(png[start : start + 4], "big")) <= len(png):
        chunk, start = png[start:end], end
        name, checksum = chunk[4:8], int.from_bytes(chunk[-4:], "big")
        is_ancillary = name[:1].islower()
        if not is_ancillary or (name in _PNG_USED_EXTRAS and zlib.crc32(chunk[4:-4]) == checksum):
            kept.append(chunk)
    return b"".join([*kept, png[start:]])


def _read_png(contents: bytes, channels: int, dtype: DType) -> Array:
    contents = _without_metadata(contents)
    with _opened(contents, "PNG") as image:
        depth, color_type = contents[_PNG_DEPTH_OFFSET : _PNG_DEPTH_OFFSET + 2]
        stored, transparent = _PNG_CHANNELS[color_type], image.info.get("transparency")
        if not channels:
            channels = 4 if image.mode == "P" and transparent is not None else stored
        if depth == 16 and stored == 1:
            gray = np.asarray(image).astype(np.uint16)
            alpha = np.where(gray == transparent, 0, 65535).astype(np.uint16)
            pixels = np.dstack([gray, gray, gray, alpha])
        elif depth == 16 and (
            dtype is not UINT8 or channels < 3 <= stored or (channels == 4 and transparent)
        ):
            raise UnsupportedError("Pillow reads only 8 of the 16 bits of this PNG file's colors")
        else:
            if stored == 1 and depth in (2, 4) and transparent:
                image.info["transparency"] = transparent * 255 // (2**depth - 1)
            pixels = np.array(image.convert("RGBA"))
        if channels < 3 <= stored:
            gamma = 0.45455 if "srgb" in image.info else image.info.get("gamma") or 1
            pixels[..., 0] = _to_gray(pixels[..., :3], gamma)
        if depth < 8 and transparent is None:
            pixels[..., 3] = 2**depth - 1  # TensorFlow does not scale the alpha that it adds.
    pixels = pixels[..., [0, 3]] if channels == 2 else pixels[..., :channels]
    if dtype is UINT8:
        return (pixels >> 8).astype(np.uint8) if pixels.itemsize == 2 else pixels
    return pixels if pixels.itemsize == 2 else pixels.astype(np.uint16) * np.uint16(257)


def _read_gif(contents: bytes, channels: int, first_only: bool) -> Array:
    if channels not in (0, 3):
        raise PbconvError(f"a GIF image gives 3 channels, but channels is {channels}")
    with _opened(contents, "GIF") as image:
        shape = (1 if first_only else image.n_frames, image.height, image.width, 3)
        limits.check_tensor(shape, 1)
        frames = np.zeros(shape, np.uint8)
        for index, frame in enumerate(frames):
            image.seek(index)
            if image.size != shape[2:0:-1]:
                raise UnsupportedError("a frame of this GIF file reaches outside its canvas")
            left, top, right, bottom = image.dispose_extent
            drawn = np.s_[top:bottom, left:right]
            pixels = np.asarray(image.convert("RGBA"))[drawn]
            # TensorFlow draws each frame over the last, whatever the file says of disposing of it.
            image.dispose = None
            frame[:] = frames[max(index - 1, 0)]
            np.copyto(frame[drawn], pixels[..., :3], where=pixels[..., 3:] > 0)
    return frames


def _read_webp(contents: bytes, channels: int, dtype: DType, first_only: bool) -> Array:
    if dtype is not UINT8:
        raise PbconvError(f"a WebP image is decoded only to uint8, but dtype is {dtype}")
    with _opened(contents, "WEBP") as image:
        stored = len(image.getbands())
        if channels not in (0, stored):
            raise PbconvError(
                f"this WebP image gives {stored} channels, but channels is {channels}"
            )
        shape = (1 if first_only else image.n_frames, image.height, image.width, stored)
        limits.check_tensor(shape, 1)
        frames = np.empty(shape, np.uint8)
        for index in range(len(frames)):
            image.seek(index)
            frames[index] = np.asarray(image)
    return frames


def _read_bmp(contents: bytes, channels: int) -> Array:
    """The stored bytes, as TensorFlow gives them. Pillow would drop the fourth of each pixel."""
    if channels == 1:
        raise PbconvError("for a BMP file, channels must be 0, 3 or 4, but is 1")
    if len(contents) < _BMP_HEADER.size:
        raise PbconvError(f"the BMP file ends in its header, after {len(contents)} bytes")
    start, width, height, bits, compression = _BMP_HEADER.unpack_from(contents)
    if bits not in (8, 24, 32) or compression not in (_BMP_PLAIN, _BMP_BIT_FIELDS):
        raise PbconvError("a BMP file must be uncompressed, with 8, 24 or 32 bits a pixel")
    stored, row_bytes = bits // 8, (bits * width + 31) // 32 * 4
    if width <= 0 or not height or start + abs(height) * row_bytes > len(contents):
        raise PbconvError(f"the BMP file does not hold the {width} by {height} pixels it declares")
    rows = np.frombuffer(contents, np.uint8, abs(height) * row_bytes, start).reshape(-1, row_bytes)
    pixels = rows[:: -1 if height > 0 else 1, : width * stored].reshape(-1, width, stored)
    alpha = pixels[..., 3] if stored == 4 else np.full(pixels.shape[:2], 255, np.uint8)
    colors = pixels.repeat(3, 2) if stored == 1 else pixels[..., 2::-1]
    return np.dstack([colors, alpha])[..., : channels or stored]


def _converted(pixels: Array, dtype: DType) -> Array:
    if dtype is FLOAT32:
        return pixels.astype(np.float32) * np.float32(1 / np.iinfo(pixels.dtype).max)
    return pixels if pixels.dtype == dtype.numpy else pixels.astype(np.uint16) << 8


def _decoded(
    contents: Shape,
    *,
    node: Node,
    channels: int = 3,
    expand_animations: bool = False,
    ratio: int = 1,
    dct_method: str = "",
) -> Shape:
    shapes.with_rank(contents, 0, "contents")
    if channels not in (0, 1, 3, 4):
        raise PbconvError(f"channels must be 0, 1, 3 or 4, but is {channels}")
    if ratio not in (1, 2, 4, 8):
        raise PbconvError(f"ratio must be 1, 2, 4 or 8, but is {ratio}")
    if dct_method not in ("", "INTEGER_FAST", "INTEGER_ACCURATE"):
        raise PbconvError(
            f"dct_method must be INTEGER_FAST or INTEGER_ACCURATE, not {dct_method!r}"
        )
    if node.op in ("DecodeGif", "DecodeWebP"):
        return None, None, None, channels or None
    return None if expand_animations else (None, None, channels or None)


@op("DecodeImage", "DecodePng", "DecodeGif", "DecodeBmp", "DecodeWebP", shape=_decoded)
@op("DecodeJpeg", shape=_decoded, ignores=["acceptable_fraction"])
def decode_image(
    contents: bytes,
    *,
    node: Node,
    channels: int = 3,
    dtype: DType = UINT8,
    expand_animations: bool = True,
    ratio: int = 1,
    fancy_upscaling: bool = True,
    try_recover_truncated: bool = False,
    dct_method: str = "",
) -> Array:
    """The ops for JPEG, PNG, GIF and WebP each read all four, and differ in the result's rank."""
    kind = _format_of(contents)
    if node.op != "DecodeImage" and (kind == "BMP") != (node.op == "DecodeBmp"):
        raise PbconvError(f"this op does not read {kind} files; DecodeImage does")
    if kind == "JPEG":
        pixels = _read_jpeg(
            contents, channels, ratio, fancy_upscaling, try_recover_truncated, dct_method
        )
    elif kind == "PNG":
        pixels = _read_png(contents, channels, dtype)
    elif kind == "WEBP":
        pixels = _read_webp(contents, channels, dtype, not expand_animations)
    elif kind == "BMP":
        pixels = _read_bmp(contents, channels)
    else:
        pixels = _read_gif(contents, channels, not expand_animations)

    has_frames = kind in ("GIF", "WEBP")
    if node.op in ("DecodeGif", "DecodeWebP"):
        pixels = pixels if has_frames else pixels[None]
    elif has_frames and not (node.op == "DecodeImage" and expand_animations):
        if len(pixels) != 1:
            raise PbconvError(
                f"the {kind} file has {len(pixels)} frames; DecodeImage reads animations"
            )
        pixels = pixels[0]
    return _converted(pixels, dtype)


def _cropped(
    contents: Shape, window: PartialInts, *, node: Node, channels: int, ratio: int, dct_method: str
) -> Shape:
    _decoded(contents, node=node, channels=channels, ratio=ratio, dct_method=dct_method)
    top, left, *size = shapes.with_rank(window, 4, "with a top, left, height and width, a window")
    shapes.non_negative((top, left), "the window's corner")
    return *height_and_width(tuple(size), "the window's size"), channels or None


@op("DecodeAndCropJpeg", shape=_cropped, ignores=["acceptable_fraction"])
def decode_and_crop(
    contents: bytes,
    window: Vector,
    *,
    channels: int,
    ratio: int,
    fancy_upscaling: bool,
    try_recover_truncated: bool,
    dct_method: str,
) -> Array:
    _check_jpeg(contents)
    top, left, height, width = window
    options = ratio, fancy_upscaling, try_recover_truncated, dct_method
    pixels = _read_jpeg(contents, channels, *options, range(left, left + width))
    if top + height > pixels.shape[0] or left + width > pixels.shape[1]:
        size = shapes.show(pixels.shape[:2])
        raise PbconvError(f"the window {list(window)} reaches outside the image of size {size}")
    return pixels[top : top + height, left : left + width]


def _check_jpeg(contents: bytes) -> None:
    if (kind := _format_of(contents)) != "JPEG":
        raise PbconvError(f"contents must be a JPEG file, but is a {kind} file")


def _three_sizes(contents: Shape) -> Shape:
    shapes.with_rank(contents, 0, "contents")
    return (3,)


@op("ExtractJpegShape", shape=_three_sizes)
def jpeg_shape(contents: bytes) -> tuple[int, int, int]:
    _check_jpeg(contents)
    with _opened(contents, "JPEG") as image:
        return image.height, image.width, image.layers
