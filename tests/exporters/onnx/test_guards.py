"""Each guard gives TensorFlow's value where it is needed, and is absent where it is not."""

from pathlib import Path

import numpy as np
import pytest
import recordings
from onnx_files import assert_agrees, exported, normal, ops_in, run
from sketches import FLOAT, INT, Sketch

import pbconv
from pbconv.base.dtypes import INT64

SPELLINGS = np.load(Path(__file__).parents[3] / "testdata" / "spellings.npz")
LOW = [[[-40, -30, -20, -25], [-19, -50, -33, -21]]]


def through_a_loop(s, x):
    def body(turns, total, x):
        return s.add("AddV2", turns, s.const(1, [turns])), s.add("AddV2", total, x)

    def goes_on(turns, total, x):
        return s.add("Less", turns, s.const(2, [turns]))

    return s.tf1_loop("loop", [s.const(0), s.add("ZerosLike", x)], [x], goes_on, body)[1]


SHOWING = {
    "product": lambda s, y: s.add("Log", s.add("MatMul", y, abs(normal(4, 3)))),
    "loop": lambda s, y: s.add("Log", through_a_loop(s, y)),
    "joined": lambda s, y: s.add("Log", s.add("ConcatV2", [[1.0] * 4], y, 0, N=2)),
    "share": lambda s, y: s.add("RealDiv", y, s.add("Sum", y, 1, keep_dims=True)),
    "order": lambda s, y: s.add("ArgMax", y, 1),
    "positive": lambda s, y: s.add("Greater", y, 0.0),
}
HIDING = {
    "output": lambda s, y: y,
    "threshold": lambda s, y: s.add("Greater", y, 0.5),
    "swish": lambda s, y: s.add("Sqrt", s.add("Abs", s.add("Mul", "x", y))),
    "dense": lambda s, y: s.add(
        "Log", s.add("BiasAdd", s.add("MatMul", y, abs(normal(4, 3))), [1.0, 2.0, 3.0])
    ),
    "square": lambda s, y: s.add("Pow", y, 2.0),
}


@pytest.mark.parametrize("reader", SHOWING)
def test_a_small_sigmoid_is_exact_where_that_shows(reader, tmp_path):
    s = Sketch()
    y = SHOWING[reader](s, s.add("Sigmoid", s.feed("x", FLOAT, (None, 4))))
    assert "Sigmoid" not in assert_agrees(s, [y], tmp_path, LOW)


@pytest.mark.parametrize("reader", HIDING)
def test_any_other_sigmoid_is_one_op(reader, tmp_path):
    s = Sketch()
    y = HIDING[reader](s, s.add("Sigmoid", s.feed("x", FLOAT, (None, 4))))
    assert ops_in(exported(s, [y], tmp_path))["Sigmoid"] == 1


def test_tanh_stays_within_one_before_a_root(tmp_path):
    s = Sketch()
    tanh = s.add("Tanh", s.feed("x", FLOAT, (None,)))
    root = s.add("Sqrt", s.add("Sub", 1.0, s.add("Square", tanh)))
    (found,) = run(exported(s, [root], tmp_path), np.linspace(-12, 12, 4001, dtype=np.float32))
    assert (found >= 0).all()
    assert ops_in(exported(s, [tanh], tmp_path)) == {"Tanh": 1}


@pytest.mark.parametrize("attrs", [{}, {"align_corners": True}, {"half_pixel_centers": True}])
def test_a_resize_keeps_flat_regions_where_it_is_rounded(attrs, tmp_path):
    s = Sketch()
    resized = s.add("ResizeBilinear", s.feed("x", FLOAT, (1, None, None, 2)), [50, 7], **attrs)
    outputs = [s.add("Cast", resized, DstT=INT), s.add("GreaterEqual", resized, 1.0), resized]
    feeds = [np.ones((1, 17, 17, 2))], [np.full((1, 1, 3, 2), 255)], [normal(1, 60, 5, 2)]
    assert "Resize" not in assert_agrees(s, outputs, tmp_path, *feeds)
    assert ops_in(exported(s, [s.add("ArgMax", resized, 3)], tmp_path))["Resize"] == 1


def test_so_does_a_resize_by_a_constant_factor(tmp_path):
    s = Sketch()
    resized = s.add("ResizeBilinear", s.feed("x", FLOAT, (None, 3, 4, 2)), [21, 6])
    outputs = [s.add("Floor", resized), resized]
    assert_agrees(s, outputs, tmp_path, [np.ones((2, 3, 4, 2))], [normal(1, 3, 4, 2)])
    assert "Shape" not in assert_agrees(s, [resized], tmp_path, [normal(2, 3, 4, 2)])


def windowed(s, op, x, taps=4, stride=4):
    window = {"strides": (1, stride, 1, 1), "padding": "VALID"}
    if op.endswith("Pool"):
        return s.add(op, x, ksize=(1, taps, 1, 1), **window)
    return s.add(op, x, normal(taps, 1, 2, 2), **window)


@pytest.mark.parametrize("op", ["MaxPool", "AvgPool", "Conv2D", "DepthwiseConv2dNative"])
@pytest.mark.parametrize("length", [None, 3])
def test_a_window_that_is_longer_than_its_input_gives_no_rows(op, length, tmp_path):
    s = Sketch()
    x = s.feed("x", FLOAT, (None, length, 2, 2))
    outputs = [windowed(s, op, x, 4, stride) for stride in (1, 2, 4)]
    lengths = [length] if length else [3, 4, 5, 9]
    assert_agrees(s, outputs, tmp_path, *([normal(2, size, 2, 2)] for size in lengths))


