"""What `check` finds around the nodes: further graphs, versions and assets."""

import os
from types import SimpleNamespace

import pytest
from command_line import invoke
from saved import SAVED, copy_of
from sketches import FLOAT, STRING, Sketch

import pbconv
from pbconv.cli import main
from pbconv.formats.reading import read_document


def codes(source, **options):
    return [(found.severity, found.code) for found in pbconv.check(source, **options)]


def test_every_graph_of_a_saved_model_is_checked(tmp_path):
    folder = copy_of("counter", tmp_path)
    saved = read_document(folder).message
    other, sketch = saved.meta_graphs.add(), Sketch()
    other.meta_info_def.tags.append("train")
    sketch.add("WriteFile", sketch.feed("path", STRING), "path")
    other.graph_def.CopyFrom(sketch.proto())
    pbconv.write_graph(saved, folder / "saved_model.pb")
    (found,) = pbconv.check(folder)
    assert found.code == "file-access" and "tagged train" in found.message
    assert codes(folder, tags=["serve"]) == []


@pytest.mark.parametrize(
    ("versions", "expected"),
    [
        ({"min_consumer": 2474}, []),
        ({"min_consumer": 2475}, [("error", "version")]),
        ({"bad_consumers": [2474]}, [("error", "version")]),
        ({"bad_consumers": [27]}, [("warning", "version")]),
    ],
)
def test_versions(versions, expected):
    sketch = Sketch()
    sketch.const(1.0)
    graph = sketch.proto()
    graph.versions.MergeFrom(type(graph.versions)(**versions))
    assert codes(graph) == expected


@pytest.mark.parametrize("name", ["tables", "tf1_text"])
def test_a_vocabulary_asset_is_no_hazard(name):
    invoke("check", "--strict", SAVED / name)


def leave_the_folder(meta):
    meta.asset_file_def[0].filename = "../vocabulary.txt"


def read_another_path(meta):
    (assign,) = [node for node in meta.graph_def.node if node.name == "Variable/Assign"]
    assign.input[1] = "saver_filename"


def alias_the_variable(meta):
    (variable,) = [node for node in meta.graph_def.node if node.name == "Variable"]
    meta.graph_def.node.append(variable)
    meta.graph_def.node[-1].name = "alias"


@pytest.mark.parametrize("change", [leave_the_folder, read_another_path, alias_the_variable])
def test_a_file_that_may_be_no_asset_is_a_hazard(change):
    saved = read_document(SAVED / "tables").message
    change(saved.meta_graphs[0])
    assert codes(saved).count(("warning", "file-access")) == 1


@pytest.mark.parametrize(("missing", "is_suggested"), [(0, False), (1, True)])
def test_only_missing_weights_suggest_a_weightless_text(missing, is_suggested):
    sketch = Sketch()
    inputs = [sketch.feed("a", FLOAT, None), sketch.feed("b", FLOAT, None)]
    inputs[missing] = "nowhere"
    sketch.add("MatMul", *inputs, T=FLOAT)
    (found,) = pbconv.check(sketch.wire())
    assert ("holds the weights" in found.message) == is_suggested


def test_only_paths_to_check_are_expanded(monkeypatch, tmp_path, capsys):
    monkeypatch.setattr("click.core._expand_args", lambda _: pytest.fail("expanded"))
    monkeypatch.setattr("click.core.os", SimpleNamespace(**vars(os) | {"name": "nt"}))
    sketch = Sketch()
    sketch.const(1.0)
    for name in ("a.pb", "b.pb"):
        sketch.write(tmp_path / name)
    monkeypatch.setattr("sys.argv", ["pbconv", "check", str(tmp_path / "*.pb")])
    main(standalone_mode=False)
    assert "in 2 models" in capsys.readouterr().err
