"""The graph is clean: few Transposes, and ONNX's own ops for layers."""

from pathlib import Path

import numpy as np
import onnx
import pytest
import recordings
from onnx_files import assert_agrees, exported, normal, ops_in, run
from sketches import FLOAT, Sketch

import pbconv
from pbconv.base.dtypes import FLOAT16

SPELLINGS = np.load(Path(__file__).parents[3] / "testdata" / "spellings.npz")
POOL = {"ksize": (1, 2, 2, 1), "strides": (1, 2, 2, 1), "padding": "SAME"}


def conv(s, x, taken=4, made=4, padding="SAME", **names):
    filters = normal(3, 3, taken, made) / 4
    return s.add("Conv2D", x, filters, strides=(1, 1, 1, 1), padding=padding, **names)


def gated(s, x):
    gate = s.add("Reshape", s.add("Mean", x, [1, 2]), [-1, 1, 1, 4])
    return s.add("Mul", x, s.add("Sigmoid", conv(s, gate)))


def halves_swapped(s, x):
    halves = s.add("Split", 3, x, num_split=2)
    return s.add("ConcatV2", f"{halves}:1", halves, -1, N=2)


def as_sequence(s, x):
    rows = s.add("Relu", s.add("Squeeze", s.add("Max", x, [1], keep_dims=True), squeeze_dims=(1,)))
    return s.add("ExpandDims", rows, 1)


def shuffled(s, x):
    groups = s.add("Transpose", s.add("Reshape", x, [-1, 8, 6, 2, 2]), [0, 1, 2, 4, 3])
    return s.add("Reshape", s.add("Relu", groups), [-1, 8, 6, 4])


def normalized_by_group(s, x):
    groups = s.add("Reshape", x, [-1, 8, 6, 2, 2])
    centered = s.add("Sub", groups, s.add("Mean", groups, [1, 2, 4], keep_dims=True))
    return s.add("Reshape", centered, [-1, 8, 6, 4])


def repeated(s, x):
    rows = s.add("Tile", s.add("ExpandDims", x, 2), [1, 1, 2, 1, 1])
    return s.add("Reshape", rows, [-1, 16, 6, 4])


BETWEEN = {
    "groups": normalized_by_group,
    "repeat": repeated,
    "bias": lambda s, x: s.add("Relu6", s.add("BiasAdd", x, normal(4))),
    "residual": lambda s, x: s.add("AddV2", x, "x"),
    "pool": lambda s, x: s.add("AvgPool", s.add("MaxPool", x, **POOL), **POOL),
    "pad": lambda s, x: s.add("MirrorPad", x, [[0, 0], [1, 2], [2, 0], [0, 0]], mode="SYMMETRIC"),
    "slice": lambda s, x: s.add("Slice", x, [0, 1, 2, 0], [-1, 4, -1, 4]),
    "tile": lambda s, x: s.add("Tile", x, [1, 2, 3, 1]),
    "nearest": lambda s, x: s.add("ResizeNearestNeighbor", x, [16, 12], half_pixel_centers=True),
    "uneven": lambda s, x: s.add("ResizeNearestNeighbor", x, [11, 5]),
    "bilinear": lambda s, x: s.add("ResizeBilinear", x, [11, 5], align_corners=True),
    "blocks": lambda s, x: s.add(
        "DepthToSpace", s.add("SpaceToDepth", x, block_size=2), block_size=2
    ),
    "scale": lambda s, x: s.add("AddV2", s.add("Mul", s.add("Relu", x), normal(4)), normal(1, 4)),
    "rows": lambda s, x: s.add("StridedSlice", x, [0, 1], [0, 7], [1, 2], begin_mask=1, end_mask=1),
    "stack": lambda s, x: s.add("Sum", s.add("Pack", x, s.add("Neg", x), axis=1, N=2), 1),
    "gate": gated,
    "split": halves_swapped,
    "sequence": as_sequence,
}


def network(between="bias"):
    s = Sketch()
    middle = BETWEEN[between](s, conv(s, s.feed("x", FLOAT, (None, 8, 6, 4)), name="first"))
    conv(s, middle, name="y")
    return s


@pytest.mark.parametrize("between", BETWEEN)
def test_a_network_has_one_transpose_at_each_end(between, tmp_path):
    feeds = [normal(1, 8, 6, 4)], [normal(3, 8, 6, 4)]
    assert assert_agrees(network(between), ["y"], tmp_path, *feeds)["Transpose"] == 2


