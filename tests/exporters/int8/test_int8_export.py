"""Learned ranges, calibration data, the report, and smaller weights for ONNX."""

import numpy as np
import pytest
from command_line import DIGITS, MODEL, as_json, invoke, refusal
from exported import needs_runtime, run_file
from int8_layers import conv, dense, graph, samples, weights

import pbconv
from pbconv.base import dtypes
from pbconv.exporters.int8.grids import Grid, layer_constants

TARGETS = pytest.mark.parametrize("target", ["tflite", "onnx"])
DATA = f"{DIGITS / 'batch.npz'}"


def _fake_quant(s, x, low, high):
    return s.add("FakeQuantWithMinMaxVars", x, low, high)


def _round_trip(s, x, low, high):
    return s.add("QuantizeAndDequantizeV4", x, low, high, range_given=True)


def _by_attrs(s, x, low, high):
    return s.add("FakeQuantWithMinMaxArgs", x, min=low, max=high)


def aware(rounded=_fake_quant, has_input_range=True):
    """With a batch norm after the rounded weights, and a range that clips after a pool."""

    def build(s, x):
        x = rounded(s, x, -1.0, 1.0) if has_input_range else x
        bounds = np.full(4, 2, "f4")
        per_channel = "FakeQuantWithMinMaxVarsPerChannel"
        filters = s.add(per_channel, weights(3, 3, 4, 4), -bounds, bounds, narrow_range=True)
        y = s.add("Conv2D", x, filters, strides=(1, 1, 1, 1), padding="SAME")
        y = s.add("Relu", s.add("Mul", y, [0.5, 1.0, -1.0, 2.0]))
        y = s.add("MaxPool", y, ksize=(1, 2, 2, 1), strides=(1, 1, 1, 1), padding="SAME")
        y = s.add("Reshape", rounded(s, y, 0.0, 2.0), [-1, 144])
        matrix = s.add("FakeQuantWithMinMaxVars", weights(144, 5), -3.0, 3.0, narrow_range=True)
        return rounded(s, s.add("MatMul", y, matrix), -16.0, 16.0)

    return graph(build)


@TARGETS
@pytest.mark.parametrize("rounded", [_fake_quant, _round_trip, _by_attrs])
def test_learned_ranges_give_the_trained_results(target, rounded, tmp_path):
    needs_runtime(target)
    sketch, path, x = aware(rounded), tmp_path / f"model.{target}", samples(64)
    done = pbconv.export(sketch.wire(), path, int8=True)
    assert done.unverified is None
    assert not done.int8.float_ops
    gaps = abs(run_file(target, path, x)[0] - sketch.load().run({"x": x}, ["y"])["y"])
    assert gaps.max() < 0.13  # One step, where a tie is rounded the other way.
    assert (gaps < 1e-4).mean() > 0.95


def test_the_file_follows_the_quantization_spec(tmp_path):
    litert = pytest.importorskip("ai_edge_litert.interpreter")
    path = tmp_path / "model.tflite"
    pbconv.export(MODEL, path, int8_io=True, calibrate=DATA, verify=False)
    model = litert.Interpreter(str(path))
    tensors = model.get_tensor_details()
    assert {x["dtype"] for x in tensors} == {np.int8, np.int32}
    first = next(op for op in model._get_ops_details() if op["op_name"] == "CONV_2D")
    x, filters, bias = (tensors[index] for index in first["inputs"])
    scales = [each["quantization_parameters"]["scales"] for each in (x, filters, bias)]
    assert len(scales[1]) == filters["shape"][0]
    assert not filters["quantization_parameters"]["zero_points"].any()
    assert model.get_tensor(filters["index"]).min() >= -127
    assert bias["dtype"] is np.int32
    np.testing.assert_array_equal(scales[2], scales[0] * scales[1])


def test_weights_keep_the_steps_that_they_were_trained_with():
    levels = np.random.default_rng(0).integers(-40, 41, (3, 50))
    trained = (levels * [[0.01], [-0.37], [0]]).astype("f4")
    made, _, _ = layer_constants(trained, 0, None, Grid(0.1, 0), Grid(1, 0), is_learned=True)
    np.testing.assert_allclose(made.levels * made.scales[:, None], trained, rtol=1e-6)


@TARGETS
def test_calibration_fills_in_what_training_left_out(target, tmp_path):
    needs_runtime(target)
    model, path = aware(has_input_range=False).write(tmp_path), tmp_path / f"model.{target}"
    assert "no range is known; give --calibrate" in invoke("export", model, path, "--int8").output
    np.save(tmp_path / "x.npy", samples())
    assert "float" not in invoke("export", model, path, "--calibrate", tmp_path / "x.npy").stdout


