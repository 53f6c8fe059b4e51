"""JAX programs that use each StableHLO op, with operands and attrs drawn at random.

A family takes a `Draw` and yields programs. JAX's own results are the oracle.
"""

import itertools
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.export
import jax.numpy as jnp
import numpy as np
from jax import lax

import pbconv
from pbconv.base import dtypes
from pbconv.formats.graphdef import encode_graph
from pbconv.graph import Graph, Node, Ref, ShapeAttr
from pbconv.graph.attrs import to_text

FLOATS = ("bfloat16", "float16", "float32", "float64")
SIGNED = ("int8", "int16", "int32", "int64")
INTS = (*SIGNED, "uint8", "uint16", "uint32", "uint64")
COMPLEX = ("complex64", "complex128")
INEXACT = (*FLOATS, *COMPLEX)
REAL = (*FLOATS, *INTS)
NUMBERS = (*REAL, *COMPLEX)
ALL = (*NUMBERS, "bool")
TOLERANCES = {"bfloat16": 4e-2, "float16": 5e-3, "float64": 1e-9, "complex128": 1e-9}
FAMILIES = {}


class Program(NamedTuple):
    name: str
    function: Callable
    args: tuple
    shapes: tuple = ()
    """JAX's symbolic shapes, or None, for the first arguments."""


def family(function):
    FAMILIES[function.__name__] = function
    return function


def program(name, function, *args, shapes=()):
    return Program(name, function, args, shapes)


def all_of(module, names):
    return lambda x: [getattr(module, name)(x) for name in names.split()]


class Draw:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def ints(self, count, least, most):
        return tuple(self.rng.integers(least, most + 1, count).tolist())

    def flag(self):
        return self.pick((False, True))

    def order(self, count):
        return tuple(self.rng.permutation(count).tolist())

    def array(self, shape, dtype="float32"):
        values = self.rng.normal(0, 2, shape)
        if dtype in COMPLEX:
            values = values + 1j * self.rng.normal(0, 2, shape)
        elif dtype not in FLOATS:
            values = values > 0 if dtype == "bool" else np.round(values * 2).astype(np.int64)
        return np.asarray(values).astype(jnp.dtype(dtype))

    def edges(self, dtype):
        """A vector with the type's special values."""
        special = []
        if dtype in FLOATS:
            special = [0.0, -0.0, 1, -1, 0.5, -2.5, 300, -7e4, 3e9, 1e19, np.inf, -np.inf, np.nan]
        elif dtype in INTS:
            info = np.iinfo(dtype)
            special = [0, 1, info.max, info.min, info.bits, info.bits - 1, max(-1, info.min)]
        with np.errstate(over="ignore"):
            return np.concatenate([np.array(special, jnp.dtype(dtype)), self.array(4, dtype)])

    def pairs(self, dtype):
        return tuple(np.meshgrid(self.edges(dtype), self.edges(dtype)))


def graph_of(exported):
    """As jax2tf writes it, from x0, x1... to the outputs of y."""

    def shape(aval):
        return ShapeAttr(tuple(size if isinstance(size, int) else None for size in aval.shape))

    def types(avals):
        return tuple(dtypes.from_numpy(aval.dtype) for aval in avals)

    kept = [(f"x{at}", exported.in_avals[at]) for at in exported.module_kept_var_idx]
    nodes = [
        Node(f"x{at}", "Placeholder", (), {"dtype": types([aval])[0]})
        for at, aval in enumerate(exported.in_avals)
    ]
    attrs = {
        "module": to_text(exported.mlir_module_serialized),
        "version": exported.calling_convention_version,
        "platforms": tuple(name.upper() for name in exported.platforms),
        "Tin": types(aval for _, aval in kept),
        "Tout": types(exported.out_avals),
        "Sout": tuple(map(shape, exported.out_avals)),
    }
    nodes.append(Node("y", "XlaCallModule", tuple(Ref(name) for name, _ in kept), attrs))
    return encode_graph(Graph({node.name: node for node in nodes}, producer=1286))


