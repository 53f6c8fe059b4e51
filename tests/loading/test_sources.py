"""Weights that the graph's own saver does not restore."""

import numpy as np
import pytest
from command_line import as_json, invoke, refusal
from saved import SAVED, assert_recorded, copy_of, recorded
from sketches import FLOAT, STRING, Sketch

import pbconv
from pbconv import PbconvError
from pbconv.graph import ShapeAttr
from pbconv.proto.saved_model_pb2 import MetaGraphDef, SavedModel

AVERAGES, OLD = SAVED / "averages", SAVED / "old_checkpoint"
FUNCTIONS = SAVED / "functions_only"


def meta_of(path):
    return MetaGraphDef.FromString(path.read_bytes())


@pytest.mark.parametrize(
    "name",
    [
        "keras_saved_directly",
        "without_saver",
        "functions_only",
        "object_checkpoint",
        "old_checkpoint",
    ],
)
def test_it_runs_and_freezes_with_tensorflows_results(name):
    assert_recorded(pbconv.load(SAVED / name), name)
    frozen = pbconv.freeze(SAVED / name)
    assert_recorded(pbconv.load(frozen.graph_def), name)
    assert [found for found in pbconv.check(SAVED / name) if found.code != "file-access"] == []


def test_traced_functions_are_listed_and_chosen():
    summary = as_json("inspect", FUNCTIONS)
    traced = summary["traced_functions"]
    assert (summary["signature"], traced["__call__"]["arguments"]) == (
        "__call__",
        {"training": False},
    )
    (training,) = traced.keys() - {"__call__", "part.add"}
    assert "(words: string[?], training=True)" in invoke("inspect", FUNCTIONS).stdout
    results = pbconv.load(FUNCTIONS, signature=training).run(recorded("functions_only", "in"))
    assert not results["y"].any()
    adding = pbconv.load(FUNCTIONS, signature="part.add")
    assert adding.run({"x": 1}) == {"output_0": 11, "output_1": -1}
    assert adding.run({"x": 2})["output_0"] == 13
    assert "its traced functions are __call__" in refusal("run", FUNCTIONS, "--signature", "add")


def test_a_function_shares_its_variables_with_the_signature():
    folder = SAVED / "keras_model"
    results = pbconv.load(folder, signature="serve").run(recorded("keras_model", "in"))
    np.testing.assert_allclose(
        results["output_0"], recorded("keras_model", "out")["output_0"], 1e-4
    )


@pytest.mark.parametrize("is_bare", [False, True])
def test_variables_are_matched_by_name_and_may_take_their_averages(is_bare):
    source = pbconv.read_graph(AVERAGES) if is_bare else AVERAGES
    options = {"checkpoint": AVERAGES / "model.ckpt"} if is_bare else {}
    plain = pbconv.load(source, **options).run(recorded("averages", "in"), ["y"])["y"]
    np.testing.assert_allclose(plain, np.load(AVERAGES / "plain.npy"), 1e-5)
    assert_recorded(pbconv.load(source, moving_averages=True, **options), "averages")


def test_a_saver_takes_the_averages_too():
    sketch = Sketch()
    variable = sketch.add("VariableV2", name="v", dtype=FLOAT, shape=ShapeAttr((2,)))
    keys = sketch.stored("save/keys", (1,), STRING, string_val=[b"net/scale"])
    inputs = sketch.stored("save/file", (), STRING), keys, sketch.stored("save/all", (1,), STRING)
    sketch.add("Assign", variable, sketch.add("RestoreV2", *inputs, dtypes=(FLOAT,)))
    plain, averaged = (
        pbconv.load(sketch.wire(), checkpoint=AVERAGES, moving_averages=flag).run({}, ["v"])["v"]
        for flag in (False, True)
    )
    # The variables were doubled, and then averaged once with a decay of a half.
    np.testing.assert_allclose(averaged, 0.75 * plain, 1e-6)


def test_averages_are_announced_and_never_silently_absent(tmp_path):
    invoke("freeze", AVERAGES, tmp_path / "out.pb", "--moving-averages")
    assert_recorded(pbconv.load(tmp_path / "out.pb"), "averages")
    assert "moving averages of 3 variables" in invoke("inspect", AVERAGES).stdout
    run = ("run", AVERAGES, "-i", "[[1,1,1,1,1]]")
    assert as_json(*run)["outputs"] != as_json(*run, "--moving-averages")["outputs"]
    assert "averages" not in invoke("inspect", OLD).stdout
    with pytest.raises(PbconvError, match="has no moving averages"):
        pbconv.load(OLD, moving_averages=True)


def with_variables(**shapes):
    sketch = Sketch()
    for name, shape in shapes.items():
        variable = sketch.add("VariableV2", name=f"net/{name}", dtype=FLOAT, shape=ShapeAttr(shape))
        sketch.add("Neg", variable, name=name, T=FLOAT)
    return sketch.wire()