def test_a_float_export_mentions_the_flag(tmp_path):
    needs_runtime("tflite")
    words = tmp_path / "model.tflite", "--no-verify"
    assert "--int8" in invoke("export", aware().write(tmp_path), *words).stderr
    assert "--int8" not in invoke("export", MODEL, *words).output


@TARGETS
def test_the_report(target, tmp_path):
    needs_runtime(target)
    words = "export", MODEL, tmp_path / f"model.{target}", "--int8-io", "--calibrate", DATA
    found = as_json(*words)
    assert found["unverified"] is None
    assert found["int8"]["rows"] == len(np.load(DATA)["image"])
    assert found["int8"]["input_scales"]["image"]["zero_point"] == -128
    assert any(0 < (output["typical_error"] or 0) < 0.05 for output in found["int8"]["outputs"])
    assert [path.name for path in tmp_path.iterdir()] == [f"model.{target}"]


@TARGETS
def test_the_layer_that_loses_most_is_named(target, tmp_path):
    needs_runtime(target)

    def build(s, x):
        offset = s.add("Identity", conv(s, x, bias=np.array([300, 0, 0, 0], "f4")))
        picked = weights(3, 3, 4, 4) * np.array([[0], [1], [1], [1]], "f4")
        return dense(s, s.add("Relu", conv(s, offset, filters=picked), name="victim"))

    np.save(data := tmp_path / "x.npy", samples())
    done = pbconv.export(graph(build).wire(), tmp_path / f"model.{target}", calibrate=data).int8
    assert done.worst_layers[0].name == "victim"
    assert "typically off by" in done.warnings[0]


def test_channels_first_with_int8_ends(tmp_path):
    needs_runtime("onnx")
    np.save(data := tmp_path / "x.npy", samples())
    options = {"calibrate": data, "int8_io": True, "channels_first": True}
    done = pbconv.export(graph(conv).wire(), tmp_path / "m.onnx", **options).int8
    assert done.outputs[0].typical_error < 0.02


def test_images_are_read_with_the_flags_of_run(tmp_path):
    needs_runtime("tflite")
    pytest.importorskip("PIL")
    words = "export", MODEL, tmp_path / "m.tflite", "--int8-io", "--calibrate", DIGITS / "digit.png"
    scales = [
        as_json(*words, "--scale", scale, "--no-verify")["int8"]["input_scales"]["image"]["scale"]
        for scale in ("1/255", "2/255")
    ]
    assert scales[1] == pytest.approx(2 * scales[0])


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_data_that_is_not_finite_is_refused(bad, tmp_path):
    needs_runtime("tflite")
    x = samples()
    x[5, 1, 2, 3] = bad
    np.save(data := tmp_path / "x.npy", x)
    with pytest.raises(pbconv.PbconvError, match=f"has {bad} for input x in item 6"):
        pbconv.export(graph(conv).wire(), tmp_path / "m.tflite", calibrate=data, verify=False)
    assert not (tmp_path / "m.tflite").exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["m.tflite", "--int8"], "give real inputs with --calibrate"),
        (["m.mlir", "--int8"], "--int8 is for ONNX and TensorFlow Lite"),
        (["m.onnx", "--calibrate", DATA, "--opset", 11], "needs --opset 13"),
        (["m.onnx", "--scale", "1/255"], "need --calibrate"),
    ],
)
def test_refusals(words, message, tmp_path):
    assert message in refusal("export", MODEL, tmp_path / words[0], *words[1:])


@pytest.mark.parametrize(
    ("kind", "share", "error"), [("float16", 0.55, 2e-3), ("int8", 0.33, 0.03)]
)
def test_smaller_weights_for_onnx(kind, share, error, tmp_path):
    needs_runtime("onnx")

    def build(s, x):
        y = s.add("Reshape", conv(s, x, filters=weights(3, 3, 4, 32)), [-1, 1152])
        return s.add("MatMul", y, weights(1152, 16))

    exact, small = tmp_path / "exact.onnx", tmp_path / "small.onnx"
    pbconv.export(graph(build).wire(), exact, verify=False)
    assert 0 < pbconv.export(graph(build).wire(), small, weights=kind).error < error
    assert small.stat().st_size < share * exact.stat().st_size


@TARGETS
@pytest.mark.parametrize("kind", ["float16", "int8"])
def test_a_float_table_of_ids_is_not_made_smaller(target, kind, tmp_path):
    needs_runtime(target)
    table, path = np.arange(8000, dtype="f4").reshape(-1, 2), tmp_path / f"model.{target}"
    sketch = graph(lambda s, x: s.add("GatherV2", table, x, 0), (None,), dtypes.INT32)
    pbconv.export(sketch.wire(), path, weights=kind, verify=False)
    np.testing.assert_array_equal(run_file(target, path, np.arange(4000, dtype="i4"))[0], table)
