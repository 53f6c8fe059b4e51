"""Random networks with all that a rewrite may overlook, held to what they give node by node."""

from contextlib import ExitStack
from unittest import mock

import numpy as np
from networks import Network, eager_bands
from sketches import FLOAT

from pbconv.graph import ShapeAttr
from pbconv.runtime import threads
from pbconv.tuned import planes, stages, widening, winograd
from pbconv.tuned.passes import batching, elementwise

TOLERANCE = 1e-4
# An ill-conditioned graph may be off by this many times what a slight change of a tensor does.
SLIGHT, NOISE_FACTOR = 1e-6, 20
PROBES = 2


class WildNetwork(Network):
    def __init__(self, seed):
        super().__init__(seed)
        self.optional = {}
        self.initializers, self.updates = [], []

    def optional_input(self, value):
        shape = ShapeAttr(value.shape)
        name = self.add("PlaceholderWithDefault", value, dtype=FLOAT, shape=shape)
        self.optional[name] = value.shape
        return name

    def variable(self, value):
        """It is initialized by one run, and may be changed by another."""
        attrs = {"dtype": FLOAT, "shape": ShapeAttr(value.shape)}
        if self.pick(True, False):
            reference = self.add("VariableV2", **attrs)
            self.initializers.append(self.add("Assign", reference, value))
            self.updates.append(self.add("AssignSub", reference, value * 1.5))
            return self.add("Identity", reference)
        handle = self.add("VarHandleOp", shared_name=f"v{len(self.nodes)}", **attrs)
        self.initializers.append(self.add("AssignVariableOp", handle, value))
        self.updates.append(self.add("AssignSubVariableOp", handle, value * 1.5))
        return self.add("ReadVariableOp", handle, dtype=FLOAT)

    def held(self, value):
        return self.pick(self.const, self.optional_input, self.variable)(value)

    def stored_and_read(self, x):
        """Through a variable that the run itself writes to, twice."""
        attrs = {"dtype": FLOAT, "shape": ShapeAttr(None), "shared_name": f"v{len(self.nodes)}"}
        handle = self.add("VarHandleOp", **attrs)
        first = self.add("AssignVariableOp", handle, x)
        before = self.add("ReadVariableOp", handle, dtype=FLOAT, after=[first])
        second = self.add("AssignAddVariableOp", handle, x, after=[before])
        later = self.add("ReadVariableOp", handle, dtype=FLOAT, after=[second])
        shape = ShapeAttr((None, *self.shape_of(x)[1:]))
        return self.add("EnsureShape", self.add("Sub", later, before), shape=shape)

    def layer_norm(self, x, channels):
        add = self.add
        centred = add("Sub", x, add("Mean", x, [-1], keep_dims=True))
        variance = add("Mean", add("Square", centred), [-1], keep_dims=True)
        normal = add("Mul", centred, add("Rsqrt", add("AddV2", variance, 1e-2)))
        return add("AddV2", add("Mul", normal, self.held(self.values(channels))), 0.5)

    def lstm_cell(self, x):
        add, channels = self.add, self.shape_of(x)[3]
        gates = add("Split", 3, self.conv(x, (1, 1), 4 * channels), num_split=4)
        forget, admit, candidate, release = (f"{gates}:{n}" for n in self.rng.permutation(4))
        kept = add("Mul", add("Sigmoid", add("AddV2", forget, self.pick(0.0, 1.0))), x)
        state = add("AddV2", kept, add("Mul", add("Sigmoid", admit), add("Tanh", candidate)))
        self.tensors.append(state)
        return add("Mul", add("Tanh", state), add("Sigmoid", release))

    def transposed(self, x):
        batch, height, width, channels = self.shape_of(x)
        stride = self.pick(1, 2, 3) if height * width < 100 else 1
        kernel, padding = self.pick((2, 2), (3, 3), (1, 4)), self.pick("SAME", "VALID")
        extra = [max(taps - stride, 0) if padding == "VALID" else 0 for taps in kernel]
        sizes = [batch, height * stride + extra[0], width * stride + extra[1], 4]
        filters, strides = self.values(*kernel, 4, channels, scale=0.3), (1, stride, stride, 1)
        return self.add("Conv2DBackpropInput", sizes, filters, x, strides=strides, padding=padding)

    def mixing_items(self, x):
        add, pick = self.add, self.pick
        batch, height, width, channels = shape = self.shape_of(x)

        def with_positions():
            rows = add("Reshape", add("Abs", x), [1, -1, channels])
            return add("Reshape", add("AddV2", rows, self.values(*self.fixed(shape))), shape)

        def turned():
            swapped = add("Transpose", x, [3, 1, 2, 0])
            return add("Transpose", add("Softmax", swapped), [3, 1, 2, 0])

        def training():
            terms = (self.values(channels), self.values(channels), [], [])
            return add("FusedBatchNorm", x, *terms, is_training=True, epsilon=1e-2)

        def correlated():
            weights = add("Softmax", add("Einsum", x, x, equation="ahwc,bhwc->ab"))
            return add("Einsum", weights, x, equation="ab,bhwc->ahwc")

        return pick(
            with_positions,
            turned,
            training,
            lambda: correlated() if height * width * channels < 400 else x,
            lambda: add("Cumsum", x, 0),
            lambda: add("GatherV2", x, self.rng.permutation(batch), 0),
            lambda: add("Sub", x, add("Max", x, [0], keep_dims=True)),
        )()

    @staticmethod
    def fixed(shape):
        return shape[0] * shape[1] * shape[2], shape[3]

    def layer(self, x):
        if self.pick(True, False):
            return super().layer(x)
        add, pick = self.add, self.pick
        _, _, width, channels = self.shape_of(x)
        window = {"strides": (1, 1, 1, 1), "padding": "SAME"}

        def filters(size=3):
            return self.held(self.values(size, size, channels, 8, scale=0.3 / size))

        def grouped():
            taken = 2 if channels % 2 == 0 else 1
            return add("Conv2D", x, self.values(3, 2, taken, channels, scale=0.3), **window)

        def there_and_back():
            factor = pick(1e-12, 1e9, 1e30)
            return add("RealDiv", add("Mul", add("Tanh", x), factor), factor)

        def dense():
            weights = self.held(self.values(width, channels, 2, 3, scale=0.1))
            return add("Einsum", x, weights, equation="abcd,cdef->abef")

        def shared_filters():
            both = filters(1)
            scaled = add("Mul", add("Conv2D", x, both, **window), self.values(8))
            return add("AddV2", scaled, add("Conv2D", add("Relu", x), both, **window))

        def branching():
            ends = [self.conv(self.conv(x, (1, 3), 4), (3, 1), 2) for _ in range(3)]
            self.tensors.append(pick(x, ends[0]))
            return add("ConcatV2", *ends, 3)

        def enlarged():
            mode = {pick("align_corners", "half_pixel_centers"): pick(True, False)}
            return add("ResizeBilinear", x, [self.shape_of(x)[1] + 5, 11], **mode)

        def log_of_gate():
            return add("Log", add("Sigmoid", add("Sub", add("Mul", add("Tanh", x), 30.0), 30.0)))

        return pick(
            lambda: add("Conv2D", x, filters(pick(1, 3)), **window),
            lambda: add(pick("AddV2", "Mul"), x, self.held(self.values(*pick((), (channels,))))),
            lambda: add("Mul", x, self.values(channels) * (self.values(channels) > 0)),
            lambda: add("Minimum", add("Maximum", x, pick(-1.0, 0.5)), pick(0.25, 6.0)),
            lambda: self.stored_and_read(x),
            lambda: self.layer_norm(x, channels),
            lambda: self.lstm_cell(x),
            lambda: self.transposed(x),
            lambda: self.mixing_items(x),
            lambda: self.mixing_items(x),
            lambda: add(pick("Selu", "Softplus"), x),
            lambda: add("Softmax", x),
            branching,
            enlarged,
            grouped,
            there_and_back,
            dense,
            shared_filters,
            log_of_gate,
        )()

    def feeds(self):
        """With some of the optional inputs, and sometimes with extreme values."""
        x = self.values(*self.shape, scale=self.pick(1, 1, 1, 1e-6, 100))
        place = tuple(self.rng.integers(size) for size in self.shape)
        kind = self.pick("plain", "plain", "hole", "outlier")
        if kind == "hole":
            x[:, 1:6, 2:8] = 0
        elif kind == "outlier":
            x[place] = self.pick(np.inf, -np.inf, np.nan, 1e8, -1e8)
        given = [name for name in self.optional if self.pick(True, False)]
        return {"x": x} | {name: self.values(*self.optional[name], scale=0.3) for name in given}

    def fetches(self):
        inner = [self.pick(*self.tensors) for _ in range(self.pick(0, 0, 1, 3))]
        return list(dict.fromkeys([self.tensors[-1], *inner]))


