"""Random networks of the layers that the runtime rewrites, and what plans are made of."""

from contextlib import ExitStack
from unittest import mock

import numpy as np
from sketches import FLOAT, Sketch

from pbconv.base import blas, products, shapes
from pbconv.graph import Graph, Ref
from pbconv.infer.forward import Inference
from pbconv.runtime import branches
from pbconv.schema.functions import Functions
from pbconv.schema.normalize import normalize
from pbconv.tuned import bands, chains
from pbconv.tuned.layer import Layer
from pbconv.tuned.passes import banding, chaining
from pbconv.tuned.passes.nodes import REMARKS
from pbconv.tuned.product import WeightedProduct


def hands(count):
    """As on a machine with that many cores."""
    return mock.patch.object(blas, "usable_cores", lambda: count)


def eager_bands():
    """Even tiny layers are chained, and cut for three threads."""
    stack = ExitStack()
    stack.enter_context(hands(3))
    for owner, name, value in (
        (bands, "_LEAST_CALL_WORK", 1),
        (bands, "_MOST_BAND_VALUES", 2**9),
        (banding, "_LEAST_WORK", 0),
        (banding, "_LEAST_SHARE", 0),
        (branches, "_LEAST_STEP_WORK", 0),
        (chaining, "_LEAST_VALUES", 0),
        (chains, "ROWS_PER_SHARED_ROW", 0),
        (products, "LEAST_JOB_WORK", 1),
        (WeightedProduct, "_least", lambda *_: 1),
    ):
        stack.enter_context(mock.patch.object(owner, name, value))
    return stack


def steps(model, feeds, fetches):
    """The nodes that a run really executes."""
    seen = []
    model._run(feeds, fetches, lambda node, *_: seen.append(node))
    return seen


def labels(model, feeds, fetches):
    nodes = steps(model, feeds, fetches)
    return [node.attrs["kernel"].label if "kernel" in node.attrs else node.op for node in nodes]


def layers(model, feeds, fetches):
    kernels = [node.attrs.get("kernel") for node in steps(model, feeds, fetches)]
    return [kernel for kernel in kernels if isinstance(kernel, Layer)]


def remarks(model, feeds, fetches):
    return [text for node in steps(model, feeds, fetches) for text in node.attrs.get(REMARKS, ())]


def assert_near(actual, expected, tolerance=2e-5):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    np.testing.assert_allclose(actual, expected, 0, tolerance * largest)


def assert_same_as_plain(sketch, feeds, fetches, tolerance=2e-5):
    """Also gives the optimizing model."""
    model = sketch.load()
    expected = sketch.load(optimize=False).run(feeds, fetches)
    for _ in range(2):
        for name, value in model.run(feeds, fetches).items():
            assert_near(value, expected[name], tolerance)
    return model


