"""The onnxruntime engine gives NumPy's results and NumPy's errors, on every run."""

import json
import os
import pickle
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from data_sets import of_text
from sketches import BOOL, FLOAT, INT, STRING, Sketch, float_function

import pbconv
from pbconv.cli import main
from pbconv.engine import kernel, providers
from pbconv.graph import ShapeAttr

DIGITS = Path(__file__).parents[2] / "testdata/digits/model.pbtxt"
ENGINE = {"engine": "onnxruntime"}
W = np.array([[1, 2], [3, 4]], "f")
X = np.array([[1, 2]], "f")


@pytest.fixture
def calls(monkeypatch):
    """The ONNX Runtime session of each run there."""
    found, run = [], providers.runtime.InferenceSession.run

    def counted(session, *args):
        found.append(session)
        return run(session, *args)

    monkeypatch.setattr(providers.runtime.InferenceSession, "run", counted)
    return found


def dense(shape=(None, 2), name="y"):
    g = Sketch()
    g.add("MatMul", g.feed("x", FLOAT, shape), W, name=name)
    return g


def y_of(model, **feeds):
    return model.run(feeds, ["y"])["y"].tolist()


def images(count):
    return {"image": np.random.default_rng(count).uniform(0, 16, (count, 8, 8, 1)).astype("f")}


def test_a_network_runs_whole_and_later_shapes_share_one_session(calls):
    model, reference = pbconv.load(DIGITS, **ENGINE), pbconv.load(DIGITS)
    for count in (1, 2, 3, 4, 1):
        found, expected = (m.run(images(count))["probabilities"] for m in (model, reference))
        np.testing.assert_allclose(found, expected, atol=1e-5)
    assert (len(calls), len(set(calls))) == (5, 2)


def test_strings_stay_in_numpy(calls):
    g = Sketch()
    numbers = g.add("StringToNumber", g.feed("x", STRING, (1, 2)))
    g.add("AsString", g.add("Cast", g.add("MatMul", numbers, W), DstT=INT), name="y")
    assert y_of(g.load(**ENGINE), x=[["1", "2"]]) == [[b"7", b"10"]]
    assert len(calls) == 1


def test_a_variable_that_changes(calls):
    g = Sketch()
    w = g.add("VariableV2", name="w", dtype=FLOAT, shape=ShapeAttr((2, 2)))
    g.add("Assign", w, g.feed("new", FLOAT, (2, 2)), name="set")
    product = g.add("MatMul", g.feed("x", FLOAT, (1, 2)), g.add("Identity", w), name="y")
    g.add("AssignAdd", w, W, after=[product], name="grow")
    model = g.load(**ENGINE)
    for scale in (1, 5):
        model.run({"new": W * scale}, ["set"])
        assert y_of(model, x=X) == [[7 * scale, 10 * scale]]
    assert [model.run({"x": X}, ["y", "grow"])["y"][0, 0] for _ in range(3)] == [35, 42, 49]
    assert len(calls) == 5


@pytest.mark.parametrize(
    ("build", "bad"),
    [
        (lambda g, i: g.add("GatherV2", [5, 6], i, 0), -1),
        (lambda g, i: g.add("GatherV2", [5, 6], i, 0), 2),
        (lambda g, i: g.add("GatherNd", [5, 6], g.add("Pack", i)), -1),
        (lambda g, i: g.add("FloorDiv", 6, i), 0),
        (lambda g, i: g.add("FloorMod", 6, i), 0),
        (lambda g, i: g.add("Pow", 2, i), -1),
        (lambda g, i: g.add("Sum", g.add("Fill", g.add("Pack", i), 1), 0), -1),
        (lambda g, i: g.add("Sum", g.add("Slice", [5, 6], [0], g.add("Pack", i)), 0), 3),
        (lambda g, i: g.add("Neg", i, after=[g.add("Assert", g.add("Greater", i, 0), i)]), 0),
    ],
)
def test_a_value_that_tensorflow_refuses_is_refused_on_a_later_run(build, bad, calls):
    g = dense(name="product")
    scale = g.add("Cast", build(g, g.add("AddV2", g.feed("i", INT), 0)), DstT=FLOAT)
    g.add("MatMul", g.add("Mul", "product", scale), W, name="y")
    model, reference = g.load(**ENGINE), g.load()
    assert y_of(model, x=X, i=1) == y_of(reference, x=X, i=1)
    assert calls
    with pytest.raises(pbconv.PbconvError) as expected:
        y_of(reference, x=X, i=bad)
    with pytest.raises(pbconv.PbconvError) as found:
        y_of(model, x=X, i=bad)
    assert str(found.value) == str(expected.value)