def export(function, *args, shapes=(), **options):
    scope = jax.export.SymbolicScope()
    specs = [
        jax.ShapeDtypeStruct(
            jax.export.symbolic_shape(spec, scope=scope, like=x.shape) if spec else x.shape, x.dtype
        )
        for x, spec in itertools.zip_longest(args, shapes)
    ]
    return graph_of(jax.export.export(jax.jit(function), **options)(*specs))


def prepared(found):
    """The graph, its feeds, and JAX's results by tensor name."""
    before = jax.config.jax_enable_x64
    jax.config.update("jax_enable_x64", True)
    try:
        graph = export(found.function, *found.args, shapes=found.shapes)
        results = jax.tree.leaves(jax.jit(found.function)(*found.args))
    finally:
        jax.config.update("jax_enable_x64", before)
    feeds = {f"x{at}": x for at, x in enumerate(found.args)}
    return graph, feeds, {f"y:{at}": np.asarray(y) for at, y in enumerate(results)}


def assert_alike(found, expected):
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    if expected.dtype.name not in INEXACT:
        np.testing.assert_array_equal(found, expected)
        return
    tolerance, wide = TOLERANCES.get(expected.dtype.name, 1e-4), expected.astype(np.complex128)
    scale = np.median(np.abs(wide[np.isfinite(wide)])) if np.isfinite(wide).any() else 0
    np.testing.assert_allclose(found.astype(wide.dtype), wide, tolerance, tolerance * max(scale, 1))


def check(found):
    graph, feeds, expected = prepared(found)
    results = pbconv.load(graph).run(feeds, list(expected))
    for name, value in expected.items():
        assert_alike(results[name], value)


@family
def unary(draw):
    usual = "exp expm1 log log1p sqrt rsqrt sin cos tan tanh logistic asin acos atan sinh cosh"
    usual += " asinh acosh atanh"
    real = "cbrt erf erfc erf_inv lgamma digamma bessel_i0e bessel_i1e"
    for names, types in ((usual, INEXACT), (real, FLOATS)):
        dtype = draw.pick(types)
        x = (draw.array((2, 9), dtype) / 2).astype(dtype)
        yield program(f"functions of {dtype}", all_of(lax, names), x)
    to_even = partial(lax.round, rounding_method=lax.RoundingMethod.TO_NEAREST_EVEN)
    for functions, types in (
        ((lax.neg, lax.sign, partial(lax.integer_pow, y=5)), NUMBERS),
        ((lax.abs,), (*SIGNED, *INEXACT)),
        ((lax.floor, lax.ceil, lax.round, to_even, lax.is_finite, jnp.signbit), FLOATS),
        ((lax.real, lax.imag, lax.conj), COMPLEX),
        ((lax.clz, lax.population_count, lax.bitwise_not), INTS),
    ):
        dtype = draw.pick(types)
        yield program(
            f"exact {dtype}", lambda x, fs=functions: [f(x) for f in fs], draw.edges(dtype)
        )


@family
def binary(draw):
    shifts = lax.shift_left, lax.shift_right_logical, lax.shift_right_arithmetic
    for name, functions, types in (
        ("sums", (lax.add, lax.sub, lax.mul), NUMBERS),
        ("extremes", (lax.max, lax.min), ALL),
        ("comparisons", (lax.eq, lax.ne, jnp.less, jnp.less_equal, jnp.greater), ALL),
        ("quotients", (lax.div, lax.rem, jnp.floor_divide, jnp.remainder), INTS),
        ("fractions", (lax.div, lax.rem, lax.atan2, lax.nextafter), FLOATS),
        ("shifts", shifts, INTS),
        ("logic", (lax.bitwise_and, lax.bitwise_or, lax.bitwise_xor), (*INTS, "bool")),
    ):
        dtype = draw.pick(types)
        pair = draw.pairs(dtype) if name != "fractions" else (draw.array(9, dtype) for _ in "xy")
        yield program(f"{name} {dtype}", lambda x, y, fs=functions: [f(x, y) for f in fs], *pair)
    dtype = draw.pick(INEXACT)
    yield program(f"pow {dtype}", lax.pow, draw.array(9, dtype), draw.array(9, dtype))
    dtype = draw.pick(REAL)
    shape = draw.pick([(), (2, 3)])
    bounds = draw.array(shape, dtype), draw.array((2, 3), dtype), draw.array(shape, dtype)
    yield program(f"clamp {dtype}", lax.clamp, *bounds)
    which = draw.array((2, 3), "int32") % 3
    yield program("select_n", lax.select_n, which, *(draw.array((2, 3), dtype) for _ in range(3)))


