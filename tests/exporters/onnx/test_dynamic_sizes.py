"""One file serves every size, an empty batch included."""

import itertools
import random

import numpy as np
import pytest
from onnx_files import assert_agrees, normal
from sketches import FLOAT, INT, Sketch

from pbconv.base.dtypes import INT64

IMAGES = [[normal(*shape, 2)] for shape in ((1, 8, 9), (2, 11, 7), (1, 12, 13), (0, 9, 10))]


def over_images():
    s = Sketch()
    s.feed("x", FLOAT, (None, None, None, 2))
    return s


@pytest.mark.parametrize("padding", ["SAME", "VALID"])
def test_windows(padding, tmp_path):
    s, outputs = over_images(), []
    for taps, stride, dilation in itertools.product((1, 2, 3), (1, 2, 4), (1, 2)):
        window = {"strides": (1, stride, stride, 1), "padding": padding}
        dilated = {**window, "dilations": (1, dilation, 1, 1)}
        filters = normal(taps, 2, 2, 3)
        outputs.append(s.add("Conv2D", "x", filters, **dilated))
        outputs.append(
            s.add("Conv2DBackpropInput", s.add("Shape", "x"), filters, outputs[-1], **dilated)
        )
        outputs.append(s.add("DepthwiseConv2dNative", "x", filters, **window))
        for pool in ("MaxPool", "AvgPool"):
            outputs.append(s.add(pool, "x", ksize=(1, taps, 2, 1), **window))
    assert_agrees(s, outputs, tmp_path, *IMAGES)


@pytest.mark.parametrize("op", ["ResizeNearestNeighbor", "ResizeBilinear"])
def test_resizes(op, tmp_path):
    s = over_images()
    s.feed("size", INT, (2,))
    conventions = {}, {"align_corners": True}, {"half_pixel_centers": True}
    outputs = [s.add(op, "x", "size", **attrs) for attrs in conventions]
    sizes = (1, 1), (16, 18), (3, 41), (24, 5), (8, 9)
    feeds = [[x, size] for (x,) in IMAGES for size in sizes]
    assert_agrees(s, outputs, tmp_path, *feeds)


@pytest.mark.parametrize(("factors", "op"), [([2, 4], "Resize"), ([2, 3], "Gather")])
def test_upsampling_by_a_factor(factors, op, tmp_path):
    s = over_images()
    size = s.add("Mul", s.add("StridedSlice", s.add("Shape", "x"), [1], [3], [1]), factors)
    y = s.add("ResizeNearestNeighbor", "x", size, half_pixel_centers=True)
    assert assert_agrees(s, [y], tmp_path, *IMAGES)[op]


def test_strided_slices(tmp_path):
    rng, s = random.Random(0), Sketch()
    s.feed("x", FLOAT, (None, None, None))
    fed = [s.feed(name, INT, (3,)) for name in ("begin", "end", "strides")]

    def bounds():
        ends = [
            [rng.choice([-9, -3, -1, 0, 1, 2, 9, 2**31 - 1]) for _ in range(3)] for _ in range(2)
        ]
        return [*ends, [rng.choice([-2, -1, 1, 1, 3]) for _ in range(3)]]

    outputs = []
    for inputs in [*(bounds() for _ in range(60)), *(fed for _ in range(10))]:
        masks = {f"{name}_mask": rng.randrange(8) for name in ("begin", "end")}
        masks |= {f"{name}_mask": rng.choice([0, 0, 1, 2, 4]) for name in ("ellipsis", "new_axis")}
        outputs.append(s.add("StridedSlice", "x", *inputs, **masks))
    feeds = [[normal(*shape), *bounds()] for shape in ((3, 4, 5), (1, 2, 12), (0, 3, 2), (4, 1, 4))]
    assert_agrees(s, outputs, tmp_path, *feeds)


@pytest.mark.parametrize("op", ["Sum", "Mean", "Prod", "Max", "Min"])
@pytest.mark.parametrize("dtype", [FLOAT, INT])
def test_reductions(op, dtype, tmp_path):
    s = Sketch()
    s.feed("x", dtype, (None, None, None))
    choices = itertools.product(([0], [-1], [0, 2], [0, 1, 2]), (False, True))
    outputs = [s.add(op, "x", axes, keep_dims=keep) for axes, keep in choices]
    shapes = (2, 3, 2), (0, 3, 2), (2, 1, 0)
    assert_agrees(s, outputs, tmp_path, *([3 * normal(*shape)] for shape in shapes))


