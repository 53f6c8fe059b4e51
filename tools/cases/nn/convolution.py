import numpy as np
from oracle import FLOATS, raw, tf

ROUNDS = 6
NARROW = {"float16": 2e-2, "bfloat16": 8e-2}


def window(draw, rank, explicit=True, dilated=True, equal_strides=False):
    # Without oneDNN, TensorFlow misplaces 3-D SAME windows that a stride of 3 leaves gaps between.
    strides = [draw.int(1, 5 - rank) for _ in range(rank)]
    attrs = {
        "strides": [1, *(strides[:1] * rank if equal_strides else strides), 1],
        "padding": draw.one("SAME", "VALID", *["EXPLICIT"] * explicit),
    }
    if dilated:
        attrs["dilations"] = [1, *(draw.int(1, 2) for _ in range(rank)), 1]
    if attrs["padding"] == "EXPLICIT":
        attrs["explicit_paddings"] = [0, 0, *(draw.int(0, 2) for _ in range(2 * rank)), 0, 0]
    return attrs


def image(draw, rank, channels, dtype):
    batch = 0 if draw.bool(0.05) else draw.int(1, 2)
    return draw.array([batch, *(draw.int(3, 9 - rank) for _ in range(rank)), channels], dtype)


def kernel(draw, rank, taken, made, dtype):
    return draw.array([*(draw.int(1, 3) for _ in range(rank)), taken, made], dtype, -2, 2)


def channels_first(op, x, *others, **attrs):
    """TensorFlow's plain CPU kernels lack this layout, so they get the transposed problem."""
    order = [0, x.ndim - 1, *range(1, x.ndim - 1)]
    moved = dict(attrs, data_format="NCHW" if x.ndim == 4 else "NCDHW")
    for name in attrs.keys() & {"strides", "dilations", "ksize", "explicit_paddings"}:
        moved[name] = np.reshape(attrs[name], (x.ndim, -1))[order].ravel().tolist()
    names = {"AvgPool": ["value"]}.get(op, ["input", "filter"])

    def reference(*_):
        result = getattr(tf.raw_ops, op)(**dict(zip(names, [x, *others])), **attrs)
        return result.numpy().transpose(order)

    return raw(op, x.transpose(order), *others, **moved).computed_by(reference)


def gradients(draw, forward, input_op, filter_op, x, filters, attrs):
    try:
        shape = getattr(tf.raw_ops, forward)(input=x, filter=filters, **attrs).shape
    except tf.errors.OpError:
        return
    gradient = draw.array(shape, x.dtype.name)
    yield raw(input_op, list(x.shape), filters, gradient, **attrs)
    yield raw(filter_op, x, list(filters.shape), gradient, **attrs)
    yield raw(input_op, [x.shape[0], x.shape[1] + 7, *x.shape[2:]], filters, gradient, **attrs)
    if forward == "Conv2D":
        yield raw(input_op, list(x.shape[1:3]), filters, gradient, **attrs)


def dilated_depthwise(x, filters, **attrs):
    """The plain CPU kernel ignores dilations, but a grouped convolution is the same thing."""
    grouped = filters.reshape(*filters.shape[:2], 1, -1)
    case = raw("DepthwiseConv2dNative", x, filters, **attrs)
    return case.computed_by(lambda *_: tf.raw_ops.Conv2D(input=x, filter=grouped, **attrs))