@family
def casts(draw):
    source = draw.pick((*REAL, "bool"))
    yield program(f"convert {source}", lambda x: [x.astype(t) for t in ALL], draw.edges(source))
    yield program("saturate", lambda x: [x.astype(t) for t in INTS], draw.edges("float32"))
    source, target = draw.pick(INTS), draw.pick(INTS)
    ratio = np.dtype(target).itemsize // np.dtype(source).itemsize
    x = draw.array((3, ratio) if ratio > 1 else (3,), source)
    yield program(f"bitcast {source} {target}", lambda x: lax.bitcast_convert_type(x, target), x)
    dtype, (exponent, mantissa) = draw.pick(FLOATS), draw.pick([(5, 10), (8, 7), (3, 2), (8, 23)])
    reduced = partial(lax.reduce_precision, exponent_bits=exponent, mantissa_bits=mantissa)
    yield program(f"reduce_precision {dtype}", reduced, draw.edges(dtype))


@family
def moves(draw):
    dtype = draw.pick(ALL)
    x, order = draw.array(draw.ints(3, 1, 4), dtype), draw.order(3)
    pads = [(*draw.ints(2, 0, 2), *draw.ints(1, 0, 2)) for _ in range(2)]
    pads.append((*draw.pick([(-1, 0), (2, -2), (-1, 3)]), *draw.ints(1, 0, 1)))
    yield program(f"pad {dtype}", partial(lax.pad, padding_config=pads), x, draw.array((), dtype))

    def rearranged(x):
        turned = x.transpose(order)
        y = jnp.broadcast_to(turned[:, None], (len(turned), 2, *turned.shape[1:]))
        flipped = jnp.flip(y, (0, 1, 3))
        return y[::2, 1:, :, ::-1], flipped.reshape(-1, 2), jnp.concatenate([y, flipped], order[0])

    yield program(f"rearranged {dtype}", rearranged, x)
    starts = draw.array(3, draw.pick(INTS))
    sizes = [draw.pick(range(size + 1)) or draw.pick((0, 1, 1)) for size in x.shape]
    yield program("dynamic_slice", partial(lax.dynamic_slice, slice_sizes=sizes), x, starts)
    update = draw.array(sizes, dtype)
    yield program("dynamic_update_slice", lax.dynamic_update_slice, x, update, starts)
    yield program("update", lambda x, y: lax.dynamic_update_slice(x, y, starts), x, update)
    dtype = draw.pick(NUMBERS)
    yield program(f"iota {dtype}", lambda: lax.broadcasted_iota(dtype, x.shape, order[0]))


def _windows(draw, is_unique=False):
    """An operand's shape, indices, the windows' sizes, and the five kinds of dimension numbers."""
    shape, order = draw.ints(3, 1, 4), draw.order(3)
    batching = order[:1] if draw.flag() and not is_unique else ()
    mapped = order[len(batching) :][: draw.pick((1, 2, 3))]
    window = [1 if a in batching else draw.pick((1, n, max(n - 1, 1))) for a, n in enumerate(shape)]
    dropped = tuple(a for a in range(3) if window[a] == 1 and a not in batching and draw.flag())
    batch = [
        *(shape[a] for a in batching),
        *draw.ints(draw.pick((0, 1, 2)) * (not is_unique), 1, 3),
    ]
    indices = draw.rng.integers(-1, 4, (*batch, len(mapped))).astype(draw.pick(INTS))
    spans = [window[a] for a in range(3) if a not in (*dropped, *batching)]
    places = tuple(sorted(draw.order(len(batch) + len(spans))[: len(spans)]))
    for place, span in zip(places, spans):
        batch.insert(place, span)
    return shape, indices, window, batch, (places, dropped, mapped, batching, (0,) * len(batching))


