"""Encoding PNG and JPEG files, with the choices that libpng and libjpeg make for TensorFlow."""

from __future__ import annotations

import io
import math
import struct
import zlib

import numpy as np

from pbconv.base import extras, shapes
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError
from pbconv.base.shapes import Ranked, Shape
from pbconv.kernel.registry import op

_PNG_COLOR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}
_PNG_CHUNK_BYTES = 8192
_ZLIB_LOOKAHEAD = 262
_JFIF_DENSITY = slice(13, 18)
_JFIF_END = 20
_XMP_NAMESPACE = b"http://ns.adobe.com/xap/1.0/\0"
_LARGEST_JPEG_SIDE = 65500


def _check_image(dims: Ranked, channels: tuple[int, ...]) -> None:
    if 0 in dims or dims[-1] not in (None, *channels):
        raise PbconvError(
            f"an image needs pixels and one of {list(channels)} channels, "
            f"but has shape {shapes.show(dims)}"
        )


def _filtered(rows: Array, step: int) -> bytes:
    """Each row under the PNG filter that leaves the least sum of magnitudes, after its number."""
    framed = np.pad(rows.astype(np.int16), [(1, 0), (step, 0)])
    left, above, corner = framed[1:, :-step], framed[:-1, step:], framed[:-1, :-step]
    to_left, to_above = np.abs(above - corner), np.abs(left - corner)
    to_corner = np.abs(left + above - 2 * corner)
    nearest = np.where(to_above <= to_corner, above, corner)
    nearest = np.where(to_left <= np.minimum(to_above, to_corner), left, nearest)
    guesses: dict[int, Array | int] = {0: 0, 1: left, 2: above, 3: (left + above) >> 1, 4: nearest}
    is_narrow, is_flat = rows.shape[1] == step, len(rows) == 1
    idle = {1: is_narrow, 2: is_flat, 3: is_narrow or is_flat, 4: is_narrow or is_flat}
    best = np.zeros((len(rows), 1 + rows.shape[1]), np.uint8)
    least = np.full(len(rows), np.inf)
    for number, guess in guesses.items():
        if not idle.get(number):
            rest = (framed[1:, step:] - guess).astype(np.int8)
            cost = np.abs(rest, dtype=np.int16).sum(1)
            wins = cost < least
            best[wins, 0], best[wins, 1:], least[wins] = number, rest[wins], cost[wins]
    return best.tobytes()


def _deflated(data: bytes, level: int, is_filtered: bool) -> bytes:
    """With the smallest window that holds the data."""
    bits = min((len(data) + _ZLIB_LOOKAHEAD - 1).bit_length(), 15)
    strategy = zlib.Z_FILTERED if is_filtered else zlib.Z_DEFAULT_STRATEGY
    deflater = zlib.compressobj(level, zlib.DEFLATED, bits, 9, strategy)
    stream = deflater.compress(data) + deflater.flush()
    declared = min(max((len(data) - 1).bit_length(), 8), 15)
    header = (declared - 8) << 12 | zlib.DEFLATED << 8 | stream[1] & 0xE0
    return struct.pack(">H", header + 31 - header % 31) + stream[2:]


def _png(image: Array, level: int) -> bytes:
    height, width, channels = image.shape
    rows = image.astype(image.dtype.newbyteorder(">"), "C").view(np.uint8).reshape(height, -1)
    data = _deflated(_filtered(rows, channels * image.itemsize), level, height * width > 1)
    header = struct.pack(">IIBB3x", width, height, 8 * image.itemsize, _PNG_COLOR_TYPES[channels])
    starts = range(0, len(data), _PNG_CHUNK_BYTES)
    chunks = [b"IHDR" + header, *(b"IDAT" + data[at : at + _PNG_CHUNK_BYTES] for at in starts)]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in (*chunks, b"IEND")
    )


def _one_for_each_image(images: Ranked, *, compression: int) -> Shape:
    if not -1 <= compression <= 9:
        raise PbconvError(f"attr compression must be in [-1, 9], but is {compression}")
    shapes.min_rank(images, 3, "image")
    _check_image(images, tuple(_PNG_COLOR_TYPES))
    return images[:-3]


@op("EncodePng", shape=_one_for_each_image)
def encode_png(images: Array, *, compression: int) -> Array:
    batch = images.shape[:-3]
    listed = images.reshape(math.prod(batch), *images.shape[-3:])
    return np.array([_png(image, compression) for image in listed], object).reshape(batch)


def _one_jpeg(image: Shape, *, format: str = "") -> Shape:
    channels = {"": (1, 3), "grayscale": (1,), "rgb": (3,)}[format]
    _check_image(shapes.with_rank(image, 3, "image"), channels)
    return ()


@op("EncodeJpeg", shape=_one_jpeg)
def encode_jpeg(
    image: Array,
    *,
    quality: int,
    progressive: bool = False,
    optimize_size: bool = False,
    chroma_downsampling: bool = True,
    density_unit: str = "in",
    x_density: int = 300,
    y_density: int = 300,
    xmp_metadata: bytes = b"",
) -> Array:
    if not 0 <= quality <= 100:
        raise PbconvError(f"quality must be in [0, 100], but is {quality}")
    if max(image.shape) > _LARGEST_JPEG_SIDE or len(xmp_metadata) > _LARGEST_JPEG_SIDE:
        raise PbconvError(f"a JPEG file's sides and metadata are at most {_LARGEST_JPEG_SIDE:,}")
    pillow = extras.require("PIL.Image", package="pillow", extra="image")
    is_gray, file = image.shape[2] == 1, io.BytesIO()
    pillow.fromarray(image[..., 0] if is_gray else image).save(
        file,
        "JPEG",
        quality=quality,
        progressive=progressive,
        optimize=optimize_size,
        subsampling="4:2:0" if chroma_downsampling and not is_gray else "4:4:4",
    )
    contents = bytearray(file.getvalue())
    unit = 1 if density_unit == "in" else 2
    contents[_JFIF_DENSITY] = struct.pack(">BHH", unit, x_density % 2**16, y_density % 2**16)
    if xmp_metadata:
        body = _XMP_NAMESPACE + xmp_metadata
        contents[_JFIF_END:_JFIF_END] = b"\xff\xe1" + struct.pack(">H", len(body) + 2) + body
    return np.array(bytes(contents), object)


@op("EncodeJpegVariableQuality", shape=_one_jpeg)
def encode_jpeg_at_quality(image: Array, quality: int) -> Array:
    return encode_jpeg(image, quality=quality)
