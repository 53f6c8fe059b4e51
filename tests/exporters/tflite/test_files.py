"""What a file is made of. `export` itself compares each with the original."""

import numpy as np
import pytest
from exported import needs_runtime, run_file
from networks import Network
from saved import SAVED, recorded
from sketches import FLOAT, INT

import pbconv
from pbconv.exporters.tflite.flatbuffer import litert

needs_runtime("tflite")
schema, Interpreter = litert("schema_py_generated"), litert("interpreter").Interpreter

OPS = {code: name for name, code in vars(schema.BuiltinOperator).items()}


class File:
    def __init__(self, net, outputs, path, **options):
        self.done = pbconv.export(net.wire(), path, to="tflite", outputs=outputs, **options)
        assert not self.done.unverified
        self.data = path.read_bytes()
        self.model = schema.ModelT.InitFromPackedBuf(self.data)
        codes = self.model.operatorCodes
        self.versions = {OPS[code.builtinCode]: code.version for code in codes}
        self.ops = [
            OPS[codes[x.opcodeIndex].builtinCode] for x in self.model.subgraphs[0].operators
        ]


@pytest.fixture
def written(tmp_path):
    return lambda net, *outputs, **options: File(net, outputs, tmp_path / "model", **options)


@pytest.fixture
def net():
    return Network(0, (2, 12, 12, 16))


def dense(net, x, made=6):
    rows = net.add("Reshape", x, [-1, 16])
    return net.add("Reshape", net.add("MatMul", rows, net.values(16, made)), [-1, 12, 12, made])


@pytest.mark.parametrize(
    ("product", "channels", "ops"),
    [
        (lambda net: net.conv("x", (3, 3), 4), 4, ["CONV_2D"]),
        (
            lambda net: net.conv("x", (3, 3), 1, op="DepthwiseConv2dNative"),
            16,
            ["DEPTHWISE_CONV_2D"],
        ),
        (lambda net: dense(net, "x"), 6, ["RESHAPE", "FULLY_CONNECTED", "RESHAPE"]),
        (lambda net: net.add("BatchMatMulV2", "x", net.values(16, 5)), 5, ["FULLY_CONNECTED"]),
    ],
)
def test_a_batch_norm_and_an_activation_join_their_product(net, written, product, channels, ops):
    biased = net.add("BiasAdd", product(net), net.values(channels))
    assert written(net, net.add("Relu6", net.batch_norm(biased, channels))).ops == ops


def test_an_activation_joins_arithmetic(net, written):
    assert written(net, net.add("Relu", net.add("Mul", "x", "x"))).ops == ["MUL"]


def test_nothing_is_fused_over_a_tensor_that_is_read_again(net, written):
    conv = net.conv("x", (1, 1), 4)
    assert written(net, conv, net.add("Relu", conv)).ops == ["CONV_2D", "RELU"]


def test_a_bias_does_not_join_after_the_activation(net, written):
    active = net.add("Relu", net.conv("x", (1, 1), 4))
    assert written(net, net.add("AddV2", active, net.values(4))).ops == ["CONV_2D", "ADD"]


@pytest.mark.parametrize("shape", [(12, 1), (12, 12), (1, 1, 1, 1, 12)])
def test_a_constant_that_is_not_by_channel_is_no_bias(net, written, shape):
    total = net.add("AddV2", net.conv("x", (1, 1), 12), net.values(*shape))
    assert written(net, total).ops == ["CONV_2D", "ADD"]


def test_a_bias_does_not_cross_a_reshape_that_regroups_the_channels(net, written):
    regrouped = net.add("Reshape", net.conv("x", (1, 1), 4), [-1, 8])
    assert written(net, net.add("AddV2", regrouped, net.values(8))).ops[-1] == "ADD"


@pytest.mark.parametrize(("pads", "ops"), [((1, 1), ["CONV_2D"]), ((2, 0), ["PAD", "CONV_2D"])])
def test_explicit_padding(net, written, pads, ops):
    attrs = {"padding": "EXPLICIT", "explicit_paddings": (0, 0, *pads, *pads, 0, 0)}
    assert written(net, net.conv("x", (3, 3), 4, **attrs)).ops == ops


def test_channels_first(net, written):
    y = net.conv(net.conv("x", (3, 3), 4, data_format="NCHW"), (1, 1), 4, data_format="NCHW")
    assert written(net, y).ops == ["TRANSPOSE", "CONV_2D", "CONV_2D", "TRANSPOSE"]


def test_dilation_takes_the_version_that_has_it(net, written):
    plain = net.conv("x", (3, 3), 1, op="DepthwiseConv2dNative")
    assert written(net, plain).versions == {"DEPTHWISE_CONV_2D": 1}
    spread = net.add("SpaceToBatchND", "x", [2, 2], [[2, 2], [2, 2]])
    conv = net.conv(spread, (3, 3), 1, op="DepthwiseConv2dNative", padding="VALID")
    dilated = net.add("BatchToSpaceND", conv, [2, 2], [[0, 0], [0, 0]])
    assert written(net, dilated).versions == {"DEPTHWISE_CONV_2D": 2}


