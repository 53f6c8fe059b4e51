import pytest
from click.testing import CliRunner

from pbconv import read_graph
from pbconv.cli import main
from pbconv.formats.reading import read_document

TEXT = """
node { name: "m" op: "MatMul" attr { key: "transpose_a" value { b: true } }
       attr { key: "transpose_b" value { b: false } } attr { key: "_mine" value { b: false } } }
node { name: "custom" op: "NotAnOp" attr { key: "transpose_b" value { b: false } } }
library { function { signature { name: "f" } node_def { name: "r" op: "LeakyRelu" } } }
versions { producer: 27 }
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.pbtxt").write_text(TEXT)
    return tmp_path


def convert(line, code=0):
    result = CliRunner().invoke(main, ["convert", *line.split()])
    assert result.exit_code == code, result.output
    return result


def test_both_ways(folder):
    convert("in.pbtxt a.pb")
    convert("a.pb b.any --to pbtxt")
    convert("b.any c.pb")
    assert (folder / "a.pb").read_bytes() == (folder / "c.pb").read_bytes()
    assert read_document("a.pb").encoding == "binary"
    assert read_graph("a.pb") == read_graph("in.pbtxt")
    assert convert("a.pb -").stdout_bytes == (folder / "b.any").read_bytes()
    assert convert("b.any - --to pb").stdout_bytes == (folder / "a.pb").read_bytes()


def test_a_saved_model_stays_one(folder):
    (folder / "saved_model.pbtxt").write_text(f"meta_graphs {{ graph_def {{ {TEXT} }} }}" * 2)
    convert(". out.pb --strip-defaults")
    graphs = read_document("out.pb").graphs()
    assert ["transpose_b" in graph.node[0].attr for graph in graphs] == [False, False]


def test_defaults():
    convert("in.pbtxt full.pb --normalize")
    full = read_graph("full.pb")
    assert full.node[0].attr["transpose_a"].b and "grad_a" in full.node[0].attr
    assert full.library.function[0].node_def[0].attr["alpha"].f == pytest.approx(0.2)
    convert("full.pb bare.pbtxt --strip-defaults")
    expected = read_graph("in.pbtxt")
    del expected.node[0].attr["transpose_b"]
    assert read_graph("bare.pbtxt") == expected


def test_unknown_fields_survive_in_binary_and_text_says_that_it_drops_them(folder):
    graph = read_graph("in.pbtxt")
    graph.node[0].MergeFromString(b"\x98\x06\x01")
    (folder / "new.pb").write_bytes(graph.SerializeToString(deterministic=True))
    assert not convert("new.pb copy.pb").stderr
    assert (folder / "copy.pb").read_bytes() == (folder / "new.pb").read_bytes()
    assert "3 bytes are dropped (field 99 of NodeDef)" in convert("new.pb out.pbtxt").stderr


@pytest.mark.parametrize(
    "line", ["out.onnx", "out.pb --normalize --strip-defaults", "out.mlir --normalize"]
)
def test_wrong_usage(line, folder):
    convert(f"in.pbtxt {line}", code=2)
    assert len(list(folder.iterdir())) == 1


def test_a_syntax_error_leaves_the_output(folder):
    (folder / "bad.pbtxt").write_text("node { nmae: 'a' }")
    assert "bad.pbtxt:1:8" in convert("bad.pbtxt in.pbtxt", code=1).stderr
    assert (folder / "in.pbtxt").read_text() == TEXT


def test_mlir(folder):
    (folder / "c.pbtxt").write_text(
        "node { name: 'x' op: 'Placeholder' attr { key: 'dtype' value { type: DT_FLOAT } } }"
        "node { name: 'y' op: 'Neg' input: 'x' attr { key: 'T' value { type: DT_FLOAT } } }"
    )
    convert("c.pbtxt out.mlir")
    assert '"tf.Neg"' in (folder / "out.mlir").read_text()
