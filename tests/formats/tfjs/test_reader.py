import json

import numpy as np
import pytest
from command_line import invoke
from containers import write_tfjs
from sketches import FLOAT, INT, STRING, Sketch

import pbconv
from pbconv import PbconvError, UnsupportedError
from pbconv.base.dtypes import INT64, RESOURCE
from pbconv.graph import FuncRef

RNG = np.random.default_rng(0)
X, FILTER, BIAS, ALPHA = (
    RNG.normal(size=shape).astype(np.float32)
    for shape in ((1, 3, 3, 2), (1, 1, 2, 1), (2,), (1, 1, 2))
)
DEPTHWISE = {"T": FLOAT, "strides": (1, 1, 1, 1), "padding": "VALID"}


def edited(path, change):
    change(model := json.loads(path.read_text()))
    path.write_text(json.dumps(model))
    return path


def negating(folder, **fields):
    sketch = Sketch()
    sketch.add("Mul", sketch.feed("x", FLOAT, (None,)), sketch.const([-1.0], name="w"), name="y")
    return write_tfjs(folder, sketch.proto(), **fields)


def test_weights_of_every_kind(tmp_path):
    sketch, floats = Sketch(), [-1.0, 0.25, 3.0]
    sketch.stored("text", (2,), STRING, string_val=[b"abc", b""])
    sketch.stored("wide", (1,), INT64, int64_val=[-5])
    sketch.stored("none", (0, 2))
    sketch.const([True, False], name="flags")
    sketch.const([-1, 2, 300], name="axes")
    for stored in ("uint8", "uint16", "float16"):
        sketch.const(floats, name=stored)
    quantize = {"axes": "uint16"} | {name: name for name in ("uint8", "uint16", "float16")}
    found = pbconv.load(write_tfjs(tmp_path, sketch.proto(), quantize)).run({}, list(sketch.nodes))
    exact = [found[name].tolist() for name in ("text", "wide", "flags", "axes", "float16")]
    assert exact == [[b"abc", b""], [-5], [True, False], [-1, 2, 300], floats]
    assert (found["wide"].dtype, found["none"].shape) == (np.int64, (0, 2))
    np.testing.assert_allclose(found["uint8"], floats, atol=2 / 255)
    np.testing.assert_allclose(found["uint16"], floats, atol=2 / 65535)


@pytest.mark.parametrize(
    ("steps", "operands", "finish"),
    [
        (("BiasAdd",), [BIAS], lambda y: y + BIAS),
        (("NoOp", "Relu6"), [], lambda y: y.clip(0, 6)),
        (("BiasAdd", "Sigmoid"), [BIAS], lambda y: 1 / (1 + np.exp(-y - BIAS))),
        (("BiasAdd", "LeakyRelu"), [BIAS], lambda y: np.maximum(y + BIAS, 0.5 * (y + BIAS))),
        (("NoOp", "Prelu"), [ALPHA], lambda y: np.where(y < 0, ALPHA * y, y)),
    ],
)
def test_fused_ops_become_standard_ones(steps, operands, finish, tmp_path):
    sketch = Sketch()
    fused = {"fused_ops": steps, "num_args": len(operands), "leakyrelu_alpha": 0.5}
    sketch.add("FusedDepthwiseConv2dNative", X, FILTER, *operands, name="y", **DEPTHWISE, **fused)
    path = write_tfjs(tmp_path, sketch.proto())
    np.testing.assert_allclose(pbconv.load(path).run()["y"], finish(X * FILTER[0, 0].T), 1e-5)
    assert pbconv.check(path) == []


def test_its_other_ops(tmp_path):
    sketch = Sketch()
    sketch.add("DepthwiseConv2d", X, FILTER, name="depthwise", **DEPTHWISE)
    sketch.add("Conv1D", X[0], FILTER[0], name="conv", stride=2, padding="valid")
    sketch.add("Ones", [2], name="ones", T=INT)
    found = pbconv.load(write_tfjs(tmp_path, sketch.proto())).run()
    np.testing.assert_allclose(found["depthwise"], X * FILTER[0, 0].T, 1e-5)
    np.testing.assert_allclose(found["conv"], X[0, :, ::2] @ FILTER[0, 0], 1e-5)
    assert found["ones"].tolist() == [1, 1]


def test_prelu_and_a_weight_within_a_function(tmp_path):
    body, sketch = Sketch(), Sketch()
    product = body.add("Mul", body.arg(FLOAT), body.const(0.5, name="f/alpha"))
    sketch.add("PartitionedCall", [-2.0, 2.0], name="y", f=FuncRef("f"), Tout=(FLOAT,))
    graph = sketch.proto(body.function("f", [product], [FLOAT]))
    prelu = graph.library.function[0].node_def[-1]
    prelu.op = "Prelu"
    prelu.ClearField("attr")
    assert pbconv.load(write_tfjs(tmp_path, graph)).run()["y"].tolist() == [-1, 2]


