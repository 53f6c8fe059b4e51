"""Valid inputs on which LiteRT or XLA, left to itself, does not give TensorFlow's result."""

import numpy as np
import pytest
from exported import check_program, needs_runtime, run_file
from sketches import FLOAT, INT, Sketch

import pbconv
from pbconv.base.dtypes import FLOAT64, UINT8

WHOLE = np.arange(255, dtype=np.float32)
FLAT = np.ones((1, 45, 3, 1), np.float32) * WHOLE


@pytest.fixture(params=["tflite", "stablehlo"])
def check(request, tmp_path):
    needs_runtime(request.param)

    def run(build, *args, dynamic=(), **options):
        dynamic = dynamic if request.param == "tflite" else ()
        return check_program(request.param, tmp_path, build, *args, dynamic=dynamic, **options)

    return run


def pool(s, op, x, size, stride=1, padding="VALID"):
    return s.add(op, x, ksize=(1, size, 1, 1), strides=(1, stride, 1, 1), padding=padding)


@pytest.mark.parametrize(
    ("build", "x"),
    [
        (lambda s, x: s.add("Sqrt", x), WHOLE**2),
        (lambda s, x: s.add("RealDiv", x, 41.0), WHOLE * 41),
        (lambda s, x: s.add("Mean", x, [1]), FLAT[:, :41]),
        (lambda s, x: pool(s, "AvgPool", x, 41, padding="SAME"), FLAT),
        (lambda s, x: s.add("ResizeBilinear", x, [17, 7], half_pixel_centers=True), FLAT),
    ],
)
def test_whole_numbers_survive_a_cast(check, build, x):
    check(lambda s, x: s.add("Cast", build(s, x), DstT=INT), x)


def test_a_sine_does_not_pass_one(check):
    def build(s, x):
        return s.add("IsNan", s.add("Sqrt", s.add("Sub", 1.0, s.add("Square", s.add("Sin", x)))))

    peaks = (np.arange(-9, 9)[:, None] + 0.5) * np.pi + np.linspace(-1e-3, 1e-3, 500)
    check(build, peaks.astype(np.float32))


def test_a_box_that_is_clipped_to_the_image_keeps_its_last_row(check):
    boxes = np.ones((40, 4), np.float32)
    boxes[:, :2] = np.random.default_rng(0).uniform(0, 0.9, (40, 2))

    def build(s, image, boxes):
        return s.add("CropAndResize", image, boxes, [0] * 40, [7, 14])

    check(build, np.ones((1, 64, 67, 1), np.float32), boxes)


def test_a_float_range_does_not_drift(tmp_path):
    needs_runtime("tflite")
    args = np.array(3, np.float32), np.array(1 / 16000, np.float32)
    check_program(
        "tflite", tmp_path, lambda s, *x: s.add("Range", 0.0, *x, Tidx=FLOAT), *args, exact=True
    )


@pytest.mark.parametrize(
    ("op", "end"), [("TensorScatterMax", -np.inf), ("TensorScatterMin", np.inf)]
)
def test_a_scatter_keeps_infinities(check, op, end):
    x, updates = np.array([end, end, end, 1, -end], "f"), np.array([end, 2, -end], "f")
    check(lambda s, x, updates: s.add(op, x, [[0], [1], [3]], updates), x, updates)


@pytest.mark.parametrize(("length", "stride"), [(3, 1), (1, 2), (3, 2), (4, 2), (9, 2)])
@pytest.mark.parametrize("op", ["MaxPool", "Conv2D"])
def test_a_valid_window_may_be_longer_than_its_input(check, op, length, stride):
    def build(s, x):
        if op == "MaxPool":
            return pool(s, op, x, 4, stride)
        return s.add(op, x, np.ones((4, 1, 3, 2)), strides=(1, stride, 1, 1), padding="VALID")

    check(build, WHOLE[: 6 * length].reshape(1, length, 2, 3), dynamic=[1])


@pytest.mark.parametrize("length", [3, 7, 8, 17])
@pytest.mark.parametrize("is_shared", [False, True])
def test_a_chain_of_windows_has_one_guard_unless_it_forks(length, is_shared, tmp_path):
    litert = pytest.importorskip("ai_edge_litert.interpreter")

    def build(s, x):
        ends = []
        for _ in range(3):
            x = s.add("Conv2D", x, np.ones((3, 1, 3, 3)), strides=(1, 1, 1, 1), padding="SAME")
            ends.append(x := pool(s, "MaxPool", x, 2, 2))
        return s.add("ConcatV2", ends[0], x, 1) if is_shared else x

    x = WHOLE[: 6 * length].reshape(1, length, 2, 3)
    path = check_program("tflite", tmp_path, build, x, dynamic=[1])
    interpreter = litert.Interpreter(str(path))
    assert [op["op_name"] for op in interpreter._get_ops_details()].count("PAD") == 1 + is_shared


def test_the_guard_of_a_window_keeps_int8_scales(tmp_path):
    needs_runtime("tflite")
    s, x = Sketch(), np.random.default_rng(0).random((4, 9, 2, 3), np.float32)
    image = s.feed("x", FLOAT, (None, None, 2, 3))
    y = s.add("Conv2D", image, np.ones((3, 1, 3, 3)), strides=(1, 1, 1, 1), padding="VALID")
    np.save(data := tmp_path / "x.npy", x)
    pbconv.export(s.wire(), path := tmp_path / "a.tflite", outputs=[y], calibrate=data)
    expected = s.load().run({"x": x}, [y])[y]
    np.testing.assert_allclose(run_file("tflite", path, x)[0], expected, atol=0.05)


def test_a_large_value_does_not_spoil_the_norms_of_later_channels(check):
    x = np.maximum(np.random.default_rng(0).normal(size=(1, 3, 3, 64)), 0).astype(np.float32)
    check(lambda s, x: s.add("LRN", x, depth_radius=2, alpha=0.8, beta=0.75), 100 * x**4)


def test_a_quotient_that_is_cast_to_bytes_does_not_wrap(tmp_path):
    needs_runtime("tflite")

    def build(s, x):
        quotient = s.add("RealDiv", *(s.add("Cast", y, DstT=FLOAT64) for y in (x, 2)))
        return s.add("Cast", quotient, DstT=UINT8)

    with pytest.raises(pbconv.UnsupportedError, match="float64"):
        check_program("tflite", tmp_path, build, np.array([600], np.int32))


def test_a_transposed_convolution_of_an_empty_input_is_zeros(check):
    def build(s, x):
        window = {"strides": (1, 1, 1, 1), "padding": "VALID"}
        return s.add("Conv2DBackpropInput", [1, 2, 2, 2], np.ones((3, 3, 2, 3)), x, **window)

    check(build, np.ones((1, 0, 0, 3), np.float32))


@pytest.mark.parametrize(
    ("rounding", "dtype"),
    [(None, INT), ("Floor", INT), ("Ceil", INT), ("Ceil", FLOAT), (None, FLOAT)],
)
def test_a_quotient_of_integers_needs_no_float64(check, rounding, dtype):
    def build(s, *operands):
        y = s.add("RealDiv", *(s.add("Cast", x, DstT=FLOAT64) for x in operands))
        return s.add("Cast", s.add(rounding, y) if rounding else y, DstT=dtype)

    check(build, np.arange(-9, 9, dtype=np.int32), np.array([[-4], [3]], np.int32))


def test_an_empty_tensor_can_be_reversed(check):
    check(lambda s, x: s.add("ReverseV2", x, [1]), np.ones((2, 0, 3), np.float32), dynamic=[0, 1])