@family
def indexing(draw):
    for _ in range(3):
        shape, indices, window, _, numbers = _windows(draw)
        numbers = lax.GatherDimensionNumbers(*numbers)
        mode = draw.pick(("clip", "fill", "promise_in_bounds"))
        gather = partial(lax.gather, dimension_numbers=numbers, slice_sizes=window, mode=mode)
        yield program(f"gather {numbers}", gather, draw.array(shape, draw.pick(ALL)), indices)
    for name in (
        "scatter",
        "scatter_add",
        "scatter_mul",
        "scatter_max",
        "scatter_min",
        "scatter_sub",
    ):
        shape, indices, _, sizes, numbers = _windows(draw, is_unique=name == "scatter")
        dtype = draw.pick(ALL if name in ("scatter", "scatter_max", "scatter_min") else NUMBERS)
        numbers = lax.ScatterDimensionNumbers(*numbers)
        scatter = partial(getattr(lax, name), dimension_numbers=numbers)
        operands = draw.array(shape, dtype), indices, draw.array(sizes, dtype)
        yield program(f"{name} {dtype} {numbers}", scatter, *operands)
    x, at = draw.array((4, 5)), draw.array((4, 2), "int32")
    yield program("take", lambda x, i: (jnp.take(x, i, 0), jnp.take_along_axis(x, i, 1)), x, at)
    yield program("apply", lambda x, i: x.at[i[0]].apply(jnp.sin), x, at)


@family
def reductions(draw):
    dtype, axes = draw.pick(ALL), draw.order(3)[: draw.pick((1, 2, 3))]
    x = draw.array(draw.ints(3, 1, 4), dtype)
    kinds = (jnp.sum, jnp.max, jnp.min, jnp.any, jnp.all, jnp.mean)
    yield program(f"reduce {dtype}", lambda x: [f(x, axes) for f in kinds] + [x.prod(axes[0])], x)
    dtype = draw.pick((*REAL, "bool"))
    pairs = np.stack(draw.pairs(dtype), -1)
    yield program(f"argmax {dtype}", lambda x: (x.argmax(-1), x.argmin(0), x[:5].argmax()), pairs)
    words = draw.array((draw.pick((3, 45)), 2), draw.pick(INTS))
    yield program("xor", lambda x: (lax.reduce_xor(x, (0,)), lax.reduce_or(x, (1,))), words)

    def both(x, y):
        initial = np.float32(3), np.int32(0)
        return lax.reduce((x, y), initial, lambda p, q: (lax.max(p[0], q[0]), p[1] + q[1]), (0,))

    yield program("variadic", both, draw.array((19, 2)), draw.array((19, 2), "int32"))
    yield program(
        "offset", lambda x: lax.reduce(x, np.float32(1), lax.max, (1,)), draw.array((3, 2))
    )
    dtype, options = draw.pick(NUMBERS), {"axis": draw.pick((0, 1)), "reverse": draw.flag()}
    for name in ("cumsum", "cumprod", "cummax", "cumlogsumexp"):
        x = draw.array((5, 3), draw.pick(FLOATS) if name == "cumlogsumexp" else dtype)
        yield program(f"{name} {x.dtype}", partial(getattr(lax, name), **options), x)