def test_idioms_become_their_ops(net, written):
    leak = net.add("Mul", "x", net.values(16))
    prelu = net.add("Select", net.add("Greater", "x", 0.0), "x", leak)
    assert written(net, net.gelu(prelu)).ops == ["PRELU", "GELU"]


def test_buffers_are_aligned(net, written):
    file = written(net, net.conv(net.conv("x", (1, 1), 3), (3, 1), 5))
    start = np.frombuffer(file.data, np.uint8).ctypes.data
    offsets = [x.data.ctypes.data - start for x in file.model.buffers if x.data is not None]
    assert len(offsets) == 5 and not any(offset % 16 for offset in offsets)


@pytest.mark.parametrize(
    ("weights", "share", "error"), [("float16", 0.55, 2e-3), ("int8", 0.32, 5e-2)]
)
def test_smaller_weights(net, written, weights, share, error):
    y = dense(net, net.conv(net.add("Relu", net.conv("x", (3, 3), 128)), (3, 3), 16), 256)
    whole, small = written(net, y), written(net, y, weights=weights)
    assert len(small.data) < share * len(whole.data)
    assert whole.done.error < 1e-5 < small.done.error < error


def test_weights_that_float16_cannot_hold_stay(net, written):
    y = net.add("BatchMatMulV2", "x", net.values(16, 100, scale=1e6))
    assert written(net, y, weights="float16").ops == ["FULLY_CONNECTED"]


def test_a_signature_has_the_keys_and_takes_any_batch(tmp_path):
    pbconv.export(SAVED / "keras_model", path := tmp_path / "model.tflite")
    feeds, expected = recorded("keras_model", "in"), recorded("keras_model", "out")
    run = Interpreter(str(path)).get_signature_runner("serving_default")
    for key, found in run(**feeds).items():
        np.testing.assert_allclose(found, expected.pop(key), 1e-4, 1e-5)
    assert not expected
    assert all(found["shape_signature"][0] == -1 for found in run.get_input_details().values())


def test_a_tf1_loop_becomes_while(net, written):
    def step(count, x):
        return net.add("AddV2", count, net.const(1, after=[count])), net.add("Tanh", x)

    def goes_on(count, _):
        return net.add("Less", count, net.const(3, after=[count]))

    assert (
        "WHILE" in written(net, net.tf1_loop("loop", [net.const(0), "x"], [], goes_on, step)[1]).ops
    )


def test_random_values(net, tmp_path):
    sizes = net.add("Shape", "x", out_type=INT)
    outputs = [net.add(op, sizes, dtype=FLOAT) for op in ("RandomUniform", "RandomStandardNormal")]
    path = tmp_path / "model.tflite"
    assert pbconv.export(net.wire(), path, outputs=outputs).unverified
    uniform, normal = run_file("tflite", path, net.values(9, 12, 12, 16))
    assert uniform.min() >= 0 and uniform.max() < 1
    np.testing.assert_allclose(
        [uniform.mean(), normal.mean(), normal.std()], [0.5, 0, 1], atol=0.05
    )


@pytest.mark.parametrize("seed", range(8))
def test_random_networks(seed, written):
    net = Network(seed).grow(6)
    written(net, net.tensors[-1])


def test_a_tensor_outlives_work_on_a_view_of_it(written):
    net = Network(0)
    doubled = net.add("Mul", net.add("Cast", net.feed("n", FLOAT, (4,)), DstT=INT), 2)
    column = net.add("AddV2", net.add("Reshape", doubled, [4, 1]), [[1], [2], [3], [4]])
    assert "TRANSPOSE" in written(net, net.add("Maximum", net.add("Neg", column), doubled)).ops


def test_a_loop_variable_may_start_empty(written):
    net = Network(0)
    row = net.feed("row", FLOAT, (1, 2))

    def step(count, rows, row, one, _, axis):
        return net.add("AddV2", count, one), net.add("ConcatV2", rows, row, axis)

    def goes_on(count, *rest):
        return net.add("Less", count, rest[-2])

    starts, fixed = [net.const(0), net.const(np.zeros((0, 2)))], [row, *map(net.const, (1, 3, 0))]
    assert "WHILE" in written(net, net.tf1_loop("loop", starts, fixed, goes_on, step)[1]).ops


def min_runtime_version(file):
    (entry,) = file.model.metadata
    assert entry.name == b"min_runtime_version"
    version = file.model.buffers[entry.buffer].data.tobytes().rstrip(b"\0").decode()
    assert version == file.done.min_runtime_version
    return version


def test_the_oldest_runtime_is_written_and_reported(net, written):
    y = dense(net, "x", 128)
    assert min_runtime_version(written(net, y)) == "2.13.0"
    assert min_runtime_version(written(net, y, weights="int8")) == "2.17.0"


def test_a_product_that_broadcasts_rank_5_needs_a_newer_runtime(net, written):
    groups = net.add("Reshape", "x", [-1, 12, 12, 4, 4])
    y = net.add("Mul", groups, net.add("Max", groups, [1, 2, 4], keep_dims=True))
    assert min_runtime_version(written(net, y)) == "2.17.0"


