import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
from saved import SAVED, STATELESS, assert_recorded, copy_of, recorded

import pbconv
from pbconv import PbconvError, UnsupportedError
from pbconv.base.dtypes import INT64, STRING
from pbconv.loading.opening import open_model
from pbconv.proto.saved_model_pb2 import MetaGraphDef, SavedModel

CHECKPOINT = SAVED / "checkpoint"
needs_links = pytest.mark.skipif(os.name == "nt", reason="links need privileges")


def edited(name, folder, change):
    """A copy of a binary SavedModel, whose MetaGraphDef has been through `change`."""
    path = copy_of(name, folder) / "saved_model.pb"
    message = SavedModel.FromString(path.read_bytes())
    change(message.meta_graphs[0])
    path.write_bytes(message.SerializeToString())
    return path.parent


def all_nodes(meta):
    graph = meta.graph_def
    return [*graph.node, *(node for f in graph.library.function for node in f.node_def)]


@pytest.mark.parametrize("name", [*STATELESS, "counter"])
@pytest.mark.parametrize("optimize", [True, False])
def test_gives_tensorflows_results(name, optimize):
    assert_recorded(pbconv.load(SAVED / name, optimize=optimize), name)


@pytest.mark.parametrize("name", STATELESS)
def test_a_pickled_model_needs_no_files(name, tmp_path):
    folder = copy_of(name, tmp_path)
    data = pickle.dumps(pbconv.load(folder))
    folder.rename(tmp_path / "gone")
    assert_recorded(pickle.loads(data), name)


def test_state_belongs_to_one_model():
    first, second = (pbconv.load(SAVED / "counter") for _ in range(2))
    assert [first.run({"x": [1, 2]})["output_0"] for _ in range(2)] == [13, 16]
    assert pickle.loads(pickle.dumps(first)).run({"x": [1]})["output_0"] == 17
    assert second.run({"x": [1]})["output_0"] == 11


def test_keys_and_graph_names_both_name_tensors():
    model = pbconv.load(SAVED / "same_names")
    assert [(spec.name, spec.shape) for spec in model.inputs] == [("x", (None, 3))]
    assert [spec.name for spec in model.outputs] == ["label", "x"]
    x = recorded("same_names", "in")["x"]
    results = model.run({"serving_default_x:0": x}, ["x", "serving_default_x"])
    assert (results["serving_default_x"] == x).all() and (results["x"] != x).all()


def test_signatures_and_tags_are_chosen():
    doubled = pbconv.load(SAVED / "same_names", signature="double").run({"x": [[1, 2, 3]]})
    assert doubled["output_0"].tolist() == [[2, 4, 6]]
    with pytest.raises(PbconvError, match="no signature 'x'; it has double, serving_default"):
        pbconv.load(SAVED / "same_names", signature="x")
    assert open_model(SAVED / "tf1_text").tags == ("serve",)
    assert not open_model(SAVED / "tf1_text", tags=["train"]).signatures
    assert open_model(SAVED / "tf1_text", tags=" train, ").tags == ("train",)
    with pytest.raises(PbconvError, match="choose 'train' or 'serve'"):
        pbconv.load(SAVED / "tf1_text", tags=["gpu"])


def test_no_signature_is_guessed(tmp_path):
    def rename(meta):
        meta.signature_def["other"].CopyFrom(meta.signature_def["serving_default"])
        del meta.signature_def["serving_default"]

    with pytest.raises(PbconvError, match="choose one of double, other"):
        pbconv.load(edited("same_names", tmp_path, rename)).run({})


def test_the_parts_of_a_sparse_tensor_have_keys(tmp_path):
    def make_sparse(meta):
        sparse = meta.signature_def["double"].inputs["x"].coo_sparse
        sparse.values_tensor_name, sparse.indices_tensor_name = "v:0", "i:0"
        sparse.dense_shape_tensor_name = "s:0"

    opened = open_model(edited("same_names", tmp_path, make_sparse), signature="double")
    assert opened.inputs() == {"x/indices": "i:0", "x/values": "v:0", "x/dense_shape": "s:0"}


def test_variables_are_listed():
    found = [(key, shape) for key, _, shape in open_model(CHECKPOINT).variables()]
    assert found == [("a", (2,)), ("b", (2,)), ("w", (130, 2))]


def test_a_saved_model_may_be_a_file_of_any_name(tmp_path):
    folder = copy_of("loops", tmp_path)
    assert_recorded(pbconv.load((folder / "saved_model.pb").rename(folder / "net.bin")), "loops")


@pytest.mark.parametrize(
    "name", ["", "checkpoint", *(f"model.ckpt-5{end}" for end in ("", ".meta", ".index"))]
)
def test_a_checkpoint_is_found_by_any_of_its_names(name):
    assert_recorded(pbconv.load(CHECKPOINT / name), "checkpoint")
    assert_recorded(
        pbconv.load(CHECKPOINT / "graph.pb", checkpoint=CHECKPOINT / name), "checkpoint"
    )


def test_the_bare_graph_of_a_saved_model_takes_its_checkpoint():
    model = pbconv.load(pbconv.read_graph(SAVED / "loops"), checkpoint=SAVED / "loops")
    (y,) = model.run(
        {"serving_default_x": recorded("loops", "in")["x"]}, ["StatefulPartitionedCall"]
    ).values()
    np.testing.assert_allclose(y, recorded("loops", "out")["y"], 1e-4)


