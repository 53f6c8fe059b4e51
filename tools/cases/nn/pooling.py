import numpy as np
from cases.nn.convolution import NARROW, channels_first, image, window
from oracle import FLOATS, raw, tf

ROUNDS = 5


def pool_attrs(draw, rank, explicit=False):
    attrs = window(draw, rank, explicit, dilated=False)
    return attrs | {"ksize": [1, *(draw.int(1, 3) for _ in range(rank)), 1]}


def gradients(draw, rank, x):
    suffix = "3D" * (rank == 3)
    attrs = pool_attrs(draw, rank)
    result = getattr(tf.raw_ops, f"MaxPool{suffix}")(input=x, **attrs).numpy()
    gradient, second = draw.array(result.shape), draw.array(x.shape)
    yield raw(f"MaxPool{suffix}Grad", x, result, gradient, **attrs)
    yield raw(f"MaxPool{suffix}GradGrad", x, result, second, **attrs)
    yield raw(f"AvgPool{suffix}Grad", list(x.shape), gradient, **attrs)
    if rank == 2:
        fed = attrs["ksize"], attrs["strides"]
        yield raw("MaxPoolGradV2", x, result, gradient, *fed, padding=attrs["padding"])
        yield raw("MaxPoolGradGradV2", x, result, second, *fed, padding=attrs["padding"])


def cases(draw):
    for rank, suffix in ((2, ""), (3, "3D")):
        for op in (f"MaxPool{suffix}", f"AvgPool{suffix}"):
            dtype = draw.dtype(op)
            attrs = pool_attrs(draw, rank, explicit=op == "MaxPool")
            yield raw(op, image(draw, rank, 2, dtype), **attrs).within(NARROW.get(dtype))
            yield channels_first(op, image(draw, rank, 2, "float32"), **pool_attrs(draw, rank))
        yield from gradients(draw, rank, draw.array([2, *[draw.int(3, 5)] * rank, 2]))
    wide = draw.array([1, 12, 14, 2])
    for op in ("MaxPool", "AvgPool"):
        yield raw(
            op, wide, ksize=[1, 12, 10, 1], strides=[1, 2, 3, 1], padding=draw.one("SAME", "VALID")
        )
        yield raw(op, wide, ksize=[2, 1, 1, 1], strides=[1, 1, 1, 1], padding="SAME")
    x = image(draw, 2, 6, "float32")
    depth = [1, 1, 1, draw.int(2, 4)]
    yield raw("MaxPool", x, ksize=depth, strides=depth, padding="SAME")
    yield raw("MaxPool", x, ksize=depth, strides=[1, 1, 1, 1], padding="SAME")
    yield raw("MaxPoolWithArgmax", x, ksize=depth, strides=depth, padding="SAME")
    attrs = pool_attrs(draw, 2)
    yield raw("MaxPoolV2", x, attrs["ksize"], attrs["strides"], padding=attrs["padding"])
    yield raw("MaxPoolV2", x, [1, 2, 2], attrs["strides"], padding="SAME")
    ties = np.round(draw.array([2, 4, 5, 2]))
    yield raw("MaxPoolWithArgmax", ties, include_batch_in_index=draw.bool(), **attrs)

    slide = {"strides": attrs["strides"], "padding": attrs["padding"]}
    rates = [1, draw.int(1, 2), draw.int(1, 2), 1]
    dtype = draw.one(*FLOATS, "int32", "uint8")
    x = draw.array([2, 6, 7, 2], dtype)
    filters = draw.array([draw.int(1, 3), draw.int(1, 3), 2], dtype)
    yield raw("Dilation2D", x, filters, rates=rates, **slide)
    yield raw("ExtractImagePatches", x, ksizes=attrs["ksize"], rates=rates, **slide)
    attrs = pool_attrs(draw, 3) | {"strides": [1, draw.int(1, 4), 1, 3, 1]}
    yield raw(
        "ExtractVolumePatches", draw.array([1, 4, 3, 5, 2]), ksizes=attrs.pop("ksize"), **attrs
    )

    x = draw.array([1, 4, 4, 2], draw.one("float32", "float16", "bfloat16", "float64"))
    x[draw.rng.random(x.shape) < 0.4] = np.nan
    x[0, :2, :2] = np.nan, -np.inf
    yield raw("MaxPool", x, ksize=[1, 2, 2, 1], strides=[1, 2, 2, 1], padding="VALID").within(0)