def ranks_of(file, name):
    graph = file.model.subgraphs[0]
    ops = [op for op, found in zip(graph.operators, file.ops) if found == name]
    return {len(graph.tensors[place].shape) for op in ops for place in op.inputs}


@pytest.mark.parametrize("op", ["Mul", "FloorMod"])
def test_integers_of_rank_5_are_not_multiplied_since_old_runtimes_abort(net, written, op):
    x = net.add("Cast", net.add("Reshape", "x", [-1, 12, 12, 4, 4]), DstT=INT)
    assert ranks_of(written(net, net.add(op, x, [3, 4, 5, 6])), "MUL") == {1}


@pytest.mark.parametrize(("dilation", "op"), [(1, "CONV_3D"), (2, "CONV_2D")])
def test_conv_3d_is_never_dilated_since_old_runtimes_abort(net, written, dilation, op):
    x, filters = net.add("Reshape", "x", [-1, 12, 12, 4, 4]), net.values(2, 2, 2, 4, 3)
    window = {"strides": (1,) * 5, "dilations": (1, *[dilation] * 3, 1), "padding": "SAME"}
    ops = written(net, net.add("Conv3D", x, filters, **window)).ops
    assert {name for name in ops if name.startswith("CONV")} == {op}


@pytest.mark.parametrize(("largest", "expanded"), [(1, 2), (7e4, 0)])
def test_a_filter_and_its_bias_are_float16_together(net, written, largest, expanded):
    y = net.add("BiasAdd", net.conv("x", (3, 3), 8), np.array([largest, *[1.0] * 7]))
    assert written(net, y, weights="float16").ops == ["DEQUANTIZE"] * expanded + ["CONV_2D"]


def gate(net, x="x", shift=3.0):
    return net.add("Relu6", net.add("AddV2", x, shift))


@pytest.mark.parametrize(
    "spelling",
    [
        lambda net: net.add("RealDiv", net.add("Mul", "x", gate(net)), 6.0),
        lambda net: net.add("Mul", "x", net.add("Mul", gate(net), 1 / 6)),
        lambda net: net.add("Mul", net.add("RealDiv", gate(net), 6.0), "x"),
    ],
)
def test_hard_swish_is_one_op(net, written, spelling):
    assert written(net, spelling(net)).ops == ["HARD_SWISH"]


@pytest.mark.parametrize(
    "near_miss",
    [
        lambda net: net.add("RealDiv", net.add("Mul", "x", gate(net)), 5.0),
        lambda net: net.add("RealDiv", net.add("Mul", "x", gate(net, shift=2.0)), 6.0),
        lambda net: net.add("RealDiv", net.add("Mul", "x", gate(net, net.add("Neg", "x"))), 6.0),
        lambda net: net.add("Relu", net.add("RealDiv", net.add("Mul", "x", gate(net)), 6.0)),
    ],
)
def test_what_is_not_hard_swish_stays(net, written, near_miss):
    assert "HARD_SWISH" not in written(net, near_miss(net)).ops


@pytest.mark.parametrize(("epsilon", "op"), [(1e-5, "RSQRT"), (0.0, "SQRT")])
def test_rsqrt_is_one_op_where_its_input_cannot_be_zero(net, written, epsilon, op):
    variance = net.add("Mean", net.add("Square", "x"), [3])
    assert op in written(net, net.add("Rsqrt", net.add("AddV2", variance, epsilon))).ops


def test_a_tied_embedding_is_stored_once(written):
    net = Network(0, (2, 3))
    table = net.const(net.values(500, 16))
    ids = net.add("Cast", net.add("Greater", "x", 0.0), DstT=INT)
    logits = net.add("BatchMatMulV2", net.add("GatherV2", table, ids, 0), table, adj_y=True)
    assert len(written(net, logits).data) < 1.1 * 500 * 16 * 4


def test_roots_and_averages_stay_built_in_where_no_threshold_follows(net, written):
    y = net.add("Sqrt", net.add("Mean", net.add("Abs", net.add("Sin", "x")), [3]))
    assert {"SQRT", "MEAN"} <= {*written(net, net.add("Greater", net.add("Tanh", y), 0.5)).ops}


def test_a_window_is_guarded_only_where_its_result_can_be_empty(written):
    net = Network(0)
    image = net.feed("image", FLOAT, (1, None, None, 2))

    def conv(x):
        return net.add("Conv2D", x, net.values(3, 3, 2, 2), strides=(1,) * 4, padding="VALID")

    guarded = ["PAD", "CONV_2D", "STRIDED_SLICE"]
    padded = net.add("Pad", image, [[0, 0], [1, 1], [1, 1], [0, 0]])
    assert written(net, conv(conv(image))).ops == ["CONV_2D", *guarded]
    assert written(net, conv(padded)).ops == ["PAD", "CONV_2D"]
    assert written(net, conv(image), input_shapes={image: (1, 5, 5, 2)}).ops == ["CONV_2D"]