@pytest.mark.parametrize(
    "build",
    [
        lambda g, x: g.add("AddN", x, g.feed("other", FLOAT, (None, 2))),  # ONNX's Add broadcasts.
        lambda g, x: g.add("Mul", x, g.add("Cast", g.add("FloorDiv", 1, rows(g, x)), DstT=FLOAT)),
    ],
)
def test_shapes_that_tensorflow_refuses_are_refused_by_the_shared_session(build):
    g = dense(name="product")
    g.feed("other", FLOAT, (None, 2))
    g.add("MatMul", build(g, "product"), W, name="y")
    model = g.load(**ENGINE)
    for count in (2, 3, 4):
        y_of(model, x=np.ones((count, 2)), other=np.ones((count, 2)))
    with pytest.raises(pbconv.PbconvError, match=r"AddN|FloorDiv"):
        y_of(model, x=X, other=np.ones((3, 2)))


def rows(g, x):
    """One less than there are."""
    return g.add("Sub", g.add("GatherV2", g.add("Shape", x), 0, 0), 1)


def test_nan_and_empty_inputs_get_the_results_of_numpy():
    model, reference = pbconv.load(DIGITS, **ENGINE), pbconv.load(DIGITS)
    (spoilt := images(1))["image"][0, 3, 3] = np.nan
    for feeds in (images(1), spoilt, images(2), images(0)):
        found, expected = (m.run(feeds)["probabilities"] for m in (model, reference))
        np.testing.assert_allclose(found, expected, atol=1e-5)


def test_an_assert_does_not_cut_a_segment(calls):
    g = dense(name="product")
    check = g.add("Assert", g.add("Greater", g.add("Sum", "product", [0, 1]), 0.0), "x")
    g.add("MatMul", "product", W, after=[check], name="y")
    model = g.load(**ENGINE)
    assert (y_of(model, x=X), len(calls)) == ([[37, 54]], 1)
    with pytest.raises(pbconv.PbconvError, match="Assert"):
        y_of(model, x=-X)


def test_a_heavy_branch_runs_in_onnx_runtime(calls):
    heavy = float_function("heavy", lambda body, x: body.add("MatMul", x, np.eye(128) * 2))
    g = Sketch()
    g.choose(g.feed("go", BOOL), g.feed("x", FLOAT, (128, 128)), "heavy", "same", name="y")
    model = g.load(heavy, float_function("same"), **ENGINE)
    assert [y_of(model, x=np.ones((128, 128)), go=go)[0][0] for go in (False, True)] == [1, 2]
    assert len(calls) == 1


def test_a_node_that_the_exporter_refuses_stays_in_numpy(calls, monkeypatch):
    monkeypatch.delitem(kernel.backend.ONNX.lowerings, "Sin")
    g = dense(name="product")
    g.add("MatMul", g.add("Sin", "product"), W, name="y")
    np.testing.assert_allclose(y_of(g.load(**ENGINE), x=X), np.sin(X @ W) @ W, 1e-5)
    assert len(calls) == 2


def test_faint_weights_count_only_where_all_are_faint():
    weights = np.full((32, 32), 1e-30, "f")
    assert (kernel._without_faint(weights) == weights).all()
    weights[0, 0] = 1
    assert np.count_nonzero(kernel._without_faint(weights)) == 1


