"""Each op in int8, the ops that stay float, and ranges that would break a kernel."""

import numpy as np
import pytest
from exported import needs_runtime, run_file
from int8_layers import LAYERS, conv, dense, graph, layer_norm, samples, weights
from sketches import float_function

import pbconv
from pbconv.base import dtypes

TARGETS = pytest.mark.parametrize("target", ["tflite", "onnx"])
PRODUCTS = {"CONV_2D", "FULLY_CONNECTED", "BATCH_MATMUL", "Conv", "Gemm", "MatMul"}


def run(target, path, x):
    """ONNX Runtime fuses the pairs into integer kernels only with its default optimizations."""
    runtime = needs_runtime(target)
    if target != "onnx":
        return run_file(target, path, x)[0]
    return runtime.InferenceSession(path).run(None, {"x": x})[0]


def quantize(target, folder, sketch, x, *functions, fresh=None, **options):
    """Gives the report, and the typical relative error on `x` or on `fresh`."""
    needs_runtime(target)
    np.save(data := folder / "data.npy", x)
    path, x = folder / f"model.{target}", x if fresh is None else fresh
    done = pbconv.export(
        sketch.wire(*functions), path, calibrate=data, verify=False, **options
    ).int8
    expected = sketch.load(*functions).run({"x": x}, ["y"])["y"]
    found = run(target, path, done.input_scales["x"].levels(x) if done.input_scales else x)
    if grid := done.output_scales.get("y"):
        found = (found.astype(float) - grid.zero_point) * grid.scale
    assert found.shape == expected.shape
    return done, np.linalg.norm(found - expected) / np.linalg.norm(expected)


@TARGETS
@pytest.mark.parametrize("name", LAYERS)
def test_each_op_runs_in_int8(target, name, tmp_path):
    sketch = graph(lambda s, x: LAYERS[name](s, conv(s, x)), (2, 6, 6, 4))
    done, error = quantize(target, tmp_path, sketch, samples(2), int8_io=True)
    assert not done.float_ops
    assert error < 0.05


def _channel(factor):
    filters = weights(3, 3, 4, 4)
    filters[..., 0] *= factor
    return filters


@TARGETS
@pytest.mark.parametrize(
    ("filters", "bias"),
    [
        (_channel(0), weights(4)),
        (_channel(1e-12), weights(4)),
        (_channel(1e-40), np.zeros(4, "f4")),
        (weights(3, 3, 4, 4) * 0, weights(4)),
        (weights(3, 3, 4, 4) * 1e-10, weights(4) * 1e-10),
        (weights(3, 3, 4, 4) * 1e6, weights(4)),
    ],
    ids=["dead channel", "bias beyond int32", "subnormal", "no weights", "tiny", "large"],
)
def test_extreme_weights_keep_their_results(target, filters, bias, tmp_path):
    def build(s, x):
        y = conv(s, x, filters=filters, bias=bias)
        return s.add("ConcatV2", s.add("Relu6", y) if abs(filters).max() < 9 else y, y, 3)

    assert quantize(target, tmp_path, graph(build), samples())[1] < 0.02


@TARGETS
def test_a_layer_that_the_data_never_wakes_is_reported(target, tmp_path):
    def build(s, x):
        return conv(s, s.add("Relu", conv(s, x, bias=np.full(4, -99, "f4")), name="asleep"))

    done, error = quantize(target, tmp_path, graph(build), samples())
    assert "only zeros in asleep" in done.warnings[0]
    assert error < 0.01


@TARGETS
def test_ops_without_an_int8_form_are_listed_or_refused(target, tmp_path):
    sketch = graph(lambda s, x: conv(s, s.add("Sin", conv(s, x), name="wave"), seed=1))
    done, error = quantize(target, tmp_path, sketch, samples())
    assert [op.name for op in done.float_ops] == ["wave"]
    assert error < 0.03
    (tmp_path / f"model.{target}").unlink()
    with pytest.raises(pbconv.UnsupportedError, match=r"(?i)sin \(wave\): it has no int8 form"):
        quantize(target, tmp_path, sketch, samples(), int8_io=True)
    assert [path.name for path in tmp_path.iterdir()] == ["data.npy"]


def _masked(s, x):
    scores = s.add("AddV2", s.add("Tanh", conv(s, x)), [0.0, 0.0, -1e9, 0.0])
    return dense(s, s.add("Softmax", s.add("Transpose", scores, [0, 2, 1, 3])))


def _boxes_and_scores(s, x):
    boxes, scores = s.add("Mul", s.add("Tanh", conv(s, x)), 640.0), s.add("Sigmoid", conv(s, x, 1))
    return s.add("Slice", s.add("ConcatV2", boxes, scores, 3), [0, 0, 0, 4], [-1] * 4)