@family
def windows(draw):
    for _ in range(4):
        rank = draw.pick((1, 2, 3, 4, 4, 5))
        name, dtype = draw.pick(("add", "max", "min")), draw.pick(("float32", draw.pick(NUMBERS)))
        x = draw.array(draw.ints(rank, 3, 5), dtype)
        moving = draw.order(rank)[: draw.pick((1, 2, 3))]
        size, strides, spread, dilation = (
            [draw.pick(choices) if axis in moving else 1 for axis in range(rank)]
            for choices in ((1, 2, 3), (1, 2), (1, 1, 1, 2), (1, 1, 1, 2))
        )
        explicit = [draw.ints(2, 0, 1) if axis in moving else (0, 0) for axis in range(rank)]
        padding = draw.pick(("SAME", "VALID", explicit))
        least, most = (
            (-np.inf, np.inf) if dtype in INEXACT else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        )
        initial = np.array({"add": 0, "max": least, "min": most}[name], x.dtype)
        window = size, strides, padding, spread, dilation

        def pool(x, initial=initial, name=name, window=window):
            inputs = [x, jnp.maximum(x, 0)] if x.dtype == "float32" else [x]
            return [lax.reduce_window(y, initial, getattr(lax, name), *window) for y in inputs]

        yield program(f"{name} {dtype} {window}", pool, x)
    window = (1, 3, 2, 1), (1, *draw.ints(2, 1, 2), 1), draw.pick(("SAME", "VALID"))

    def average(x):
        total = partial(lax.reduce_window, init_value=0.0, computation=lax.add)
        given = dict(zip(("window_dimensions", "window_strides", "padding"), window))
        return total(x, **given) / total(jnp.ones_like(x[:1, ..., :1]), **given), total(
            x, **given
        ) / 6

    def largest(x):
        return lax.reduce_window(x, -np.inf, lax.max, *window)

    x = draw.array((2, 5, 4, 3))
    yield program(f"average {window}", average, x)
    yield program(
        f"select_and_scatter {window}", jax.grad(lambda x: jnp.sin(largest(x)).sum()), x.round()
    )
    yield program(f"select_and_gather {window}", lambda x: jax.jvp(largest, (x,), (x * x,)), x)


@family
def products(draw):
    for _ in range(4):
        sizes = dict(zip("abcdef", draw.ints(6, 1, 3)))
        batch, summed = "ab"[: draw.pick((0, 0, 1, 2))], "cd"[: draw.pick((0, 1, 1, 2))]
        terms = [
            draw.rng.permutation([*batch, *summed, *free[: draw.pick((0, 1, 1))]]).tolist()
            for free in "ef"
        ]
        numbers = [
            [[term.index(name) for name in kind] for term in terms] for kind in (summed, batch)
        ]
        dtype = draw.pick(("float32", draw.pick(ALL)))
        wide = {"int8": "int32", "bfloat16": "float32"}.get(dtype) if draw.flag() else None
        dot = partial(lax.dot_general, dimension_numbers=numbers, preferred_element_type=wide)
        operands = [draw.array([sizes[name] for name in term], dtype) for term in terms]
        yield program(f"dot_general {dtype} {numbers}", dot, *operands)


@family
def convolutions(draw):
    for _ in range(5):
        rank = draw.pick((0, 1, 2, 2, 2, 3))
        dtype = draw.pick(("float32", "float32", draw.pick((*INEXACT, "int8", "int32"))))
        features, batches = draw.pick([(1, 1), (1, 1), (2, 1), (3, 1), (1, 2)])
        if not rank:  # An older XLA ignores the groups then.
            features = batches = 1
        inputs, outputs = draw.ints(2, 1, 2)
        shapes = (
            (batches * draw.pick((1, 2)), features * inputs, *draw.ints(rank, 4, 6)),
            (features * batches * outputs, inputs, *draw.ints(rank, 1, 3)),
        )
        orders = [draw.order(rank + 2) for _ in range(3)]
        ones = (1,) * rank
        strides, spread, dilation = (
            draw.pick((ones, ones, draw.ints(rank, 1, 3)[:rank])) for _ in "sld"
        )
        padding = [draw.ints(2, -1, 2) for _ in range(rank)]
        options = {
            "window_strides": strides,
            "padding": draw.pick(("SAME", "VALID", padding)) if spread == ones else padding,
            "lhs_dilation": spread,
            "rhs_dilation": dilation,
            "dimension_numbers": lax.ConvDimensionNumbers(*orders),
            "feature_group_count": features,
            "batch_group_count": batches,
        }
        operands = [draw.array(s, dtype).transpose(np.argsort(o)) for s, o in zip(shapes, orders)]
        yield program(f"{dtype} {options}", partial(lax.conv_general_dilated, **options), *operands)
    options = {"strides": draw.ints(2, 1, 3), "padding": draw.pick(("SAME", "VALID"))}
    operands = draw.array((2, 3, 4, 2)), draw.array((*draw.ints(2, 1, 4), 2, 3))
    yield program(
        f"transposed {options}",
        partial(lax.conv_transpose, **options),
        *operands,
        shapes=("b, h, _, _",),
    )