def test_a_window_has_no_guard_where_none_can_help(tmp_path):
    s = Sketch()
    sized = windowed(s, "MaxPool", s.feed("x", FLOAT, (None, 4, 2, 2)))
    inner = windowed(s, "Conv2D", s.feed("any", FLOAT, (None, None, 2, 2)))
    assert "Slice" not in ops_in(exported(s, [sized, windowed(s, "Conv2D", inner, 1)], tmp_path))


RECURRENT = sorted({key.split(":")[0] for key in SPELLINGS if key.startswith(("_Lstm", "_Gru"))})


@pytest.mark.parametrize("layer", RECURRENT[::3])
def test_a_recurrent_layer_takes_an_empty_batch(layer, tmp_path):
    graph, x = SPELLINGS[f"{layer}:graph"].tobytes(), SPELLINGS[f"{layer}:x"]
    path, model = tmp_path / "layer.onnx", pbconv.load(graph)
    pbconv.export(graph, path, inputs=["x"], outputs=["Identity"], verify=False)
    assert "If" not in ops_in(path) or "Loop" in ops_in(path)
    empty = x[: model.spec("x").shape[0] or 0]
    recordings.assert_close(run(path, empty)[0], model.run({"x": empty})["Identity"], 1e-4)


def test_a_global_max_pool_of_a_layer_is_one_op(tmp_path):
    s = Sketch()
    image = s.add("Relu", windowed(s, "Conv2D", s.feed("x", FLOAT, (None, 8, 3, 2))))
    ops = assert_agrees(s, [s.add("Max", image, [1, 2])], tmp_path, [normal(2, 8, 3, 2)])
    assert ops.keys() - {"Transpose", "Squeeze"} == {"Conv", "Relu", "GlobalMaxPool"}


@pytest.mark.parametrize("least", [0.0, 0.3])
def test_a_low_score_threshold_shows_small_sigmoids(least, tmp_path):
    s = Sketch()
    boxes = np.arange(12, dtype=np.float32).reshape(3, 4)
    scores = s.add("Sigmoid", s.feed("x", FLOAT, (3,)))
    kept = s.add("NonMaxSuppressionV3", boxes, scores, 3, 0.5, least)
    assert ("Sigmoid" in assert_agrees(s, [kept], tmp_path, [[-30, -20, -25]])) == bool(least)


def test_no_rows_may_be_joined_to_others_before_a_pool(tmp_path):
    s = Sketch()
    x = s.feed("x", FLOAT, (1, None, 1, 2))
    rows = s.add("ConcatV2", *(windowed(s, "Conv2D", x, taps, 1) for taps in (4, 2)), 1, N=2)
    assert_agrees(s, [s.add("Mean", rows, [1, 2])], tmp_path, [normal(1, 3, 1, 2)])


def size(s, x, axis):
    return s.add("GatherV2", s.add("Shape", x), axis, 0)


@pytest.mark.parametrize("opset", [11, 13, 14])
@pytest.mark.parametrize("target", [("b", -1, 2, 4), ("b", -1), ("n", "b", 8), (1, "b", "n", 8)])
def test_an_empty_tensor_is_reshaped_in_every_opset(target, opset, tmp_path):
    s = Sketch()
    x = s.feed("x", FLOAT, (None, None, 8))
    sizes = [size(s, x, "bn".index(n)) if isinstance(n, str) else n for n in target]
    y = s.add("Reshape", x, s.add("Pack", *sizes, N=len(sizes)))
    feeds = [normal(2, 3, 8)], [normal(0, 3, 8)], [normal(2, 0, 8)]
    assert_agrees(s, [y], tmp_path, *feeds, opset=opset)


def test_a_reshape_that_keeps_the_dynamic_axes_needs_no_guard(tmp_path):
    s = Sketch()
    x = s.feed("x", FLOAT, (None, None, 8))
    y = s.add("Reshape", x, s.add("Pack", size(s, x, 0), size(s, x, 1), 2, 4, N=4))
    feeds = [normal(2, 3, 8)], [normal(0, 0, 8)]
    assert assert_agrees(s, [y], tmp_path, *feeds, opset=13) == {"Reshape": 1}


def test_a_size_overflows_as_an_int32(tmp_path):
    s = Sketch()
    product = s.add("Mul", size(s, s.feed("x", FLOAT, (None,)), 0), 1103515245)
    assert_agrees(s, [s.add("Cast", product, DstT=INT64)], tmp_path, [normal(7)])


def test_dynamic_channels_decide_the_number_of_groups(tmp_path):
    s = Sketch()
    x, filters = s.feed("x", FLOAT, (None, 4, None, None)), normal(3, 2, 2, 6)
    window = {"strides": (1, 2, 1, 1), "padding": "SAME"}
    y = s.add("Conv2D", x, filters, **window)
    back = s.add("Conv2DBackpropInput", s.add("Shape", x), filters, y, **window)
    feeds = ([normal(batch, 4, 3, channels)] for batch, channels in ((2, 2), (2, 6), (0, 4)))
    assert_agrees(s, [y, back], tmp_path, *feeds)
