"""Weights by name, and SavedModels. tools/check_saved_model.py runs those in TensorFlow."""

import pickle

import numpy as np
import pytest
from command_line import MODEL, as_json, invoke, refusal
from safetensors import deserialize
from safetensors.numpy import load_file
from saved import SAVED, STATELESS, assert_recorded, copy_of
from sketches import FLOAT, Sketch

import pbconv
from pbconv.base import dtypes
from pbconv.base.phrases import distinct, natural_key
from pbconv.graph import ShapeAttr, Tensor
from pbconv.loading.opening import open_model


def stored(source):
    """What the checkpoint has, by the names that `inspect` shows."""
    weights = open_model(source).weights
    return {
        found["name"]: weights.read(found["key"].encode(), weights.types[found["key"]][0])
        for found in as_json("inspect", source)["variables"]
    }


@pytest.mark.parametrize("name", ["keras_model", "keras_saved_directly", "same_names", "tf1_text"])
def test_a_name_means_one_value_everywhere(name, tmp_path):
    model, expected = pbconv.load(SAVED / name), stored(SAVED / name)
    weights = pickle.loads(pickle.dumps(model)).weights
    assert list(weights) == [key for key in expected if key in weights]
    assert {key for key in expected if key not in weights and "seed" not in key} == set()
    invoke("export", SAVED / name, tmp_path / "w.npz")
    with np.load(tmp_path / "w.npz") as exported:
        assert list(exported) == list(weights)
        for key, value in weights.items():
            assert not value.flags.writeable
            assert model.spec(key).shape == value.shape
            for same in (expected[key], exported[key], model.run({}, [key])[key]):
                np.testing.assert_array_equal(same, value)


def test_names_and_their_order():
    assert list(stored(SAVED / "same_names")) == ["same", "same_1", "same_2"]
    assert "gru/gru_cell/kernel" in stored(SAVED / "keras_model")
    assert list(distinct(dict(enumerate(["a", "a", "a_1", "a"]))).values()) == [
        *("a", "a_2", "a_1", "a_3")
    ]
    names = ["d/k", "d_2/k", "d_010/k", "d_11/k"]
    assert sorted(["d_11/k", "d_010/k", "d/k", "d_2/k"], key=natural_key) == names


def test_weights_follow_a_variable_that_changes():
    model = pbconv.load(SAVED / "counter")
    before = model.weights
    model.run({spec.name: np.ones([n or 1 for n in spec.shape]) for spec in model.inputs})
    assert any((before[name] != value).any() for name, value in model.weights.items())


def test_safetensors_reads_what_is_written(tmp_path):
    done = pbconv.export(MODEL, path := tmp_path / "w.safetensors")
    expected, found = pbconv.load(MODEL).weights, load_file(path)
    assert done.outputs == list(expected)
    assert sum(value.size for value in found.values()) == 1898
    np.testing.assert_equal(found, expected)


def test_safetensors_keeps_types_and_refuses_strings(tmp_path):
    sketch, halves = Sketch(), np.array([1.5, -2, 3], dtypes.BFLOAT16.numpy)
    sketch.add("Const", name="half", value=Tensor(halves), dtype=dtypes.BFLOAT16)
    sketch.const(np.array([1, 2, 3], np.uint8), name="bytes")
    pbconv.export(sketch.wire(), path := tmp_path / "w.safetensors")
    found = dict(deserialize(path.read_bytes()))
    assert found["half"] == {"dtype": "BF16", "shape": [3], "data": halves.tobytes()}
    assert found["bytes"] == {"dtype": "U8", "shape": [3], "data": b"\1\2\3"}
    with pytest.raises(pbconv.UnsupportedError, match=r"same_2 \(string\)"):
        pbconv.export(SAVED / "same_names", path)


def test_a_checkpoint_alone_and_a_graph_without_one(tmp_path):
    source = SAVED / "keras_saved_directly"
    invoke("export", source / "variables/variables.index", tmp_path / "w.safetensors")
    np.testing.assert_equal(load_file(tmp_path / "w.safetensors"), pbconv.load(source).weights)
    sketch = Sketch()
    sketch.add("VariableV2", name="w", dtype=FLOAT, shape=ShapeAttr((2,)))
    assert "w has no value" in refusal("export", sketch.write(tmp_path), tmp_path / "w.npz")


@pytest.mark.parametrize("name", STATELESS)
def test_a_saved_model_gives_the_recorded_results(name, tmp_path):
    done = pbconv.export(SAVED / name, tmp_path / "out", to="saved-model")
    assert done.unverified is None
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["saved_model.pb"]
    assert_recorded(
        pbconv.load(tmp_path / "out", signature="serving_default", tags=["serve"]), name
    )


def test_the_name_saved_model_pb_is_never_a_graph_def(tmp_path):
    path = tmp_path / "models/digits/1/saved_model.pb"
    for _ in range(2):
        invoke("export", MODEL, path, "-o", "conv1/Relu")
    summary = as_json("inspect", path.parent)
    assert (summary["kind"], summary["outputs"][0]["name"]) == ("SavedModel", "conv1/Relu")
    info = open_model(path).meta_graph.signature_def["serving_default"].inputs["image"]
    assert (info.name, [dim.size for dim in info.tensor_shape.dim]) == ("image:0", [-1, 8, 8, 1])
    for command in ("convert", "freeze", "optimize", "edit"):
        assert "pbconv export" in refusal(command, MODEL, path, code=2)


def test_another_saved_model_is_not_spoilt(tmp_path):
    folder = copy_of("keras_model", tmp_path)
    for source in (folder, MODEL):
        assert "choose another folder" in refusal("export", source, folder, "--to", "saved-model")
    assert_recorded(pbconv.load(folder), "keras_model")
