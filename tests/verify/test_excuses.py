"""Each excuse must cover what it reaches, and must not cover a planted wrong lowering."""

import math

import numpy as np
import pytest
from exported import needs_runtime
from sketches import FLOAT, INT, Sketch, float_function

import pbconv
from pbconv.base import dtypes
from pbconv.exporters.table import Lowering
from pbconv.exporters.tflite.backend import LITE
from pbconv.loading.opening import open_model
from pbconv.model.parts import Part, part_of
from pbconv.verify.verifier import Disagreement, verify

pytestmark = pytest.mark.filterwarnings("ignore:invalid value")


def safe_root(g, x):
    return g.add("SelectV2", g.add("Greater", x, 0.0), g.add("Sqrt", x), 0.0)


def chaotic(g, x):
    return g.add("Sin", g.add("Mul", x, 1e7))


def noise(g, x):
    return g.add("AddV2", x, g.add("RandomUniform", [16], dtype=FLOAT))


EXCUSES = {
    "a NaN that is not used": safe_root,
    "a NaN": lambda g, x: g.add("Sqrt", g.add("Sub", g.add("Neg", g.add("Abs", x)), 1.0)),
    "chaos": lambda g, x: g.add("Sin", g.add("Mul", x, 1e3)),
    "a mask": lambda g, x: g.add("Sub", g.add("Tanh", x), 1e9),
    "large values": lambda g, x: g.add("Mul", g.add("AddV2", g.add("Abs", x), 1.0), 1e7),
}


@pytest.fixture
def export(tmp_path):
    needs_runtime("tflite")
    return lambda g, *outputs: pbconv.export(g.wire(), tmp_path / "m.tflite", outputs=outputs)


def plant(monkeypatch):
    wrong = Lowering(lambda out, x: out.op("ABS", [x]), None, None)
    monkeypatch.setitem(LITE.lowerings, "Relu", [wrong])


@pytest.mark.parametrize("is_joined", [False, True], ids=["two outputs", "one output"])
@pytest.mark.parametrize("excuse", EXCUSES)
def test_a_wrong_lowering_beside_an_excuse_is_refused(excuse, is_joined, export, monkeypatch):
    g = Sketch()
    x = g.feed("x", FLOAT, (16,))
    outputs = [g.add("Relu", x), EXCUSES[excuse](g, x)]
    if is_joined:
        outputs = [g.add("ConcatV2", *outputs, 0)]
    export(g, *outputs)
    plant(monkeypatch)
    with pytest.raises(pbconv.PbconvError, match=f"output {outputs[0]} differs"):
        export(g, *outputs)


def test_a_wrong_lowering_beside_a_random_output_is_refused(export, monkeypatch):
    g = Sketch()
    x = g.feed("x", FLOAT, (16,))
    outputs = g.add("Relu", x, name="y"), g.add("Identity", noise(g, x), name="noisy")
    assert export(g, *outputs).unverified.startswith("noisy could not be compared: it changes")
    plant(monkeypatch)
    with pytest.raises(pbconv.PbconvError, match="output y differs"):
        export(g, *outputs)


def checked(build, candidate, *functions, shape=(16,), **options):
    g = Sketch()
    g.add("Identity", build(g, g.feed("x", FLOAT, shape)), name="y")
    part = part_of(open_model(g.wire(*functions)), outputs=["y"])
    return verify(part, lambda feeds: [candidate(feeds["x"])], **options)


def test_a_nan_excuses_the_values_that_it_reaches_through_a_function_and_a_comparison():
    root = float_function("root", lambda body, x: body.add("Sqrt", x))

    def build(g, x):
        return g.add("Greater", g.call("root", x), 0.5)

    found = checked(build, lambda x: ~(np.sqrt(x) <= 0.5), root)
    assert found.unverified is None and "computes NaN" in found.caveats[0]
    with pytest.raises(Disagreement):
        checked(build, lambda x: (np.sqrt(x) > 0.5) & (x < 1), root)


def test_a_nan_that_is_meant_or_comes_of_given_inputs_is_no_excuse():
    def missing(g, x):
        return g.add("SelectV2", g.add("Greater", x, 0.0), x, np.nan)

    with pytest.raises(Disagreement):
        checked(missing, lambda x: np.maximum(x, 0))
    with pytest.raises(Disagreement, match="neither --feed nor --input-shape"):
        checked(lambda g, x: g.add("Sqrt", x), np.abs, feeds={"x": -np.ones(16)})