def test_what_does_not_match_is_listed_and_spoils_only_itself():
    graph = with_variables(scale=(2,), scael=(2,), shift=(7,))
    model = pbconv.load(graph, checkpoint=AVERAGES)
    assert model.run({}, ["scale"])["scale"].shape == (2,)
    listed = (
        r"without a key: net/scael, net/shift \(the checkpoint's is float32\[\]\)\. Keys .* net/w"
    )
    with pytest.raises(PbconvError, match=listed):
        model.run({}, ["shift"])
    with pytest.raises(PbconvError, match="matches no variable in the graph"):
        pbconv.load(with_variables(other=(2,)), checkpoint=AVERAGES)


def test_a_name_that_two_variables_had_matches_neither():
    sketch = Sketch()
    sketch.add("VariableV2", name="same", dtype=FLOAT, shape=ShapeAttr((3,)))
    with pytest.raises(PbconvError, match="matches no variable"):
        pbconv.load(sketch.wire(), checkpoint=SAVED / "same_names")


def test_a_hub_module_has_no_tags_no_saver_and_a_signature_called_default(tmp_path):
    meta = meta_of(AVERAGES / "model.ckpt.meta")
    for key in ("default", "other"):
        meta.signature_def[key].inputs["x"].name = "x:0"
        meta.signature_def[key].outputs["y"].name = "y:0"
    module = SavedModel(meta_graphs=[{"graph_def": {}, "meta_info_def": {"tags": ["train"]}}, meta])
    (tmp_path / "saved_model.pb").write_bytes(module.SerializeToString())
    (tmp_path / "variables").mkdir()
    for file in AVERAGES.glob("model.ckpt.[id]*"):
        (tmp_path / f"variables/variables{file.suffix}").write_bytes(file.read_bytes())
    assert_recorded(pbconv.load(tmp_path, moving_averages=True), "averages")


@pytest.mark.parametrize("name", ["model.ckpt", "shards.ckpt", "shards.ckpt-00001-of-00002"])
def test_v1_checkpoints(name):
    model = pbconv.load(OLD / "model.ckpt.meta", checkpoint=OLD / name)
    assert_recorded(model, "old_checkpoint")
    labels, steps = model.run(
        {}, ["labels/Read/ReadVariableOp", "steps/Read/ReadVariableOp"]
    ).values()
    assert (labels.tolist(), steps.tolist()) == ([b"one", b""], [[1, -2]])


def test_a_missing_v1_shard_is_noticed(tmp_path):
    folder = copy_of("old_checkpoint", tmp_path)
    (folder / "shards.ckpt-00001-of-00002").unlink()
    assert "has 2 shards, but 1 are there" in refusal("inspect", folder / "shards.ckpt")


@pytest.mark.parametrize("op", ["Restore", "RestoreSlice"])
def test_the_restore_ops_of_the_first_savers(op):
    sketch = Sketch()
    variable = sketch.add("Variable", name="v", dtype=FLOAT, shape=ShapeAttr((2,)))
    texts = [b"file", b"net/scale", b""][: 2 if op == "Restore" else 3]
    inputs = [sketch.stored(f"save/{i}", (), STRING, string_val=[x]) for i, x in enumerate(texts)]
    sketch.add("Assign", variable, sketch.add(op, *inputs, dt=FLOAT))
    found = pbconv.load(sketch.wire(), checkpoint=OLD / "model.ckpt").run({}, ["v"])["v"]
    assert found.tolist() == pbconv.load(OLD).run({}, ["net/scale"])["net/scale"].tolist()


def test_a_checkpoint_alone_is_inspected_and_compared_but_not_run():
    summary = as_json("inspect", OLD / "shards.ckpt")
    described = {"name": "net/w", "key": "net/w", "dtype": "float32", "shape": [5, 2]}
    assert described in summary["variables"]
    assert (summary["form"], summary["parameters"]) == ("checkpoint", 17)
    assert "  complex64  complex64[2,3]" in invoke("inspect", SAVED / "types").stdout
    assert "a checkpoint, which holds variables but no graph" in refusal("run", SAVED / "types")
    first = SAVED / "same_names/variables/variables"
    assert invoke("diff", first, f"{first}.index").stdout == ""
    assert "+ variable net/w" in invoke("diff", first, OLD / "shards.ckpt", code=1).stdout


def test_check_reports_what_the_outputs_need_and_nothing_restores():
    graph = with_variables(scale=(2,), scael=(2,))
    (bare,) = pbconv.check(graph)
    assert (bare.code, bare.severity) == ("unrestored-variable", "warning")
    assert "nor net/scael: the graph is not frozen" in bare.message
    meta = MetaGraphDef(graph_def=pbconv.read_graph(graph))
    meta.signature_def["good"].outputs["y"].name = "scale:0"
    assert pbconv.check(meta, checkpoint=AVERAGES) == []
    meta.signature_def["bad"].outputs["y"].name = "scael:0"
    (found,) = pbconv.check(meta, checkpoint=AVERAGES)
    assert (found.node, found.severity) == ("net/scael", "error")
    assert [found.code for found in pbconv.check(graph, checkpoint=SAVED / "types")] == [
        "bad-checkpoint"
    ]