def _ids_as_floats(s, x):
    ids = s.add("Cast", s.add("Mul", s.add("Abs", x), 1000.0), DstT=dtypes.INT32)
    return dense(s, s.add("GatherV2", weights(2000), ids, 0))


def _uneven_variances(s, x):
    rows = np.reshape([0.1, 1, 1, 1, 1, 1], (6, 1, 1)).astype("f4")
    return dense(s, layer_norm(s, s.add("Mul", s.add("Mul", s.add("Sin", x), rows), 30.0)))


def _log_with_a_floor(s, x):
    return s.add("Log", s.add("Maximum", s.add("Relu", conv(s, x)), 1e-6))


def _masked_maximum(s, x):
    masked = s.add("AddV2", conv(s, x), np.reshape([0, 0, 0, 0, -1e9, -1e9], (6, 1)).astype("f4"))
    return s.add("MatMul", s.add("Max", masked, [1, 2]), weights(4, 5))


@TARGETS
@pytest.mark.parametrize(
    "build", [_masked, _masked_maximum, _boxes_and_scores, _ids_as_floats, _uneven_variances]
)
def test_what_int8_would_ruin_stays_float(target, build, tmp_path):
    done, error = quantize(target, tmp_path, graph(build), samples())
    assert done.float_ops
    assert not PRODUCTS & {op.op for op in done.float_ops}
    assert error < 0.03


@TARGETS
def test_a_mask_that_is_folded_into_a_bias(target, tmp_path):
    sketch = graph(lambda s, x: s.add("Softmax", s.add("AddV2", dense(s, x), [0, 0, -1e9, 0, 0])))
    done, error = quantize(target, tmp_path, sketch, samples())
    assert "as in a mask" in done.float_ops[-2].reason
    assert error < 0.01


@TARGETS
def test_a_mild_mask_in_the_bias_of_a_sequence(target, tmp_path):
    def build(s, x):
        scores = s.add("BatchMatMulV2", s.add("Reshape", x, [-1, 36, 4]), weights(4, 5))
        return s.add("Softmax", s.add("AddV2", scores, [0, 0, -1e4, 0, 0]))

    assert quantize(target, tmp_path, graph(build), samples())[1] < 0.01


@TARGETS
def test_padding_that_a_pool_leaves_out_costs_no_range(target, tmp_path):
    def build(s, x):
        y = s.add("PadV2", conv(s, x), [[0, 0], [2, 0], [0, 2], [0, 0]], -1e9)
        y = s.add("MaxPool", y, ksize=(1, 3, 3, 1), strides=(1, 1, 1, 1), padding="VALID")
        return conv(s, y, seed=1)

    assert quantize(target, tmp_path, graph(build), samples(), int8_io=True)[1] < 0.03


@TARGETS
def test_the_floor_under_a_logarithm_is_not_rounded_to_zero(target, tmp_path):
    quantize(target, tmp_path, graph(_log_with_a_floor), samples())
    found = run(target, tmp_path / f"model.{target}", samples())
    assert found.min() == pytest.approx(np.log(1e-6))


@TARGETS
def test_a_float_table_of_ids_is_not_rounded(target, tmp_path):
    def build(s, x):
        ids = s.add("GatherV2", np.arange(2000, dtype="f4")[::-1], x, 0)
        return s.add("Cast", ids, DstT=dtypes.INT32)

    sketch = graph(build, (None,), dtypes.INT32)
    assert quantize(target, tmp_path, sketch, np.arange(100, dtype="i4"))[1] == 0


@TARGETS
def test_a_sigmoid_gets_its_input_only_where_it_is_not_flat(target, tmp_path):
    sketch = graph(lambda s, x: s.add("Sigmoid", conv(s, x, bias=np.array([900, 0, 0, 0], "f4"))))
    assert quantize(target, tmp_path, sketch, samples())[1] < 0.02


def _padded(before, after):
    def build(s, x):
        x = s.add("Pad", x, [[0, 0], [before, after], [before, after], [0, 0]])
        return s.add("Conv2D", x, weights(3, 3, 4, 4), strides=(1, 2, 2, 1), padding="VALID")

    return build


def _scaled(factors, shift):
    return lambda s, x: conv(s, s.add("Sub", s.add("RealDiv", x, factors), [shift] * 4))


def _upsampled(height, width, size=12, stride=2, padding="SAME"):
    def build(s, x):
        sizes = s.add("Pack", s.add("GatherV2", s.add("Shape", x), 0, 0), size, size, 5)
        how = {"strides": (1, stride, stride, 1), "padding": padding}
        y = s.add("Conv2DBackpropInput", sizes, weights(height, width, 5, 4), x, **how)
        return s.add("Relu", s.add("BiasAdd", y, weights(5)))

    return build