@pytest.mark.parametrize("by_id", [True, False])
def test_an_initializer_fills_the_tables(by_id, tmp_path):
    first, sketch = Sketch(), Sketch()
    kind = {"name": "table", "key_dtype": INT, "value_dtype": FLOAT}
    first.add("HashTableV2", **kind)
    entries = first.const([1], name="keys"), first.const([2.5], name="values")
    handle = first.add("Identity", "table", after=[first.add("NoOp", after=["keys"])])
    first.add("LookupTableImportV2", handle, *entries, name="fill")
    fields = {}
    if by_id:
        first.add("Identity", handle, name="y", after=["fill"])
        fields["initializerSignature"] = {"outputs": {"t": {"name": "y:0", "resourceId": 7}}}
        fields["signature"] = {"inputs": {"t": {"name": "given:0", "resourceId": 7}}}
    table = sketch.feed("given", RESOURCE) if by_id else sketch.add("HashTableV2", **kind)
    sketch.add("LookupTableFindV2", table, sketch.feed("x", INT), 0.0, name="y")
    path = write_tfjs(tmp_path, sketch.proto(), initializer=first.proto(), **fields)
    for source in (path, pbconv.freeze(path).graph_def, pbconv.optimize(path).graph_def):
        assert pbconv.load(source).run({"x": 1}) == {"y": 2.5}


def test_signatures_and_folders(tmp_path):
    def ends(key):
        return {"inputs": {"x:0": {"name": "x:0"}}, "outputs": {key: {"name": "y"}}}

    negating(tmp_path, signature=ends("old"), userDefinedMetadata={"signature": ends("scores")})
    assert pbconv.load(tmp_path).run({"x": [2]}) == {"scores": -2}
    assert "TensorFlow.js graph model" in invoke("inspect", tmp_path).stdout
    invoke("convert", tmp_path, out := tmp_path / "out.pb")
    assert pbconv.load(out).run({"x": [2]}) == {"y": -2}


def test_the_old_spelling_of_attrs(tmp_path):
    def respell(model):
        attrs = model["modelTopology"]["node"][-1]["attr"]
        attrs["padding"], attrs["T"], attrs["_note"] = {"s": list(b"VALID")}, {"type": 1}, {"s": []}
        attrs["fused_ops"] = {"list": {"s": [list(b"BiasAdd")], "i": []}}

    sketch = Sketch()
    sketch.add("FusedDepthwiseConv2dNative", X, FILTER, BIAS, name="y", **DEPTHWISE)
    found = pbconv.load(edited(write_tfjs(tmp_path, sketch.proto()), respell)).run()["y"]
    np.testing.assert_allclose(found, X * FILTER[0, 0].T + BIAS, 1e-5)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"paths": ["gone.bin"]}, "gone.bin is missing"),
        ({"paths": ["../shard0.bin"]}, "may read only the files in"),
        ({"paths": []}, "weight w ends at byte 4"),
        ({"weights": []}, "the weights take only 0"),
        ({"paths": [], "weights": []}, "no weight for the constant w"),
    ],
)
def test_weights_that_do_not_fit_are_refused(changes, words, tmp_path):
    path = edited(negating(tmp_path), lambda model: model["weightsManifest"][0].update(changes))
    with pytest.raises(PbconvError, match=words):
        pbconv.load(path)


def test_a_layers_model_is_refused_by_name():
    with pytest.raises(UnsupportedError, match=r"TensorFlow\.js layers model"):
        pbconv.load(b'{"modelTopology": {"class_name": "Sequential"}}')


@pytest.mark.parametrize("shape", [(), (1,), (2,), (3, 1), (1, 3, 3, 2)])
@pytest.mark.parametrize("is_fused", [False, True])
def test_a_bias_broadcasts(shape, is_fused, tmp_path):
    sketch, bias = Sketch(), RNG.normal(size=shape).astype(np.float32)
    if is_fused:
        fused = {"fused_ops": ("BiasAdd",), "num_args": 1}
        sketch.add("FusedDepthwiseConv2dNative", X, FILTER, bias, name="y", **DEPTHWISE, **fused)
    else:
        sketch.add("BiasAdd", X * FILTER[0, 0].T, bias, name="y", T=FLOAT)
    path = write_tfjs(tmp_path, sketch.proto())
    np.testing.assert_allclose(pbconv.load(path).run()["y"], X * FILTER[0, 0].T + bias, 1e-5)
    assert pbconv.check(path) == []


def test_a_channels_first_bias_stays_on_its_axis(tmp_path):
    sketch, bias = Sketch(), np.float32([1, 2, 3])
    sketch.add("BiasAdd", X, bias, name="y", T=FLOAT, data_format="NCHW")
    found = pbconv.load(write_tfjs(tmp_path, sketch.proto())).run()["y"]
    np.testing.assert_array_equal(found, X + bias[:, None, None])
