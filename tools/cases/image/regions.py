from oracle import raw


def cases(draw):
    for channels in (1, 3, 4):
        images = draw.array([2, draw.int(1, 6), 5, channels], draw.one("float32", "float16"))
        boxes = draw.array([2, draw.one(0, 3, 12), 4], low=-0.4, high=0.7)
        boxes[..., 2:] += 0.6
        yield raw("DrawBoundingBoxes", images, boxes)
        yield raw("DrawBoundingBoxesV2", images, boxes, draw.array([draw.int(0, 3), 4]))
    yield raw("DrawBoundingBoxes", images[..., :2], boxes)
    for op in ("ExtractGlimpse", "ExtractGlimpseV2"):
        for centered in (False, True):
            for normalized in (False, True):
                images, size = draw.array([3, 5, 6, 2]), [draw.int(1, 7), draw.int(1, 7)]
                offsets = draw.array([3, 2], low=-1, high=1) * (1 if normalized else 6)
                attrs = {"centered": centered, "normalized": normalized, "uniform_noise": False}
                yield raw(op, images, size, offsets, noise="zero", **attrs)
    yield raw("ExtractGlimpseV2", images, [2, 2], offsets * 0)
    yield raw("ExtractGlimpseV2", images, [2, 2], offsets, noise="zero")
    yield raw("ExtractGlimpseV2", images, [2, 2], offsets[:2])