@family
def sorting(draw):
    dtype, axis = draw.pick(ALL), draw.pick((0, 1))
    x = draw.rng.permutation(draw.pairs(dtype)[0].ravel()).reshape(draw.pairs(dtype)[0].shape)
    yield program(
        f"sort {dtype}", lambda x: (jnp.sort(x, axis), x.argsort(axis, descending=True)), x
    )
    keys = [draw.array((3, 8), t) for t in ("bool", draw.pick(REAL), "float32")]
    yield program("keys", lambda *keys: lax.sort(keys, num_keys=2), *keys)
    dtype = draw.pick(REAL)
    x = draw.edges(dtype)
    yield program(f"top_k {dtype}", partial(lax.top_k, k=5), x[np.signbit(x) | (x != 0)])
    yield program(
        "approx", lambda x: (lax.approx_max_k(x, 2), lax.approx_min_k(x, 3, 0)), draw.array((5, 6))
    )


@family
def linear_algebra(draw):
    dtype, batch = draw.pick(("float64", "complex128")), draw.pick([(), (2,)])
    a, tall = (
        draw.array((*batch, 3, 3), dtype),
        draw.array((*batch, *draw.pick([(4, 3), (3, 4)])), dtype),
    )
    gram = a @ a.conj().swapaxes(-1, -2)
    flags = {
        name: draw.flag()
        for name in ("left_side", "lower", "transpose_a", "conjugate_a", "unit_diagonal")
    }
    yield program(
        f"triangular_solve {flags}", partial(lax.linalg.triangular_solve, **flags), a, gram
    )
    yield program("cholesky", lambda x: (jnp.linalg.cholesky(x), jnp.linalg.cholesky(-x)), gram)
    yield program(
        "lu",
        lambda x, y: (lax.linalg.lu(y), jnp.linalg.inv(x), jnp.linalg.slogdet(0 * x)[0]),
        a,
        tall,
    )
    yield program("qr", lambda x: (jnp.linalg.qr(x), jnp.linalg.qr(x, "complete")), tall)
    yield program("eigh", lambda x: [jnp.abs(part) for part in jnp.linalg.eigh(x)], gram)
    yield program("svd", lambda x: (jnp.linalg.pinv(x), jnp.linalg.svdvals(x)), tall)
    x, axes = (
        draw.array((2, 3, 4, 5), draw.pick(("float32", "float64"))),
        range(-draw.pick((1, 2, 3)), 0),
    )

    def fourier(x):
        whole, half = jnp.fft.fftn(x, axes=axes), jnp.fft.rfftn(x, axes=axes)
        return whole, half, jnp.fft.ifftn(whole * 1j, axes=axes), jnp.fft.irfftn(half, axes=axes)

    yield program(f"fft {x.dtype}", fourier, x)