def test_a_value_on_a_threshold_excuses_no_other():
    def labels(g, x):
        return g.add("Cast", x, DstT=INT)

    feeds = {"x": [*np.arange(15) + 0.5, 21]}
    found = checked(labels, lambda x: np.int32(x - 1e-5), feeds=feeds)
    assert found.caveats[0].startswith("part of y was not compared")
    with pytest.raises(Disagreement):
        checked(labels, lambda x: np.int32(x + (x < 1)), feeds=feeds)


def test_what_remains_of_large_values_may_have_their_rounding():
    x = np.float32([*np.arange(15) * 1e5 + 2e6, 1e6])
    found = checked(
        lambda g, x: g.add("Sub", x, 1e6), lambda x: x * np.float32(1 + 2e-7) - 1e6, feeds={"x": x}
    )
    assert (found.unverified, found.caveats) == (None, [])


def test_a_tie_behind_a_fake_quant_may_round_either_way():
    def build(g, x):
        def rounded(x):
            return g.add("FakeQuantWithMinMaxArgs", x, min=0.0, max=255.0)

        rows = g.add("Reshape", rounded(x), [16, 1])
        return g.add("Reshape", rounded(g.add("MatMul", rows, np.float32([[0.5]]))), [16])

    feeds = {"x": np.arange(16, dtype=np.float32) * 2 + np.float32([1] + [0] * 15)}
    assert "by rounding" in checked(build, lambda x: np.floor(x / 2), feeds=feeds).caveats[0]
    with pytest.raises(Disagreement):
        checked(build, lambda x: np.floor(x / 2) + 1, feeds=feeds)


def test_chaos_is_not_verified_and_excuses_no_other_shape_or_type():
    assert "by rounding" in checked(chaotic, np.cos).unverified
    for wrong in (lambda x: x[1:], np.float64):
        for build in (chaotic, noise):
            with pytest.raises(Disagreement, match="not float32"):
                checked(build, wrong)


def test_lossy_weights_excuse_no_size_that_the_inputs_fix_and_no_nan():
    for wrong in (lambda x: -x[1:], lambda x: x * np.nan):
        with pytest.raises(Disagreement):
            checked(lambda g, x: g.add("Neg", x), wrong, tolerance=math.inf)

    def positives(g, x):
        return g.add("Where", g.add("Greater", x, 0.5))

    found = checked(positives, lambda x: np.argwhere(x > 0.5)[1:], tolerance=math.inf)
    assert found.caveats[0].startswith("y is int64[")


@pytest.mark.parametrize("dtype", [dtypes.FLOAT16, dtypes.BFLOAT16])
def test_mixed_precision_excuses_only_the_values_that_pass_through_it(dtype):
    def build(g, x):
        narrow = g.add("Tanh", g.add("Cast", x, DstT=dtype))
        for _ in range(2):
            narrow = g.add("Mul", narrow, narrow)
        return g.add("ConcatV2", g.add("Cast", narrow, DstT=FLOAT), x, 0)

    found = checked(build, lambda x: np.concatenate([np.tanh(x) ** 4, x]))
    assert (found.unverified, found.caveats) == (None, [])
    with pytest.raises(Disagreement):
        checked(build, lambda x: np.concatenate([np.tanh(x) ** 4, x * np.float32(1.01)]))


def test_chaos_that_agrees_excuses_no_steady_value():
    def build(g, x):
        return g.add("ConcatV2", *[chaotic(g, x)] * 3, g.add("Relu", x), 0)

    def candidate(last):
        return lambda x: np.concatenate([*[np.sin(x * np.float32(1e7))] * 3, last(x)])

    assert checked(build, candidate(lambda x: np.maximum(x, 0))).unverified is None
    with pytest.raises(Disagreement):
        checked(build, candidate(lambda x: np.where(x < 0, np.float32(0.5), x)))


def test_a_random_output_that_agrees_by_chance_is_not_verified(monkeypatch):
    runs, expected = [], Part.expected
    monkeypatch.setattr(Part, "expected", lambda *a: runs.append(expected(*a)) or runs[-1])
    assert "--bind" in checked(noise, lambda _: runs[-1][0]).unverified

    def idle(g, x):
        return g.add("Mul", x, g.add("Floor", noise(g, 0.0)))

    assert checked(lambda g, x: g.add("AddV2", x, idle(g, x)), lambda x: x).unverified is None