def test_missing_weights_are_explained(tmp_path):
    feeds = recorded("checkpoint", "in")
    with pytest.raises(PbconvError, match=r"variable \S+ has no value: the graph is not frozen"):
        pbconv.load(CHECKPOINT / "graph.pb").run(feeds)
    with pytest.raises(PbconvError, match="has no key"):
        pbconv.load(CHECKPOINT / "graph.pb", checkpoint=SAVED / "loops")
    folder = copy_of("tables", tmp_path)
    (folder / "variables/variables.index").unlink()
    with pytest.raises(PbconvError, match=r"variables\.index is missing"):
        pbconv.load(folder).run(recorded("tables", "in"))


def test_what_cannot_be_restored_spoils_only_itself(tmp_path):
    def spoil_prices(meta):
        for node in all_nodes(meta):
            if node.op.startswith("InitializeTableFrom") and node.attr["value_index"].i == 1:
                node.op = "MysteryInit"
        for node in list(meta.graph_def.node):
            if node.op == "HashTableV2" and node.attr["value_dtype"].type == INT64.enum:
                meta.graph_def.node.add(name="size", op="LookupTableSizeV2", input=[node.name])

    model = pbconv.load(edited("tables", tmp_path, spoil_prices))
    assert model.run({}, ["size"])["size"] == 3
    with pytest.raises(UnsupportedError, match="was not set up: that takes the op MysteryInit"):
        model.run(recorded("tables", "in"))


def test_the_first_text_file_op_fills_a_table(tmp_path):
    def downgrade(meta):
        graph = meta.graph_def
        table = graph.node.add(name="t", op="HashTable")
        table.attr["key_dtype"].type, table.attr["value_dtype"].type = INT64.enum, STRING.enum
        asset = meta.asset_file_def[0].tensor_info.name
        fill = graph.node.add(name="fill", op="InitializeTableFromTextFile", input=["t", asset])
        fill.attr["key_index"].i, fill.attr["value_index"].i, fill.attr["offset"].i = -1, -2, 4
        export = graph.node.add(name="all", op="LookupTableExport", input=["t"])
        export.attr["Tkeys"].type, export.attr["Tvalues"].type = INT64.enum, STRING.enum
        meta.ClearField("saver_def")
        (init,) = meta.signature_def["__saved_model_init_op"].outputs.values()
        init.name = "fill"

    keys, lines = (
        pbconv.load(edited("tables", tmp_path, downgrade)).run({}, ["all:0", "all:1"]).values()
    )
    assert dict(zip(keys, lines)) == {4: b"apple\t1.5", 5: b"pear\t-2", 6: b"fig\t3e2"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"a\t1\n\nb\t2\n", "line 2 of .* is empty"),
        (b"a\t1\nb\n", "line 2 of .* has no float32 in column 1"),
        (b"a\t1\na\t2\n", "two values"),
        (b"", "must have 1 lines"),
    ],
)
def test_a_bad_vocabulary_is_refused(text, message, tmp_path):
    folder = copy_of("tables", tmp_path)
    (folder / "assets/vocabulary.txt").write_bytes(text)
    with pytest.raises(PbconvError, match=message):
        pbconv.load(folder)


@pytest.mark.parametrize("name", ["../../other.txt", "../saved_model.pb", "{}/other.txt", "a\0b"])
def test_an_asset_must_be_in_the_assets_folder(name, tmp_path):
    (tmp_path / "other.txt").write_text("a\t1\n")

    def point_away(meta):
        meta.asset_file_def[0].filename = name.format(tmp_path)

    with pytest.raises(PbconvError, match=r"may read only the files in|not a file's name|missing"):
        pbconv.load(edited("tables", tmp_path, point_away))


@needs_links
@pytest.mark.parametrize(
    "part",
    [
        *("assets", "assets/vocabulary.txt", "variables"),
        *("variables/variables.index", "variables/variables.data-00000-of-00001"),
    ],
)
def test_no_link_leads_out_of_the_folder(part, tmp_path):
    folder = copy_of("tables", tmp_path)
    (folder / part).symlink_to((folder / part).rename(tmp_path / "outside"))
    with pytest.raises(PbconvError, match="leads out of"):
        pbconv.load(folder)
    assert_recorded(pbconv.load(folder, limits=pbconv.Limits(follow_links=True)), "tables")


@needs_links
def test_the_folder_itself_may_be_a_link(tmp_path):
    (tmp_path / "link").symlink_to(SAVED / "tables")
    assert_recorded(pbconv.load(tmp_path / "link"), "tables")


def test_a_run_neither_restores_nor_saves(tmp_path):
    saver = MetaGraphDef.FromString((CHECKPOINT / "model.ckpt-5.meta").read_bytes()).saver_def
    model = pbconv.load(CHECKPOINT)
    with pytest.raises(PbconvError, match="only its own checkpoint"):
        model.run(
            {saver.filename_tensor_name: str(CHECKPOINT / "model.ckpt-5")}, [saver.restore_op_name]
        )
    with pytest.raises(UnsupportedError, match="SaveV2"):
        model.run({saver.filename_tensor_name: str(tmp_path / "new")}, [saver.save_tensor_name])
    assert not list(tmp_path.iterdir())


def test_a_plain_graph_imports_none_of_this():
    code = f"import sys, pbconv; pbconv.load({str(CHECKPOINT / 'graph.pb')!r}); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    words = ("crc32c", "bundle", "restoring", "saved_model", "checkpoint", "freezing")
    assert [name for name in modules if any(word in name for word in words)] == []