def cases(draw):
    for dtype in ("float32", draw.one(*FLOATS, "int32")):
        taken, groups = draw.int(1, 3), draw.int(1, 3) if dtype == "float32" else 1
        x = image(draw, 2, taken * groups, dtype)
        filters = kernel(draw, 2, taken, groups * draw.int(1, 3), dtype)
        yield raw("Conv2D", x, filters, **window(draw, 2)).within(NARROW.get(dtype))
    x, filters = image(draw, 2, 2, "float32"), kernel(draw, 2, 2, 3, "float32")
    yield channels_first("Conv2D", x, filters, **window(draw, 2))
    yield raw("Conv2D", x, filters[:, :, [0, 1, 0]], **window(draw, 2))
    yield raw("Conv2D", draw.array([1, 5, 5, 2]), filters[:0, :0], **window(draw, 2))
    yield raw("Conv2D", x, filters, strides=[2, 1, 1, 1], padding="SAME")
    yield raw("Conv", x, filters, **window(draw, 2))
    # Where the result is empty, TensorFlow drops one of the batch dimensions.
    yield raw("Conv", np.stack([x, -x]), filters[:1, :1], batch_dims=2, **window(draw, 2))
    attrs = window(draw, 2, dilated=False)
    yield from gradients(
        draw, "Conv2D", "Conv2DBackpropInput", "Conv2DBackpropFilter", x, filters, attrs
    )

    name = "DepthwiseConv2dNative"
    attrs = window(draw, 2, dilated=False, equal_strides=True)
    yield raw(name, x, filters, **attrs)
    yield raw(name, x.astype(np.float64), filters[..., :1].astype(np.float64), **attrs)
    yield raw(name, x, filters[:, :, :1], **attrs)
    yield channels_first(name, x, filters, **attrs)
    yield dilated_depthwise(x, filters, **window(draw, 2))
    yield from gradients(
        draw, name, f"{name}BackpropInput", f"{name}BackpropFilter", x, filters, attrs
    )

    volume, cube = image(draw, 3, 2, "float32"), kernel(draw, 3, 2, 2, "float32")
    attrs = window(draw, 3, explicit=False, dilated=False)
    yield raw("Conv3D", volume, cube, **attrs)
    yield channels_first("Conv3D", volume, cube, **attrs)
    yield from gradients(
        draw, "Conv3D", "Conv3DBackpropInputV2", "Conv3DBackpropFilterV2", volume, cube, attrs
    )

    after = draw.one([], ["Relu"], ["Relu6"], ["Elu"], ["LeakyRelu"])
    vectors = [draw.array([3], low=0.5) for _ in range(4)]
    fused = {"leakyrelu_alpha": 0.3, "epsilon": 0.01, **window(draw, 2)}
    for first, args in (("BiasAdd", vectors[:1]), ("FusedBatchNorm", vectors)):
        ops = [first, *after]
        yield raw("_FusedConv2D", x, filters, args, [], num_args=len(args), fused_ops=ops, **fused)
    flips = {"transpose_a": False, "transpose_b": draw.bool()}
    b = draw.array([3, 4] if flips["transpose_b"] else [4, 3])
    ops = ["BiasAdd", *draw.one(after, ["Tanh"], ["Sigmoid"])]
    yield raw("_FusedMatMul", draw.array([2, 4]), b, vectors[:1], fused_ops=ops, **flips)
    a, bias = draw.array([2, 4], low=-1, high=1), vectors[0]
    for gelu in ("GeluExact", "GeluApproximate"):  # Only oneDNN has these and the next fused.
        product = tf.matmul(a, b, **flips) + bias
        expected = tf.nn.gelu(product, approximate=gelu != "GeluExact")
        case = raw("_FusedMatMul", a, b, [bias], fused_ops=["BiasAdd", gelu], **flips)
        yield case.computed_by(lambda *_, expected=expected: expected)
    attrs = {"strides": [1, 1, 1, 1], "padding": "SAME"}
    single, bias = filters[..., :1], draw.array([2])
    rectified = tf.nn.relu6(tf.nn.depthwise_conv2d(x, single, **attrs) + bias)
    case = raw(f"_Fused{name}", x, single, [bias], fused_ops=["BiasAdd", "Relu6"], **attrs)
    yield case.computed_by(lambda *_: rectified)

    attrs, bias = {"strides": [1] * 5, "padding": "SAME"}, draw.array([1, 1, 1, 1, 2])
    swished = tf.nn.silu(tf.nn.conv3d(volume, cube, **attrs) + bias)
    case = raw("_FusedConv3D", volume, cube, [bias], fused_ops=["BiasAdd", "_MklSwish"], **attrs)
    yield case.computed_by(lambda *_: swished)
    yield raw("_MklSwish", x).computed_by(tf.nn.silu)
    yield raw("_MklFusedMish", x).computed_by(lambda x: x * tf.tanh(tf.nn.softplus(x)))
    names = "Abs Atan Asinh Ceil Cos Elu Floor Neg Relu Relu6 Rint Round Selu Sigmoid Square Tanh"
    for chain in ([draw.one(*names.split()) for _ in range(3)], ["Exp", "Rsqrt", "Inv"], ["Shape"]):
        yield raw("_UnaryOpsComposition", x, op_names=chain)