def test_sizes_reach_a_reshape_without_casts(tmp_path):
    s = Sketch()
    shape = s.add("Shape", s.feed("x", FLOAT, (None, None, 6)))
    batch, length = (
        s.add("StridedSlice", shape, [at], [at + 1], [1], shrink_axis_mask=1) for at in (0, 1)
    )
    s.add("Reshape", "x", s.add("Pack", batch, length, 2, 3, N=4), name="y")
    ops = assert_agrees(s, ["y"], tmp_path, [normal(2, 5, 6)], [normal(3, 0, 6)])
    assert ops == {"Shape": 1, "Gather": 2, "Concat": 1, "Reshape": 1}


def test_a_list_that_a_loop_fills_in_part(tmp_path):
    """Backwards, and for any number of turns, so that some items read as zeros."""
    s = Sketch()
    x, turns = s.feed("x", FLOAT, (None,)), s.feed("turns", INT)
    listed = {"element_dtype": FLOAT}
    blank = s.add("TensorListReserve", s.add("Shape", x), 4, **listed)

    def body(at, items, x, _):
        item = s.add("Mul", x, s.add("Cast", at, DstT=FLOAT))
        items = s.add(
            "TensorListSetItem", items, s.add("Sub", s.const(3, [at]), at), item, **listed
        )
        return s.add("AddV2", at, s.const(1, [at])), items

    def goes_on(at, items, x, turns):
        return s.add("Less", at, turns)

    _, items = s.tf1_loop("loop", [s.const(0), blank], [x, turns], goes_on, body)
    stacked = s.add("TensorListStack", items, [-1], **listed)
    item = s.add("TensorListGetItem", items, 1, [-1], **listed)
    feeds = [[np.arange(size) + 1, turns] for size, turns in ((2, 4), (3, 2), (5, 0))]
    assert "SequenceInsert" not in assert_agrees(s, [stacked], tmp_path, *feeds)
    assert_agrees(s, [stacked, item], tmp_path, *feeds)


@pytest.mark.parametrize(("order", "reshapes"), [((0, 1), 0), ((1, 0), 2)])
def test_tensordot_needs_no_reshapes_unless_it_changes_the_sizes(order, reshapes, tmp_path):
    s = Sketch()
    shape = s.add("Shape", s.feed("x", FLOAT, (None, None, 6)))
    product = s.add("MatMul", s.add("Reshape", "x", [-1, 6]), normal(6, 4))
    s.add(
        "Reshape",
        product,
        s.add("ConcatV2", s.add("GatherV2", shape, order, 0), [4], 0, N=2),
        name="y",
    )
    assert assert_agrees(s, ["y"], tmp_path, [normal(2, 5, 6)])["Reshape"] == reshapes


def test_smooth_resizes(tmp_path):
    s = over_images()
    size = s.feed("size", INT, (2,))
    old = s.add("StridedSlice", s.add("Shape", "x"), [1], [3], [1])
    scale = s.add("RealDiv", s.add("Cast", size, DstT=FLOAT), s.add("Cast", old, DstT=FLOAT))
    outputs = [
        s.add("ResizeBicubic", "x", size, half_pixel_centers=True),
        s.add("ResizeArea", "x", size),
        s.add("ScaleAndTranslate", "x", size, scale, [0.0, 0.0], kernel_type="triangle"),
    ]
    feeds = [[x, size] for (x,) in IMAGES for size in ((1, 1), (16, 18), (3, 41))]
    assert_agrees(s, outputs, tmp_path, *feeds)


def test_known_sizes_stay_constants_through_arithmetic_on_a_shape(tmp_path):
    s = Sketch()
    x = s.feed("x", FLOAT, (None, None, 6))
    halved = s.add("Mul", s.add("Sub", s.add("Shape", x), [0, 0, 3]), [2, 1, 1])
    turned = s.add("GatherV2", halved, [1, 0, 2], 0)
    outputs = [s.add("Reshape", x, turned)]
    ops = assert_agrees(s, outputs, tmp_path, [normal(2, 5, 6)], [normal(0, 1, 6)])
    assert "Cast" not in ops
    outputs += [turned, s.add("Prod", turned, 0), s.add("Prod", turned, [0], keep_dims=True)]
    assert_agrees(s, outputs, tmp_path, [normal(2, 5, 6)])


def test_other_integers_are_cut_to_int32_before_they_count_as_sizes(tmp_path):
    s = Sketch()
    x, wide = s.feed("x", FLOAT, (None,)), s.feed("wide", INT64, (1,))
    sizes = s.add("ConcatV2", s.add("Shape", x), s.add("Cast", wide, DstT=INT), 0, N=2)
    assert_agrees(s, [s.add("Fill", sizes, 1.0)], tmp_path, [normal(3), [2**32 + 2]])