def test_softmax_stays_on_the_last_axis(tmp_path):
    s = Sketch()
    y = s.add("Softmax", conv(s, s.feed("x", FLOAT, (None, 8, 6, 4))))
    assert assert_agrees(s, [y], tmp_path, [normal(3, 8, 6, 4)])["Transpose"] == 2
    last = onnx.load(tmp_path / "model.onnx").graph.node[-1]
    assert (last.op_type, last.attribute[0].i) == ("Softmax", -1)


def test_a_scale_and_shift_of_channels_is_a_batch_normalization(tmp_path):
    feeds = [normal(2, 8, 6, 4)], [normal(0, 8, 6, 4)]
    assert assert_agrees(network("scale"), ["y"], tmp_path, *feeds)["BatchNormalization"] == 1


def clipped(s, x, shift=3.0):
    return s.add("Relu6", s.add("AddV2", x, shift))


HARD = {
    "sigmoid": (lambda s, x: s.add("Mul", 1 / 6, clipped(s, x)), "HardSigmoid"),
    "gate first": (lambda s, x: s.add("Mul", s.add("RealDiv", clipped(s, x), 6.0), x), "HardSwish"),
    "sixth last": (lambda s, x: s.add("RealDiv", s.add("Mul", x, clipped(s, x)), 6.0), "HardSwish"),
    "other shift": (lambda s, x: s.add("RealDiv", clipped(s, x, 2.0), 6.0), "Clip"),
    "reciprocal": (lambda s, x: s.add("RealDiv", 6.0, clipped(s, s.add("Abs", x))), "Clip"),
    "other factor": (
        lambda s, x: s.add("RealDiv", s.add("Mul", s.add("Neg", x), clipped(s, x)), 6.0),
        "Clip",
    ),
}


@pytest.mark.parametrize("spelling", HARD)
@pytest.mark.parametrize("opset", [13, 14])
def test_hard_activations_are_onnxs_own(spelling, opset, tmp_path):
    s, (write, op) = Sketch(), HARD[spelling]
    y = write(s, s.feed("x", FLOAT, (None,)))
    ops = assert_agrees(s, [y], tmp_path, [np.arange(-5, 5, 0.25)], opset=opset)
    assert ops[op if opset == 14 else op.replace("Swish", "Sigmoid")]
    assert op == "Clip" or "Clip" not in ops


def test_a_channel_shuffle_is_one_more(tmp_path):
    s = Sketch()
    conv(s, shuffled(s, conv(s, s.feed("x", FLOAT, (None, 8, 6, 4)))), name="y")
    assert assert_agrees(s, ["y"], tmp_path, [normal(3, 8, 6, 4)])["Transpose"] == 3


def test_any_reshape_of_an_image(tmp_path):
    s = Sketch()
    x = conv(s, s.feed("x", FLOAT, (None, 1, 6, 4)))
    targets = [24], [4, 6], [6, 4], [3, 2, 1, 4], [2, 3, 2, 2, 1], [1, 12, 2], [1, 1, 24], [3, 8]
    outputs = [s.add("Reshape", x, [-1, *target]) for target in targets]
    assert_agrees(s, [*outputs, s.add("Reshape", x, [-1, 4])], tmp_path, [normal(3, 1, 6, 4)])


def test_channels_first_drops_those_too(tmp_path):
    sketch, x = network("residual"), normal(2, 8, 6, 4)
    path = exported(sketch, ["y"], tmp_path, channels_first=True, verify=True)
    assert ops_in(path) == {"Conv": 2, "Add": 1}
    (found,) = run(path, x.transpose(0, 3, 1, 2).copy())
    recordings.assert_close(found.transpose(0, 2, 3, 1), sketch.load().run({"x": x}, ["y"])["y"])


def test_nodes_keep_their_names(tmp_path):
    graph = onnx.load(exported(network(), ["y"], tmp_path)).graph
    assert [node.name for node in graph.node if node.op_type == "Conv"] == ["first", "y"]


def padded_layer(cells=((0, 0), (1, 2), (0, 1), (0, 0)), added=4, taken=4):
    s = Sketch()
    s.add("Pad", s.feed("x", FLOAT, (None, 5, 4, 4)), cells, name="padded")
    conv(s, "padded", taken, padding="VALID", name="convolved")
    s.add("AddV2", "convolved", normal(*np.atleast_1d(added)), name="y")
    return s


