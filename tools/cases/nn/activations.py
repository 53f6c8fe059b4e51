import numpy as np
from oracle import FLOATS, INDICES, raw, tf

ROUNDS = 4


def activations(draw):
    edges = np.array([np.nan, np.inf, -np.inf, 0, 100, -100], np.float32)
    for op in ("Relu", "Relu6", "Elu", "Selu", "Softplus", "Softsign", "LeakyRelu"):
        attrs = {"alpha": draw.one(0.1, -0.5, 2.0)} if op == "LeakyRelu" else {}
        yield raw(op, draw.array(draw.shape(), draw.dtype(op), -8, 8), **attrs)
        yield raw(op, edges, **attrs)
    for op in ("Softmax", "LogSoftmax"):
        yield raw(op, draw.array(draw.shape(), draw.one(*FLOATS)))
        yield raw(op, np.array([[1000, 999, -np.inf]], np.float32))
    for op in ("BiasAdd", "BiasAddV1"):
        x = draw.array(draw.shape(1), draw.dtype(op))
        yield raw(op, x, draw.array([x.shape[-1] + draw.bool(0.2)], x.dtype.name))
    x = draw.array(draw.shape(2, 5))
    yield raw("BiasAddV1", x, draw.array(x.shape[-1:]))
    yield raw("BiasAdd", x, draw.array(x.shape[1:2]), data_format="NCHW")
    logits = draw.array([draw.int(0, 3), draw.int(1, 4)], draw.one("float32", "float64"))
    labels = draw.array(draw.one(logits.shape, (1, logits.shape[1])), logits.dtype.name, 0, 1)
    yield raw("SoftmaxCrossEntropyWithLogits", logits, labels)
    classes = draw.array([len(logits)], draw.one(*INDICES), 0, logits.shape[1] - draw.bool(0.8))
    yield raw("SparseSoftmaxCrossEntropyWithLogits", logits, classes)


def normalizations(draw):
    for op in ("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"):
        layout = draw.one("NHWC", "NCHW", *("NDHWC", "NCDHW") * op.endswith("3"))
        dtype = "float32" if op == "FusedBatchNorm" else draw.one("float32", "float16")
        x = draw.array(draw.shape(len(layout), len(layout), 3, empty=0), dtype)
        vectors = [draw.array([x.shape[layout.index("C")]], low=0.5) for _ in range(4)]
        attrs = {
            "data_format": layout,
            "epsilon": 0.01,
            "is_training": draw.bool(),
            "exponential_avg_factor": draw.one(1, 0.25),
        }

        # TensorFlow leaves the scratch outputs that it has no use for unwritten.
        case = raw(op, x, *vectors, **attrs).within(1e-4 if dtype == "float32" else None)
        case.fetches = case.fetches[: 5 if attrs["is_training"] else 3]
        yield case
        yield raw(op, x, np.append(vectors[0], np.float32(1)), *vectors[1:], **attrs)
    x = draw.array(draw.shape(4, 4, 6))
    yield raw("LRN", x, depth_radius=draw.int(0, 7), bias=1.5, alpha=0.3, beta=draw.one(0.5, 0.75))
    mean, variance, beta, gamma = (draw.array(x.shape[-1:], low=0.5) for _ in range(4))
    scaled = draw.bool()
    expected = tf.nn.batch_normalization(x, mean, variance, beta, gamma if scaled else None, 0.01)
    attrs = {"variance_epsilon": 0.01, "scale_after_normalization": scaled}
    case = raw("BatchNormWithGlobalNormalization", x, mean, variance, beta, gamma, **attrs)
    yield case.computed_by(lambda *_: expected)


def cases(draw):
    yield from activations(draw)
    yield from normalizations(draw)
