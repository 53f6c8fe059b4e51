import numpy as np
from cases._eager import eager
from oracle import raw

ROUNDS = 2
KERNELS = [
    "lanczos1",
    "lanczos3",
    "lanczos5",
    "gaussian",
    "box",
    "triangle",
    "keyscubic",
    "mitchellcubic",
]


def _images(draw, op, attr="T", most=9):
    batch = 0 if draw.bool(0.05) else draw.int(1, 2)
    shape = [batch, draw.int(1, most), draw.int(1, most), draw.int(1, 3)]
    return draw.array(shape, draw.dtype(op, attr), -100, 100)


def _size(draw, most=9):
    return [draw.int(1, most), draw.int(1, most)]


def cases(draw):
    for op in ("ResizeBilinear", "ResizeNearestNeighbor", "ResizeBicubic"):
        for attrs in ({}, {"align_corners": True}, {"half_pixel_centers": True}) * 2:
            yield raw(op, _images(draw, op), _size(draw), **attrs)
        tall = draw.array([1, draw.int(20, 60), 2, 1])
        yield raw(op, tall, [draw.int(2, 70), 3], half_pixel_centers=draw.bool())
        yield raw(op, tall, [2, 2], align_corners=True, half_pixel_centers=True)
    for _ in range(6):
        yield raw("ResizeArea", _images(draw, "ResizeArea"), _size(draw), align_corners=draw.bool())
    for op in ("ResizeBilinear", "ResizeNearestNeighbor", "ResizeBicubic", "ResizeArea"):
        image = draw.array([1, 2, 3, 1])
        yield raw(op, image, [2, 3])
        yield raw(op, image, draw.one([0, 2], [2, -1], [2], [2, 2, 2], [[2, 2]], 2))
        yield raw(op, draw.array(draw.one([2, 2, 1], [1, 0, 2, 1], [1, 2, 2, 0])), [2, 2])
    yield from _scaling(draw)
    yield from _crops(draw)
    yield from _transforms(draw)
    yield from _convolutions(draw)


def _scaling(draw):
    op = "ScaleAndTranslate"
    for kernel in KERNELS:
        images, size = _images(draw, op), _size(draw)
        scale, shift = draw.array([2], low=0.3, high=3), draw.array([2], low=-2, high=2)
        if draw.bool():
            scale, shift = np.float32(size) / np.float32(images.shape[1:3]), [0.0, 0.0]
        yield raw(op, images, size, scale, shift, kernel_type=kernel, antialias=draw.bool())
    image = draw.array([1, 2, 2, 1])
    yield raw(op, image, [2, 2], [1.0, draw.one(0.0, -1.0)], [0.0, 0.0])
    yield raw(op, image, [2, 2], [1.0, 1.0], [0.0, 0.0], kernel_type="sinc")


def _crops(draw):
    op = "CropAndResize"
    for method in ("bilinear", "nearest") * 3:
        images = _images(draw, op)
        count = draw.int(0, 4) if len(images) else 0
        boxes = draw.array([count, 4], low=-0.2, high=1.2)
        boxes = np.round(boxes * 4) / 4 if draw.bool() else boxes
        indices = draw.array([count], "int32", 0, max(len(images) - 1, 0))
        fill = draw.one(0, -1.5)
        yield raw(
            op, images, boxes, indices, _size(draw, 5), method=method, extrapolation_value=fill
        )
    image, box = draw.array([2, 3, 3, 1]), [[0.0, 0.0, 1.0, 1.0]]
    yield raw(op, image, box, [draw.one(-1, 2)], [2, 2])
    yield raw(op, image, box, [0, 1], [2, 2])
    yield raw(op, image, box, [0], [0, 2])
    yield raw(op, image, [[0.0, 0.0, 1.0]], [0], [2, 2])
    yield raw(op, image, [[0.0, 0.0, 1.0, draw.one(np.nan, np.inf)]], [0], [2, 2])


def _transforms(draw):
    op = "ImageProjectiveTransformV3"
    for fill_mode in ("CONSTANT", "NEAREST", "REFLECT", "WRAP"):
        for interpolation in ("NEAREST", "BILINEAR"):
            images = _images(draw, op, "dtype", 5)
            transforms = draw.array([draw.one(1, len(images)), 8], low=-2, high=2)
            transforms[:, 6:] *= draw.one(0, 0.1)
            transforms = np.round(transforms * 2) / 2 if draw.bool() else transforms
            attrs = {"fill_mode": fill_mode, "interpolation": interpolation}
            yield raw(op, images, transforms, _size(draw, 6), draw.one(0.0, 7.5), **attrs)
    op, image = "ImageProjectiveTransformV2", draw.array([1, 4, 4, 2])
    vanishing = [[1.0, 0.0, 0.5, 0.0, 1.0, 0.0, -0.5, 0.0]]
    yield raw(op, image, vanishing, [4, 4], interpolation="BILINEAR")
    yield raw(op, image, vanishing * 2, [4, 4], interpolation="NEAREST")
    yield raw(op, image, vanishing, [4, 0], interpolation="NEAREST")


def _convolutions(draw):
    for _ in range(4):
        dtype, channels = draw.one("float32", "float64"), draw.int(1, 2)
        # TensorFlow's kernel gets every image after the first wrong.
        x = draw.array([1, draw.int(3, 5), draw.int(3, 5), channels], dtype)
        filters = draw.array([draw.int(1, 3), draw.int(1, 3), channels, 2], dtype)
        paddings = [[0, 0], *draw.array([2, 2], "int32", 0, 2).tolist(), [0, 0]]
        attrs = {
            "mode": draw.one("REFLECT", "SYMMETRIC"),
            "strides": [1, draw.int(1, 2), draw.int(1, 2), 1],
            "padding": draw.one("SAME", "VALID"),
        }
        yield eager("FusedPadConv2D", x, paddings, filters, **attrs)
        size, align = [draw.int(3, 8), draw.int(3, 8)], {"resize_align_corners": draw.bool()}
        yield eager("FusedResizeAndPadConv2D", x, size, paddings, filters, **attrs, **align)
    yield eager("FusedPadConv2D", x, [[0, 0], [9, 0], [0, 0], [0, 0]], filters, **attrs)
    yield eager("FusedPadConv2D", x.repeat(2, 3), paddings, filters, **attrs)