@pytest.mark.parametrize(
    ("sketch", "outputs", "left"),
    [
        (padded_layer(), ["y"], set()),
        (padded_layer(), ["y", "padded"], {"Pad"}),
        (padded_layer(), ["y", "convolved"], {"Add"}),
        (padded_layer(cells=[(0, 0), (1, 1), (0, 1), (0, 1)], taken=5), ["y"], {"Pad"}),
        (padded_layer(cells=[(0, 0), (0, 1), (0, 2), (0, 0)], added=(4, 1)), ["y"], {"Add"}),
    ],
    ids=["merged", "pad is read", "conv is read", "channels are padded", "not by channel"],
)
def test_a_convolution_takes_in_its_padding_and_bias(sketch, outputs, left, tmp_path):
    ops = assert_agrees(sketch, outputs, tmp_path, [normal(2, 5, 4, 4)])
    assert ops.keys() - {"Conv", "Transpose"} == left


@pytest.mark.parametrize("read", [[], ["convolved"], ["squeezed"]])
def test_a_bias_passes_the_squeeze_of_a_1d_convolution_that_nothing_else_reads(read, tmp_path):
    s = Sketch()
    conv(s, s.feed("x", FLOAT, (None, 1, 6, 4)), name="convolved")
    s.add("Squeeze", "convolved", squeeze_dims=(1,), name="squeezed")
    s.add("BiasAdd", "squeezed", normal(4), name="y")
    assert assert_agrees(s, ["y", *read], tmp_path, [normal(2, 1, 6, 4)])["Add"] == len(read)


@pytest.mark.parametrize("height", [3, None])
def test_a_transposed_convolution_keeps_its_bias_at_any_size(height, tmp_path):
    s = Sketch()
    x, window = (
        s.feed("x", FLOAT, (None, height, 3, 4)),
        {"padding": "SAME", "strides": (1, 2, 2, 1)},
    )
    target = s.add("Mul", s.add("Shape", x), [1, 2, 2, 1])
    y = s.add("Conv2DBackpropInput", target, normal(3, 3, 4, 4), x, **window)
    ops = assert_agrees(s, [s.add("BiasAdd", y, normal(4))], tmp_path, [normal(2, 3, 3, 4)])
    assert not height or "Add" not in ops


def test_a_float16_network_is_cast_only_at_its_ends(tmp_path):
    s = Sketch()
    x = s.feed("x", FLOAT16, (None, 8, 6, 4))
    for _ in range(3):
        filters = s.add("Cast", normal(3, 3, 4, 4) / 4, DstT=FLOAT16)
        x = s.add("Relu", s.add("Conv2D", x, filters, strides=(1, 1, 1, 1), padding="SAME"))
    assert assert_agrees(s, [x], tmp_path, [normal(2, 8, 6, 4)], tolerance=3e-3)["Cast"] == 2


def test_a_cast_to_float16_and_back_still_rounds(tmp_path):
    s = Sketch()
    narrow = s.add("Cast", conv(s, s.feed("x", FLOAT, (1, 3, 3, 4))), DstT=FLOAT16)
    assert ops_in(exported(s, [s.add("Cast", narrow, DstT=FLOAT)], tmp_path))["Cast"] == 2


ONNX_OPS = {
    **{"_Gru": "GRU", "_Lstm": "LSTM", "While": "Loop", "_Gelu": "Gelu", "_PRelu": "PRelu"},
    **{"_LayerNorm": "LayerNormalization", "_Swish": "Sigmoid"},
    **{"Conv2D": "Conv", "DepthwiseConv2dNative": "Conv"},
}
LAYERS = sorted({key.split(":")[0] for key in SPELLINGS if key.split("/")[0] in ONNX_OPS})


@pytest.mark.parametrize("layer", LAYERS)
def test_layers_become_onnxs_own_ops(layer, tmp_path):
    """As TensorFlow 1, Keras 2 and Keras 3 spell them, with TensorFlow's results."""
    path, wanted = tmp_path / "layer.onnx", ONNX_OPS[layer.split("/")[0]]
    graph = SPELLINGS[f"{layer}:graph"].tobytes()
    pbconv.export(graph, path, inputs=["x"], outputs=["Identity"], verify=False)
    ops = ops_in(path)
    assert ops[wanted]
    assert wanted == "Loop" or "Loop" not in ops
    assert not [op for op in ops if "Sequence" in op and op != "ReverseSequence"]
    recordings.assert_close(run(path, SPELLINGS[f"{layer}:x"])[0], SPELLINGS[f"{layer}:y"], 1e-4)