def test_small_sigmoids_keep_their_order_for_a_reader_in_numpy():
    """ONNX Runtime's own are 0 below 1e-7."""
    g = dense(name="logits")
    g.add("ArgMax", g.add("Sigmoid", "logits", name="scores"), 1, name="y")
    model = g.load(**ENGINE)
    for x in (X, np.array([[50, -30]], "f")):
        found = model.run({"x": x})["y"], model.run({"x": x}, ["scores"])["scores"]
        assert found[0].tolist() == [1]
        np.testing.assert_allclose(found[1], 1 / (1 + np.exp(-x @ W)), 1e-5)


def test_a_flat_image_stays_flat_for_a_reader_in_numpy(calls):
    g = Sketch()
    resized = g.add("ResizeBilinear", g.feed("x", FLOAT, (1, 7, 7, 1)), [23, 23])
    g.add("Floor", resized, name="y")
    model = g.load(**ENGINE)
    for level in (0, 255, 77):
        assert np.unique(y_of(model, x=np.full((1, 7, 7, 1), level))).tolist() == [level]
    assert len(calls) == 3


def convolution(g, x, *shape, **options):
    filters = np.random.default_rng(0).normal(size=shape)
    return g.add("Conv2D", x, filters, strides=(1, 1, 1, 1), padding="SAME", **options)


@pytest.mark.parametrize(
    "build",
    [
        lambda g: g.add("RealDiv", g.add("Sub", [1.0, 2, 3], g.add("Mul", "x", 2.0)), [4.0, 5, 6]),
        lambda g: g.add("Sub", g.add("Mul", "x", "x"), [1.0, 2, 3]),
        lambda g: g.add("Sub", g.add("Mul", "x", [[1.0], [2], [3]]), [1.0, 2, 3]),
        lambda g: g.add("Sub", g.add("Sum", "x", 3, keep_dims=True), [1.0, 2, 3]),
        lambda g: prelu(g, 0.2),
        lambda g: prelu(g, [-2, 0, 1.5]),
    ],
)
def test_tuned_spellings_give_the_results_of_numpy(build):
    g = Sketch()
    g.feed("x", FLOAT, (None, 3, 3, 3))
    convolution(g, build(g), 2, 2, 3, 16, name="y")
    model, reference = g.load(**ENGINE), g.load()
    for count in (1, 2, 3):
        x = np.random.default_rng(count).normal(size=(count, 3, 3, 3))
        np.testing.assert_allclose(y_of(model, x=x), y_of(reference, x=x), atol=1e-4)


def prelu(g, slopes):
    x = convolution(g, "x", 1, 1, 3, 3)
    return g.add("AddV2", g.add("Relu", x), g.add("Mul", slopes, g.add("Minimum", x, 0.0)))


@pytest.mark.parametrize(("filters", "count"), [(1, 0), (16, 1)])
def test_a_heavy_layer_with_few_filters_stays_in_numpy(filters, count, calls):
    g = Sketch()
    g.add("Relu", convolution(g, g.feed("x", FLOAT, (1, 128, 128, 8)), 9, 9, 8, filters), name="y")
    g.load(**ENGINE).run({"x": np.ones((1, 128, 128, 8))})
    assert len(calls) == count


def test_a_timeout_beyond_any_timer(monkeypatch):
    monkeypatch.delattr(kernel.threading, "Timer")
    assert y_of(dense().load(limits=pbconv.Limits(timeout=1e12), **ENGINE), x=X) == [[7, 10]]


@pytest.fixture
def faulty(monkeypatch):
    run = providers.runtime.InferenceSession.run
    monkeypatch.setattr(
        providers.runtime.InferenceSession, "run", lambda *args: [y * 1.01 for y in run(*args)]
    )


def test_a_difference_is_an_error_that_a_warm_up_does_not_hide(faulty):
    model = dense().load(**ENGINE)
    assert y_of(model, x=0 * X) == [[0, 0]]
    for x in (X, 0 * X):
        with pytest.raises(pbconv.PbconvError, match="differs from NumPy: y holds"):
            y_of(model, x=x)


def test_real_weights_do_not_make_a_warm_up_real(faulty):
    g = Sketch()
    g.add("MatMul", g.feed("x", FLOAT, (1, 2)), g.feed("w", FLOAT, (2, 2)), name="y")
    model = g.load(**ENGINE)
    assert y_of(model, x=0 * X, w=W) == [[0, 0]]
    with pytest.raises(pbconv.PbconvError, match="differs from NumPy"):
        y_of(model, x=X, w=W)


