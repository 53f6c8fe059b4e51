"""The files are decoded again: their bytes depend on the builds of zlib and libjpeg."""

import numpy as np
from oracle import built, raw, tf

ROUNDS = 2


def cases(draw):
    for dtype in ("uint8", "uint8", "uint16"):
        channels = draw.one(1, 3, 4) if dtype == "uint8" else 1
        noise = draw.array([draw.int(1, 9), draw.int(1, 9), channels], dtype, 0, 40)
        image, level = noise.cumsum(draw.int(0, 1), dtype) * 9, draw.int(-1, 9)

        def through_png(x, level=level, dtype=dtype):
            return tf.io.decode_png(tf.io.encode_png(x, level), dtype=dtype)

        yield built("EncodePng", through_png, image)
    # Stored without compression, the bytes are the same everywhere.
    yield raw("EncodePng", draw.array([2, 3, 4, draw.int(1, 4)], "uint16", 0, 999), compression=0)
    yield raw("EncodePng", draw.array(draw.one([2, 2], [2, 2, 5]), "uint8"))
    for channels in (1, 3, 3):
        image = draw.array([draw.int(1, 20), draw.int(1, 20), channels], "uint8", 0, 255)
        attrs = {name: draw.bool() for name in ("progressive", "optimize_size")}
        attrs |= {"quality": draw.int(0, 100), "chroma_downsampling": draw.bool()}
        attrs |= {"density_unit": draw.one("in", "cm"), "x_density": draw.int(1, 999)}
        attrs["xmp_metadata"] = draw.one("", "<x/>")

        def through_jpeg(x, attrs=attrs):
            contents = tf.raw_ops.EncodeJpeg(image=x, **attrs)
            return tf.strings.substr(contents, 0, 60), tf.io.decode_jpeg(contents)

        yield built("EncodeJpeg", through_jpeg, image)

    def at_quality(x, quality):
        return tf.io.decode_jpeg(tf.raw_ops.EncodeJpegVariableQuality(images=x, quality=quality))

    yield built("EncodeJpegVariableQuality", at_quality, image, draw.int(0, 100))
    yield raw("EncodeJpeg", np.zeros([2, 2, 2], "uint8"))
    yield raw("EncodeJpeg", image, **draw.one({"format": "grayscale"}, {"quality": 101}))
