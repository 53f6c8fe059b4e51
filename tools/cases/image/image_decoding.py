import io
import struct
import zlib

import numpy as np
from oracle import raw
from PIL import Image

ROUNDS = 2


def _picture(draw, mode, size=None, most=6):
    width, height = size or (draw.int(1, most), draw.int(1, most))
    pixels = draw.array([height, width, Image.getmodebands(mode)], "uint8", 0, 255)
    return Image.frombytes(mode, (width, height), pixels.tobytes())


def _saved(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def _jpeg(draw, mode="RGB"):
    options = {"quality": draw.int(30, 90), "progressive": draw.bool(0.2), "optimize": True}
    if mode == "RGB":
        options["subsampling"] = draw.int(0, 2)
    return _saved(_picture(draw, mode, most=20), "JPEG", **options)


def _png(draw, color_type=2, depth=8):
    """Written here, as Pillow does not write every depth."""
    width, height = draw.int(1, 5), draw.int(1, 4)
    samples = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}[color_type]
    rows = draw.array([height, 1 + (width * samples * depth + 7) // 8], "uint8", 0, 255)
    rows[:, 0] = 0
    chunks = {b"IHDR": struct.pack(">IIBBBBB", width, height, depth, color_type, 0, 0, 0)}
    if draw.bool(0.3):
        chunks |= draw.one({b"gAMA": struct.pack(">I", draw.one(45455, 70000))}, {b"sRGB": b"\0"})
    if color_type == 3:
        chunks[b"PLTE"] = draw.rng.bytes(3 * 2**depth)
    if color_type == 3 and draw.bool():
        chunks[b"tRNS"] = draw.rng.bytes(2)
    elif color_type < 3 and depth <= 8 and draw.bool():
        chunks[b"tRNS"] = (rows[0, 1 : 1 + samples] >> 8 - depth).astype(">u2").tobytes()
    chunks |= {b"IDAT": zlib.compress(rows.tobytes()), b"IEND": b""}
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))
        for name, body in chunks.items()
    )


def _gif(draw, count):
    frames, pixels = [], draw.array([4, 5], "uint8", 0, 7)
    palette = draw.rng.bytes(24)
    for _ in range(count):
        pixels = pixels.copy()
        pixels[draw.int(0, 3) :, draw.int(0, 4) :] = draw.int(0, 7)
        frames.append(Image.frombytes("P", (5, 4), pixels.tobytes()))
        frames[-1].putpalette(palette)
    options = {"disposal": draw.int(0, 3)} | ({"transparency": 1} if draw.bool() else {})
    return _saved(frames[0], "GIF", save_all=True, append_images=frames[1:], **options)


def cases(draw):
    for case in _cases(draw):
        yield case.data_dependent()


def _cases(draw):
    for mode in ("RGB",) * 6 + ("L", "CMYK"):
        attrs = draw.one({}, {}, {"dct_method": "INTEGER_ACCURATE"}, {"fancy_upscaling": False})
        attrs |= {"channels": draw.one(0, 1, 3, 3), "ratio": draw.one(1, 1, 1, 2, 4, 8)}
        yield raw("DecodeJpeg", _jpeg(draw, mode), **attrs)
    for color_type, depths in {0: (1, 2, 4, 8, 16), 2: (8,), 3: (2, 4), 4: (8,), 6: (8,)}.items():
        for depth in depths:
            attrs = {"channels": draw.one(0, 1, 3, 4), "dtype": draw.one("uint8", "uint16")}
            yield raw("DecodePng", _png(draw, color_type, depth), **attrs)
    yield raw("DecodePng", _png(draw, draw.one(2, 4, 6), 16), channels=draw.one(0, 3, 4))
    yield raw("DecodePng", _png(draw, draw.one(0, 2, 4, 6)), channels=2)
    for count in (1, 3, 4):
        yield raw("DecodeGif", _gif(draw, count))
    for mode in ("L", "RGB", "RGBA"):
        for op in ("DecodeBmp", "DecodeImage"):
            yield raw(op, _saved(_picture(draw, mode), "BMP"), channels=draw.one(0, 1, 3, 4))
    bmp = _saved(_picture(draw, "RGB"), "BMP")
    for contents in (_jpeg(draw), _png(draw), _gif(draw, draw.int(1, 2)), bmp):
        dtype = draw.one("uint8", "uint16", "float32")
        yield raw("DecodeImage", contents, dtype=dtype, expand_animations=draw.bool())
        yield raw(draw.one("DecodeJpeg", "DecodePng", "DecodeGif", "DecodeBmp"), contents)
        yield raw("DecodeImage", contents[: draw.int(0, len(contents) // 3)])
    yield raw("DecodeImage", _saved(_picture(draw, "RGB"), "TIFF"))
    yield raw("DecodeJpeg", _jpeg(draw), **draw.one({"channels": 4}, {"ratio": 3}))
    yield raw("DecodePng", np.array([_png(draw)], object))
    for name, body in ((b"tEXt", b"a\0b"), (b"tRNS", b"\0\1"), (b"gAMA", b"\0\0\x80\0")):
        png, damaged = _png(draw, 2), struct.pack(">I", len(body)) + name + body + b"oops"
        yield raw("DecodePng", png[:33] + damaged + png[33:], channels=draw.one(1, 4))
    for mode in ("RGB", "RGBA"):
        webp = _saved(_picture(draw, mode, most=20), "WEBP", lossless=draw.bool())
        yield raw("DecodeWebP", webp, channels=draw.one(0, 1, 3, 4))
        yield raw("DecodeImage", webp, expand_animations=draw.bool())
        yield raw("DecodeImage", webp, dtype="float32")
    # An animation without alpha crashes TensorFlow.
    first, *others = [_picture(draw, "RGBA", (5, 4)) for _ in range(3)]
    animation = _saved(first, "WEBP", save_all=True, append_images=others)
    yield raw("DecodeWebP", animation)
    yield raw("DecodeImage", animation)
    for mode in ("RGB", "RGB", "RGB", "L", "CMYK"):
        jpeg = _jpeg(draw, mode)
        yield raw("ExtractJpegShape", jpeg, output_type=draw.one("int32", "int64"))
        width, height = Image.open(io.BytesIO(jpeg)).size
        top, left = draw.int(0, height - 1), draw.int(0, width - 1)
        window = [top, left, draw.int(1, height - top), draw.int(1, width - left)]
        yield raw("DecodeAndCropJpeg", jpeg, window, channels=draw.one(0, 3))
    yield raw("DecodeAndCropJpeg", jpeg, draw.one([0, 0, 99, 1], [-1, 0, 1, 1], [0, 0, 0, 1]))
    yield raw("ExtractJpegShape", bmp)