def low_thresholds(seed):
    """Lets small tensors reach what is meant for large ones."""
    stack = ExitStack()
    settings = [
        (batching, "LEAST_SPLIT_VALUES", 0),
        (threads, "_MOST_PART_VALUES", 2 ** (8 + seed % 7)),
    ]
    if seed % 3:
        settings += [(elementwise, "_LEAST_VALUES", 0), (widening, "_LEAST_PATCH_VALUES", 0)]
        settings += [(stages, "_ROW_LENGTH", 64)]
        settings += [(batching, "_LEAST_WORK_PER_RESULT", 0)]
    if seed % 3 == 2:
        settings += [(planes, "_LEAST_PATCH_VALUES", 0), (planes, "_LEAST_NARROWING", 1)]
        settings += [(planes, "_LEAST_WIDTH", 0)]
    if seed % 3 == 1:
        settings += [(winograd, "_LEAST_WORK", 0), (winograd, "_TRANSFORM_COST", 0)]
    if seed % 5 < 2:
        stack.enter_context(eager_bands())
    for module, name, value in settings:
        stack.enter_context(mock.patch.object(module, name, value))
    return stack


def network(seed):
    return WildNetwork(seed).grow(3 + seed % 6)


def check(seed, reference=None):
    """Raise AssertionError unless a network gives the reference's results, before and after its
    variables change. `reference` takes the network, and gives a function like `Model.run`.
    """
    net = network(seed)
    run = net.load().run
    expected = reference(net) if reference else net.load(optimize=False).run
    feeds, fetches = net.feeds(), net.fetches()
    with low_thresholds(seed):
        for targets in [net.initializers, net.updates][: 2 if net.updates else 1]:
            if targets:
                run({}, targets)
                expected({}, targets)
            _compare(run(feeds, fetches), expected, feeds, net)