@family
def randomness(draw):
    key = draw.rng.integers(2**32, size=2, dtype=np.uint32)
    yield program(
        "normal", lambda key: jax.random.normal(jax.random.split(key)[1], (5,), "float32"), key
    )
    for algorithm in lax.RandomAlgorithm:
        shape, dtype = draw.ints(draw.pick((0, 1, 2, 3)), 1, 5), draw.pick(INTS[4:])
        state = draw.pick(
            [np.array([7, 2**64 - 2], np.uint64), draw.rng.integers(2**32, size=4, dtype=np.uint32)]
        )
        generate = partial(lax.rng_bit_generator, shape=shape, dtype=dtype, algorithm=algorithm)
        yield program(f"{algorithm.name} {dtype} {shape}", generate, state)


@family
def control(draw):
    x, w, index = draw.array((3, 4)), draw.array((4, 4)), draw.array((), "int32")

    def nested(x, w, index):
        def step(state, row):
            mixed = lax.switch(index, [jnp.sin, lambda y: y @ w, lambda y: w[0]], state + row)
            return lax.cond(row[0] > 0, jnp.tanh, jnp.negative, mixed), mixed.sum()

        shrunk = lax.while_loop(lambda y: jnp.abs(y).max() > jnp.abs(w).min(), lambda y: y / 2, x)
        return lax.scan(step, w[1], x, reverse=True), shrunk

    yield program("nested", nested, x, w, index, shapes=draw.pick([(), ("n, _",)]))


@family
def layers(draw):
    x, nn = draw.array((2, 3, 8)), jax.nn
    names = "relu relu6 elu selu celu silu sigmoid softplus log_sigmoid leaky_relu hard_swish mish"
    yield program("activations", all_of(nn, names), x, shapes=("b, ...",))
    axis = draw.pick((0, 1, 2))
    yield program(
        "softmax",
        lambda x: (nn.softmax(x, axis), nn.log_softmax(x, axis), nn.logsumexp(x, axis)),
        x,
    )
    yield program(
        "gelu",
        lambda x: (nn.gelu(x), nn.gelu(x, False), nn.standardize(x, axis)),
        x,
        shapes=("b, ...",),
    )
    heads = draw.array((2, 3, 2, 4))
    yield program(
        "attention",
        lambda x: nn.dot_product_attention(x, x, x, is_causal=True),
        heads,
        shapes=("b, t, ...",),
    )


@family
def dynamic(draw):
    x, words = draw.array((*draw.ints(2, 1, 5), 4)), draw.array((draw.pick((1, 20)), 2), "int32")
    filters = draw.array((3, 4, 2))
    for name, function in {
        "reshape": lambda x: (
            x.reshape(-1, 2),
            x.reshape(x.shape[1], -1),
            jnp.tile(x, (2, 1, 1)),
            x.T.ravel(),
        ),
        "slices": lambda x: (x[::2, 1:], x[:, -1], x[::-1], jnp.roll(x, 1, 1), x.at[:, 0].set(7)),
        "pads": lambda x: (
            jnp.pad(x, ((0, x.shape[1]), (1, 0), (0, 0))),
            lax.pad(x, x[0, 0, 0], [(1, -1, 1)] * 3),
        ),
        "sums": lambda x: (
            x.mean(1),
            x.cumsum(1),
            lax.cummax(x, 0, reverse=True),
            x.argmax(1),
            x.var((0, 1)),
        ),
        "masks": lambda x: (
            jnp.tril(jnp.ones((x.shape[1],) * 2, x.dtype)) @ x
            + jnp.arange(x.shape[0])[:, None, None]
        ),
        "sort": lambda x: (jnp.sort(x, 1), lax.top_k(x[..., 0], x.shape[1])),
        "pools": lambda x: lax.reduce_window(x, -np.inf, lax.max, (1, 3, 1), (1, 2, 1), "SAME"),
        "convolution": lambda x: lax.conv_general_dilated(
            x, filters, (2,), "SAME", dimension_numbers=("NWC", "WIO", "NWC")
        ),
        "scatter": lambda x: x.at[words[:, 0]].add(1.0)[words[:, 1]],
        "factors": lambda x: (jnp.linalg.svdvals(x[:, :1]), jnp.linalg.qr(x[:, :1].swapaxes(1, 2))),
        "solve": lambda x: jnp.linalg.solve(
            x.swapaxes(1, 2) @ x + 9 * jnp.eye(4), x.swapaxes(1, 2)
        ),
    }.items():
        yield program(name, function, x, shapes=("b, n, _",))
    yield program("xor", lambda x: lax.reduce_xor(x, (0,)), words, shapes=("n, _",))