class Network(Sketch):
    """Each layer takes a tensor's name and gives another's."""

    def __init__(self, seed, shape=None):
        super().__init__()
        self.rng = np.random.default_rng(seed)
        self.shape = shape or (self.pick(1, 2, 5), self.pick(7, 16), self.pick(9, 20), 8)
        self._shapes = {}
        self.tensors = [self.feed("x", FLOAT, (None, *self.shape[1:]))]

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def values(self, *shape, scale=1.0):
        return (self.rng.normal(size=shape) * scale).astype(np.float32)

    def positive(self, *shape):
        return self.rng.uniform(0.5, 2, shape).astype(np.float32)

    def shape_of(self, x):
        if x not in self._shapes:
            graph = normalize(Graph(self.nodes, producer=2000)).graph
            found = Inference(Functions({})).graph(graph, {})[Ref.parse(x)]
            self._shapes[x] = (self.shape[0], *found.shape[1:])
        return self._shapes[x]

    def conv(self, x, kernel, made, stride=1, op="Conv2D", **attrs):
        taken = self.shape_of(x)[1 if attrs.get("data_format") == "NCHW" else 3]
        filters = self.values(*kernel, taken, made, scale=(taken * np.prod(kernel)) ** -0.5)
        attrs = {"padding": "SAME", "strides": (1, stride, stride, 1), **attrs}
        return self.add(op, x, filters, **attrs)

    def batch_norm(self, x, channels, **attrs):
        terms = (self.values(channels), self.values(channels), self.values(channels))
        return self.add(
            "FusedBatchNorm", x, *terms, self.positive(channels), is_training=False, **attrs
        )

    def gelu(self, x):
        gate = self.add("Erfc", self.add("Mul", self.add("Neg", x), 0.5**0.5))
        return self.add("Mul", self.add("Mul", 0.5, x), gate)

    def layer(self, x):
        add, pick = self.add, self.pick
        batch, height, width, channels = shape = self.shape_of(x)
        kernel = pick((1, 1), (3, 3), (1, 5), (2, 3))
        stride = pick(1, 1, 2) if min(height, width) > 4 else 1
        binary = pick("AddV2", "Sub", "Mul", "Maximum")
        twin = pick(*(name for name in self.tensors if self.shape_of(name) == shape))
        operand = pick((), (channels,), (width, 1), (width, channels), (1, 1, 1, 1), shape)
        window = {"ksize": (1, 3, 3, 1), "strides": (1, stride, stride, 1), "padding": "SAME"}

        def padded():
            return add("Pad", x, [[0, 0], [1, 2], [2, 2], [0, pick(0, 0, 1)]])

        def flat():
            return add("Reshape", x, [-1, channels])

        return pick(
            lambda: self.conv(x, kernel, pick(4, 16), stride),
            lambda: self.conv(x, kernel, 8, dilations=(1, 2, 1, 1)),
            lambda: self.conv(padded(), kernel, 8, stride, padding="VALID"),
            lambda: self.conv(x, kernel, 1, stride, op="DepthwiseConv2dNative"),
            lambda: self.conv(add("AvgPool", x, **window), (1, 1), pick(4, 32)),
            lambda: add(
                "Reshape",
                add("MatMul", flat(), self.values(channels, 6, scale=0.3)),
                [-1, height, width, 6],
            ),
            lambda: add("Reshape", x, [-1, width, height, channels]),
            lambda: add("Reshape", self.batch_norm(x, channels), [-1, height, channels, width]),
            lambda: add("BiasAdd", x, self.values(channels)),
            lambda: self.batch_norm(x, channels),
            lambda: add(
                pick("Relu", "Relu6", "Sigmoid", "Tanh", "Neg", "Abs", "Elu", "Softmax"), x
            ),
            lambda: add("LeakyRelu", x, alpha=pick(0.1, 1.5)),
            lambda: add("Mul", x, add("Sigmoid", x)),
            lambda: self.gelu(x),
            lambda: add("Select", add("Greater", x, 0.0), x, add("Mul", x, self.values(*operand))),
            lambda: add(binary, *pick((x, twin), (twin, x))),
            lambda: add(binary, *(x, self.values(*operand))[:: pick(1, -1)]),
            lambda: add("RealDiv", x, self.positive(*operand)),
            lambda: add(binary, x, add("Mean", x, pick([1, 2], [3], [0], [1, 3]), keep_dims=True)),
            lambda: add(pick("MaxPool", "AvgPool"), pick(lambda: x, padded)(), **window),
            lambda: add("ConcatV2", x, twin, pick(3, -1, 2)),
            lambda: add("Mul", x, add("Cast", add("Size", x), DstT=FLOAT)) if batch < 3 else x,
            lambda: add("ReverseV2", x, [pick(0, 1)]),
        )()

    def grow(self, depth):
        for _ in range(depth):
            self.tensors.append(self.layer(self.tensors[-1]))
        assert shapes.is_static(self.shape_of(self.tensors[-1]))
        return self