@pytest.mark.parametrize(
    ("build", "op", "stays"),
    [
        (_padded(0, 1), "PAD", False),
        (_padded(1, 0), "PAD", True),
        (_scaled([1.0, 2.0, -3.0, 2.0], 0.0), "MUL", False),
        (_scaled([1.0, 2.0, 30.0, 2.0], 0.0), "MUL", True),
        (_scaled(2.0, 0.5), "SUB", True),
        (_upsampled(2, 2), "TRANSPOSE_CONV", False),
        (_upsampled(3, 3), "TRANSPOSE_CONV", False),
        (_upsampled(2, 4), "TRANSPOSE_CONV", False),
        (_upsampled(5, 6), "TRANSPOSE_CONV", False),
        (_upsampled(1, 3), "TRANSPOSE_CONV", True),
        (_upsampled(3, 3, 11), "TRANSPOSE_CONV", True),
        (_upsampled(3, 3, 13, padding="VALID"), "TRANSPOSE_CONV", True),
        (_upsampled(4, 4, 18, stride=3), "TRANSPOSE_CONV", True),
    ],
)
def test_convolutions_take_in_what_would_be_slow(build, op, stays, tmp_path):
    assert quantize("tflite", tmp_path, graph(build), samples())[1] < 0.02
    litert = pytest.importorskip("ai_edge_litert.interpreter")
    ops = litert.Interpreter(str(tmp_path / "model.tflite"))._get_ops_details()
    assert (op in [found["op_name"] for found in ops]) == stays


def test_onnx_runtime_fuses_a_residual_block(tmp_path):
    def build(s, x):
        skipped = s.add("Relu6", conv(s, x))
        return dense(s, s.add("AddV2", skipped, conv(s, skipped, seed=1)))

    quantize("onnx", tmp_path, graph(build), samples())
    settings = needs_runtime("onnx").SessionOptions()
    settings.optimized_model_filepath = str(fused := tmp_path / "fused.onnx")
    needs_runtime("onnx").InferenceSession(tmp_path / "model.onnx", settings)
    ops = {node.op_type for node in pytest.importorskip("onnx").load(fused).graph.node}
    assert {"QLinearConv", "QLinearAdd", "QGemm"} <= ops
    assert not {"Conv", "Add", "Gemm"} & ops


@TARGETS
def test_columns_are_normalized_before_they_are_quantized(target, tmp_path):
    sizes = np.array([1e-2, 1, 1e3], "f4")
    sketch = graph(
        lambda s, x: s.add("MatMul", s.add("RealDiv", x, sizes), weights(3, 8)), (None, 3)
    )
    assert quantize(target, tmp_path, sketch, samples(64, shape=(None, 3)) * sizes)[1] < 0.02


@TARGETS
def test_a_branch_stays_float_between_int8_layers(target, tmp_path):
    branches = [
        float_function(f"take{op}", lambda s, x, op=op: s.add(op, x)) for op in ("Abs", "Neg")
    ]

    def build(s, x):
        is_bright = s.add("Greater", s.add("Sum", x, [0, 1, 2, 3]), -1e3)
        chosen = s.choose(is_bright, conv(s, x), "takeAbs", "takeNeg", name="choice")
        return conv(s, s.add("Reshape", chosen, [-1, 6, 6, 4]), seed=1)

    done, error = quantize(target, tmp_path, graph(build), samples(), *branches)
    assert "choice" in [op.name for op in done.float_ops]
    assert not PRODUCTS & {op.op for op in done.float_ops}
    assert error < 0.03


@TARGETS
def test_other_image_sizes_than_those_calibrated(target, tmp_path):
    def build(s, x):
        y = s.add("Conv2D", conv(s, x), weights(3, 3, 4, 4), strides=(1, 2, 2, 1), padding="VALID")
        return s.add("Relu", y)

    sketch, fresh = graph(build, (None, None, None, 4)), samples(2, 1, (None, 9, 7, 4))
    assert quantize(target, tmp_path, sketch, samples(32), fresh=fresh)[1] < 0.05


@TARGETS
def test_tied_embeddings(target, tmp_path):
    def build(s, ids):
        table = s.const(weights(100, 16))
        return s.add("MatMul", s.add("GatherV2", table, ids, 0), table, transpose_b=True)

    sketch = graph(build, (None,), dtypes.INT32)
    done, error = quantize(target, tmp_path, sketch, np.arange(100, dtype="i4"))
    assert not done.float_ops
    assert error < 0.03