@family
def quantized(draw):
    """TensorFlow has no arithmetic in these types. They come as constants, or packed in words."""
    x, words = draw.array((8,)), draw.array((4,), draw.pick(("uint8", "int8", "int32")))

    def computed(dtype, x):
        y, z = x.astype(dtype), x[::-1].astype(dtype)
        results = y + z, y * z, lax.max(y, z), jnp.where(y > z, y, -y)
        return [result.astype("float32") for result in results]

    for dtype in ("int4", "float8_e4m3fn", "float8_e5m2"):
        yield program(dtype, partial(computed, dtype), x)
    yield program(
        "unpacked",
        lambda x: [lax.bitcast_convert_type(x, t).astype("float32") for t in ("int4", "uint4")],
        words,
    )


def _steps(draw, x, index):
    """Ways to go on from `x`, whatever its sizes are."""
    axis, other = draw.ints(2, 0, x.ndim - 1)
    size, keeps, order = x.shape[axis], draw.flag(), draw.order(x.ndim)
    places = lax.broadcasted_iota(x.dtype, x.shape, other)
    matrix = jnp.cos(jnp.arange(size * 2, dtype=x.dtype)).reshape(size, 2)
    rest, batch = [at for at in order if at != axis], draw.pick((0, 1, 2, 3, 4))
    spread = jnp.broadcast_to(x.max(other, keepdims=True), x.shape)
    return [
        lambda: x.transpose(order),
        lambda: jnp.expand_dims(x, axis),
        lambda: jnp.repeat(jnp.expand_dims(x, axis), 2, axis),
        lambda: spread,
        lambda: x.sum(axis, keepdims=keeps),
        lambda: x.mean(tuple({axis, other}), keepdims=keeps),
        lambda: x - x.mean(axis, keepdims=True) + places,
        lambda: jnp.where(places > 0, spread, x),
        lambda: jax.nn.softmax(x, axis),
        lambda: jnp.flip(x, axis).cumsum(other),
        lambda: lax.slice_in_dim(x, 0, size, 2, axis),
        lambda: lax.dynamic_index_in_dim(x, index[0], axis, keeps),
        lambda: lax.dynamic_update_index_in_dim(x, x.max(axis), index[1], axis),
        lambda: jnp.concatenate([x, draw.pick((spread, places, -x))][:: 1 if keeps else -1], axis),
        lambda: lax.collapse(x, min(axis, other), max(axis, other) + 1),
        lambda: jnp.take(x, index, axis, mode="clip"),
        lambda: x.at[(slice(None),) * axis + (index,)].add(1.0),
        lambda: jnp.tensordot(x, matrix, (axis, 0)),
        lambda: jnp.tensordot(matrix, x, (0, axis)),
        lambda: lax.dot_general(x, spread, (([axis], [axis]), (rest[batch // 4 :],) * 2)),
        lambda: (x + 50 * places).argmax(other, keepdims=keeps).astype(x.dtype),
        lambda: jnp.sort(x, axis),
    ]


def _chain(seed, x, index):
    draw, results = Draw(seed), []
    for _ in range(8):
        x = draw.pick(_steps(draw, x, index))()
        x = x[None] if not x.ndim else x.sum(0) if x.ndim > 5 else x
        results.append(x)
    return results


@family
def chains(draw):
    """Ops on operands whose broadcasts and transposes have been put off."""
    for seed in draw.ints(6, 0, 10**6):
        x = draw.array(draw.ints(3, 1, 3), "float64")
        shapes = draw.pick([(), ("b, ...",), ("b, _, n",)])
        index = draw.array((2,), "int32")
        yield program(f"chain {seed}", partial(_chain, seed), x, index, shapes=shapes)
