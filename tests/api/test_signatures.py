"""Several signatures in one file."""

import numpy as np
import pytest
from click.testing import CliRunner
from exported import needs_runtime
from saved import copy_of
from sketches import FLOAT, Sketch

import pbconv
from pbconv.cli import main
from pbconv.exporters.saved_model import PREDICT, Interface, to_saved_model
from pbconv.graph import Ref
from pbconv.proto.saved_model_pb2 import SavedModel
from pbconv.verify.loaders import LOADERS

WEIGHTS = np.random.default_rng(0).normal(size=(64, 64)).astype(np.float32)
X = np.random.default_rng(1).normal(size=(3, 64)).astype(np.float32)
KEYS = ["plain", "squashed"]


@pytest.fixture
def model(tmp_path):
    s = Sketch()
    weights = s.const(WEIGHTS)
    s.add("MatMul", s.feed("a", FLOAT, (None, 64)), weights, name="product")
    s.add("Neg", "product", name="negated")
    s.add("Tanh", s.add("MatMul", s.feed("b", FLOAT, (None, 64)), weights), name="squashed")
    s.add("MatrixDeterminant", s.feed("c", FLOAT, (3, 3)), name="determinant")
    s.add("Where", s.add("Greater", "a", 1e30), name="none")
    ends = {
        "empty": ({"x": "a"}, {"y": "none"}),
        "plain": ({"x": "a"}, {"z": "product", "y": "negated"}),
        "squashed": ({"v": "b"}, {"y": "squashed"}),
        "tail": ({"p": "product"}, {"y": "negated"}),
        "hard": ({"m": "c"}, {"y": "determinant"}),
    }
    signatures = {
        key: Interface(*({name: Ref(x) for name, x in side.items()} for side in sides), PREDICT)
        for key, sides in ends.items()
    }
    (folder := tmp_path / "model").mkdir()
    saved = to_saved_model(s.proto(), signatures)
    (folder / "saved_model.pb").write_bytes(saved.SerializeToString())
    return folder


def test_a_tflite_file_has_each_signature_and_one_copy_of_the_weights(model, tmp_path):
    needs_runtime("tflite")
    done = pbconv.export(model, path := tmp_path / "a.tflite", signature=KEYS)
    assert list(done.signatures) == KEYS and not done.unverified
    assert all(one.tried for one in done.signatures.values())
    assert path.stat().st_size < 1.2 * WEIGHTS.nbytes
    product = X @ WEIGHTS
    for key, expected in zip(KEYS, ([-product, product], [np.tanh(product)])):
        np.testing.assert_allclose(LOADERS["tflite"](path, key).run([X]), expected, atol=1e-4)


def test_a_signature_may_have_an_empty_result(model, tmp_path):
    needs_runtime("tflite")
    pbconv.export(model, path := tmp_path / "a.tflite", signature=["plain", "empty"])
    assert LOADERS["tflite"](path, "empty").run([X])[0].shape == (0, 2)


def test_a_saved_model_has_each_signature_and_one_copy_of_the_weights(model, tmp_path):
    options = {"to": "saved-model", "signature": KEYS, "input_shapes": {"v": (3, 64)}}
    out = tmp_path / "out"
    assert not pbconv.export(model, out, **options).unverified
    assert (out / "saved_model.pb").stat().st_size < 1.2 * WEIGHTS.nbytes
    found = pbconv.load(out, signature="squashed").run({"v": X})["y"]
    np.testing.assert_allclose(found, np.tanh(X @ WEIGHTS), atol=1e-4)
    found = pbconv.load(out, signature="plain").run({"x": X[:1]})["z"]
    np.testing.assert_allclose(found, X[:1] @ WEIGHTS, atol=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"to": "onnx"}, "only tflite and saved-model hold several"),
        ({"to": "npz"}, "only tflite and saved-model hold several"),
        ({"outputs": ["y"]}, "--output goes with one --signature"),
        ({"input_shapes": {"w": (1, 64)}}, "name one of"),
        ({"signature": ["plain", "tail"]}, "signature plain computes product"),
        (
            {"signature": ["plain", "hard"], "to": "tflite"},
            "signature hard: TensorFlow Lite cannot",
        ),
    ],
)
def test_what_cannot_be_done_is_refused(options, message, model, tmp_path):
    needs_runtime("tflite")
    with pytest.raises(pbconv.PbconvError, match=message):
        pbconv.export(model, tmp_path / "out", **{"to": "saved-model", "signature": KEYS} | options)
    assert not (tmp_path / "out").exists()


def test_a_write_is_dropped_only_if_no_other_signature_reads_it(tmp_path):
    needs_runtime("tflite")
    folder = copy_of("counter", tmp_path)
    saved = SavedModel.FromString((folder / "saved_model.pb").read_bytes())
    meta = saved.meta_graphs[0]
    add = meta.graph_def.node.add
    add(name="x", op="Placeholder").attr["dtype"].type = FLOAT.enum
    add(name="write", op="AssignVariableOp", input=["total", "x"]).attr["dtype"].type = FLOAT.enum
    add(name="put", op="Neg", input=["x", "^write"])
    add(name="get", op="ReadVariableOp", input=["total"]).attr["dtype"].type = FLOAT.enum
    add(name="apart", op="Abs", input=["x"])
    for key in ("put", "get", "apart"):
        meta.signature_def[key].inputs["x"].name = "x:0"
        meta.signature_def[key].outputs["y"].name = f"{key}:0"
    (folder / "saved_model.pb").write_bytes(saved.SerializeToString())
    options = {"input_shapes": {"x": ()}, "verify": False}
    pbconv.export(folder, tmp_path / "a.tflite", signature=["put", "apart"], **options)
    with pytest.raises(pbconv.UnsupportedError, match="put changes variable total, which get"):
        pbconv.export(folder, tmp_path / "b.tflite", signature=["put", "get"], **options)


def test_the_command_reports_each_signature(model, tmp_path):
    np.save(tmp_path / "x.npy", X)
    words = ["export", model, tmp_path / "out", "--to", "saved-model", "--feed"]
    words += [f"v={tmp_path / 'x.npy'}", "--signature", "plain", "--signature", "squashed"]
    output = CliRunner().invoke(main, list(map(str, words))).output
    assert "Signature squashed\n  Inputs: v\n" in output and output.count("Verified") == 2
