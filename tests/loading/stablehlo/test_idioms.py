"""What JAX spells out becomes TensorFlow's op, and what only looks like it does not."""

from collections import Counter

import numpy as np
import pytest

import pbconv
from pbconv.loading.opening import open_model

pytest.importorskip("jax")

import jax
import jax.numpy as jnp
from jax import lax, nn
from jax_programs import assert_alike, export

RNG = np.random.default_rng(0)
X = RNG.normal(size=(2, 4, 4, 3)).astype(np.float32)
FILTER = RNG.normal(size=(3, 3, 3, 3)).astype(np.float32)
LAYOUT = ("NHWC", "HWIO", "NHWC")
WIDE = ((0, 0), (2, 2), (2, 2), (0, 0))
PLUMBING = {"Const", "EnsureShape", "Shape", "StridedSlice", "GreaterEqual", "Assert", "Pack"}


def ops_of(graph):
    functions = open_model(graph).graph_def.library.function
    return Counter(node.op for f in functions for node in f.node_def if node.op not in PLUMBING)


def summed(x):
    return lax.reduce_window(x, 0.0, lax.add, (1, 3, 3, 1), (1, 1, 1, 1), "SAME")


def largest(x):
    return lax.reduce_window(x, -np.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")


def mean_of(x, axis=-1):
    return x.mean(axis, keepdims=True)


def channels_first(x):
    y = lax.conv(x.transpose(0, 3, 1, 2), FILTER.transpose(3, 2, 0, 1).copy(), (1, 1), "SAME")
    return nn.relu(y + FILTER[0, 0, 0, :, None, None]).transpose(0, 2, 3, 1)


@pytest.mark.parametrize(
    ("function", "ops"),
    [
        (channels_first, "Conv2D BiasAdd Relu"),
        (
            lambda x: lax.conv_general_dilated(
                x, FILTER[:, :, :1], (2, 2), "SAME", None, None, LAYOUT, 3
            ),
            "DepthwiseConv2dNative",
        ),
        (lambda x: lax.conv_transpose(x, FILTER, (2, 2), "SAME"), "Conv2DBackpropInput"),
        (lambda x: x.mean((1, 2)) @ FILTER[0, 0] + FILTER[0, 0, 0], "Mean MatMul BiasAdd"),
        (lambda x: summed(x) / summed(np.ones((1, 4, 4, 1), np.float32)), "AvgPool"),
        (lambda x: largest(nn.relu(x)), "Relu MaxPool"),
        (lambda x: largest(nn.relu(x) / FILTER[0, 0, 0]), "Relu RealDiv MaxPool"),
        (lambda x: nn.softmax(nn.relu6(x)), "Relu6 Softmax"),
        (lambda x: nn.log_softmax(nn.sigmoid(nn.elu(x))), "Elu Sigmoid LogSoftmax"),
        (lambda x: nn.softplus(lax.erfc(x)).cumsum(1), "Erfc Softplus Cumsum"),
        (
            lambda x: jnp.maximum(0, mean_of(x * x) - mean_of(x) * mean_of(x)),
            "Mean SquaredDifference Mean",
        ),
    ],
)
def test_the_graph_is_tensorflows(function, ops):
    assert ops_of(export(function, X, shapes=("b, ...",))) == Counter(ops.split())


def test_a_loop_keeps_in_a_list_only_the_rows_that_it_never_reads():
    def step(state):
        at, _, read, _ = state
        row = X[0] * at + read.sum(0)
        return at + 1, *(lax.dynamic_update_index_in_dim(y, row, at, 0) for y in state[1:])

    def loop(x):
        return lax.while_loop(lambda s: (s[0] < 3) & (s[3].max() < 99), step, (0, x, x, x))[1:]

    graph = export(loop, X, shapes=("b, ...",))
    assert [ops_of(graph)[op] for op in ("TensorListSetItem", "TensorScatterUpdate")] == [1, 2]
    results = pbconv.load(graph).run({"x0": X}, ["y:0", "y:1", "y:2"])
    for found, expected in zip(results.values(), loop(X), strict=True):
        assert_alike(found, np.asarray(expected))


def test_layer_norm_and_gelu_are_one_op_each_in_onnx(tmp_path):
    onnx = pytest.importorskip("onnx")

    def block(x):
        scale = lax.rsqrt(x.var(-1, keepdims=True) + 1e-3) * FILTER[0, 0, 0]
        return nn.gelu((x - mean_of(x)) * scale + FILTER[0, 0, 1], approximate=False)

    graph, path = export(block, X, shapes=("b, ...",)), tmp_path / "a.onnx"
    pbconv.export(graph, path, outputs=["y"], input_shapes={"x0": X.shape}, verify=False)
    ops = [node.op_type for node in onnx.load(path).graph.node if node.op_type != "Identity"]
    assert ops == ["LayerNormalization", "Gelu"]


def test_near_misses_stay_as_they_are():
    def nearly(x):
        growth, size = jnp.exp(x - x.max(1, keepdims=True)), jnp.abs(x)
        steps = jnp.where(x < 0, 2.0, jnp.where(x < 3, 0.0, jnp.where(x < 4, x, 1.0)))
        pairs = jnp.maximum(x, 0) + 0, lax.broadcasted_iota(np.int32, x.shape, 1)
        last = lax.reduce(
            pairs,
            (np.float32(-np.inf), np.int32(0)),
            lambda p, q: (lax.max(p[0], q[0]), lax.max(p[1], q[1])),
            (1,),
        )
        return [
            growth / growth.sum(2, keepdims=True),
            x - jnp.log(growth.sum(1, keepdims=True)),
            2 / (1 + jnp.exp(-x)),
            jnp.minimum(jnp.maximum(x, 0), 0.5),
            x.sum(1) / 3,
            jnp.where(x > 0, x, jnp.expm1(jnp.where(x > -1, 0, x))),
            jnp.where(size < 1, 1 - x, steps),
            jnp.maximum(0, mean_of(x * x, 1) - mean_of(x, 2) * mean_of(x, 2)),
            summed(x) / np.full((1, 4, 4, 1), [[4], [6], [6], [4]], np.float32),
            jnp.logaddexp(x, 1),
            largest(jnp.log(x)),
            largest(jnp.where(x > 1, nn.relu(x), -np.inf)),
            largest(jnp.log(nn.relu(x))),
            largest(-1 / nn.relu(x)),
            largest(nn.relu(x) + x),
            lax.reduce_window(nn.relu(x), -np.inf, lax.max, (1, 2, 2, 1), (1,) * 4, WIDE),
            summed(x) / 9 * 1.2 / 1,
            last[1],
        ]

    graph = export(nearly, X)
    raised = "Softmax LogSoftmax Sigmoid Relu6 Elu Softplus Erfc SquaredDifference ArgMax MaxPool"
    assert not ops_of(graph).keys() & set(raised.split())
    expected = {f"y:{at}": np.asarray(y) for at, y in enumerate(jax.jit(nearly)(X))}
    for name, found in pbconv.load(graph).run({"x0": X}, list(expected)).items():
        assert_alike(found, expected[name])


@pytest.mark.parametrize("strides", [(1, 1, 1, 1), (1, 1, 2, 1)])
def test_sums_of_windows_count_exactly(strides):
    def count(x):
        return lax.reduce_window(x, 0.0, lax.add, (1, 7, 7, 1), strides, "SAME")

    mask = np.random.default_rng(0).integers(0, 4, (1, 9, 9, 2)).astype(np.float32)
    found = pbconv.load(export(count, mask)).run({"x0": mask}, ["y"])["y"]
    np.testing.assert_array_equal(found, count(mask))


@pytest.mark.parametrize(("count", "bitcasts"), [(9, 0), (8, 1)])
def test_random_floats_need_no_bitcast(count, bitcasts):
    def floats(x):
        return lax.bitcast_convert_type((x >> count) | 0x3F800000, np.float32)

    words = np.array([0, 512, 2**31 + 12345, 2**32 - 1], np.uint32)
    graph = export(floats, words)
    assert ops_of(graph)["Bitcast"] == bitcasts
    np.testing.assert_array_equal(pbconv.load(graph).run({"x0": words}, ["y"])["y"], floats(words))