def test_a_difference_is_not_a_bad_row(faulty, tmp_path):
    with pytest.raises(pbconv.PbconvError, match="differs from NumPy"):
        of_text(dense().write(tmp_path), "a,b\n0,0\n1,2\n", skip_bad=True, **ENGINE)


@pytest.mark.parametrize("workers", [None, 1])
def test_run_each(workers, tmp_path, calls, monkeypatch):
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    found = of_text(dense().write(tmp_path), "a,b\n1,2\n1,0\n", workers=workers, **ENGINE)
    assert found == [{"y": [7, 10]}, {"y": [1, 2]}]
    assert len(calls) == (0 if workers else 1)
    assert not list(temporary.iterdir())


def test_pickling_and_threads(calls):
    y_of(model := dense().load(threads=1, **ENGINE), x=X)
    copy = pickle.loads(pickle.dumps(model))
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda i: y_of(copy, x=X * i), range(20)))
    assert found == [[[7 * i, 10 * i]] for i in range(20)]
    assert (len(calls), len(set(calls))) == (21, 2)
    assert calls[-1].get_session_options().intra_op_num_threads == 1


@pytest.mark.parametrize("limit", ["tensor_bytes", "live_bytes"])
def test_a_limit_holds_for_a_tensor_inside_a_segment(limit):
    g = dense(name="product")
    g.add("Sum", g.add("Tile", "product", [1000, 1]), 0, name="y")
    model = g.load(limits=pbconv.Limits(**{limit: 50_000}), **ENGINE)
    for count in (1, 2):
        assert y_of(model, x=X.repeat(count, 0)) == [7000 * count, 10_000 * count]
    with pytest.raises(pbconv.PbconvError, match=limit):
        y_of(model, x=X.repeat(10, 0))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"engine": "onnx"}, "engine must be"),
        ({"provider": "CPU"}, "give --engine onnxruntime"),
        ({"provider": "Abacus", **ENGINE}, "'Abacus' is not installed: this ONNX Runtime has"),
        ({"optimize": False, **ENGINE}, "node by node"),
    ],
)
def test_wrong_options_are_refused_at_once(options, message):
    with pytest.raises(pbconv.PbconvError, match=message):
        dense().load(**options)


@pytest.mark.filterwarnings("ignore:Specified provider")
def test_a_provider_that_does_not_start_is_an_error(monkeypatch):
    """ONNX Runtime itself goes on with the CPU, as when CUDA's libraries are missing."""
    listed = ["CUDAExecutionProvider", "CPUExecutionProvider"]
    monkeypatch.setattr(providers.runtime, "get_available_providers", lambda: listed)
    with pytest.raises(pbconv.PbconvError, match="provider CUDA cannot run the model"):
        y_of(dense().load(provider="cuda", **ENGINE), x=X)


def test_the_profile_says_what_ran_where():
    flags = ["--random", "--engine", "onnxruntime", "--provider", "cpu", "--profile", "--json"]
    document = json.loads(CliRunner().invoke(main, ["run", str(DIGITS), *flags]).stdout)
    assert any(x["op"].startswith("ONNX Runtime on CPU, ") for x in document["profile"]["ops"])


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
def test_a_forked_process_runs_and_ends_and_no_telemetry_is_on():
    code = f"""
import os, signal, numpy, pbconv
os.environ.pop("ORT_DISABLE_TELEMETRY", None)
model = pbconv.load({str(DIGITS)!r}, engine="onnxruntime")
model.run(feeds := {{"image": numpy.ones((4096, 8, 8, 1))}})
assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
if os.fork():
    assert os.wait()[1] == 0
else:
    signal.alarm(30)
    model.run(feeds)
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_default_engine_imports_none_of_it():
    code = (
        f"import pbconv, numpy, sys; pbconv.load({str(DIGITS)!r})"
        ".run({'image': numpy.ones((1, 8, 8, 1))});"
        "assert not {'pbconv.engine', 'onnx', 'onnxruntime'} & {*sys.modules}"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