def _compare(results, expected, feeds, net):
    wanted = expected(feeds, list(results))
    for name, value in results.items():
        assert (value.dtype, value.shape) == (wanted[name].dtype, wanted[name].shape), name
        is_finite = np.isfinite(wanted[name])
        allowed = TOLERANCE * np.abs(wanted[name][is_finite]).max(initial=0)
        allowed = max(allowed, np.finfo(np.float32).tiny)  # Denormals have few digits.
        error = _distance(value, wanted[name])
        for inner in net.tensors * PROBES:
            if error <= allowed:
                break
            moved = expected(feeds, [inner])[inner]
            moved = moved * (1 + SLIGHT * net.rng.normal(size=moved.shape)).astype(np.float32)
            noise = _distance(expected(feeds | {inner: moved}, [name])[name], wanted[name])
            allowed = max(allowed, NOISE_FACTOR * noise)
        assert error <= allowed, f"{name} is off by {error:g}, where {allowed:g} is allowed"


def _distance(a, b):
    """Infinite if they differ in where they have NaNs or infinities."""
    differs = (a != b) & ~(np.isnan(a) & np.isnan(b))
    gaps = np.abs(a[differs].astype(float) - b[differs])
    return np.nan_to_num(gaps, nan=np.inf, posinf=np.inf).max(initial=0)
