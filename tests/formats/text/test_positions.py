import pytest

from pbconv import Diagnostic, read_graph
from pbconv.formats.reading import read_document
from pbconv.formats.text.positions import Outline, locate

TEXT = """\
node {
  name: "a"
  op: "Const"
  attr {
    key: "dtype"
    value { func { attr { key: "inner" } } }
  }
}
node [{ name: "é" }, { attr { value {} key: "T" } name: "b" }]
node { name: "a" }
library { function {
  signature { name: "f" attr { name: "T" } }
  node_def { name: "a"
     attr { key: "T" } }
} }
"""


def places(document, diagnostics, *graph):
    return [(found.line, found.column) for found in locate(document, diagnostics, *graph)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", None])
def test_nodes_attrs_and_functions(tmp_path, encoding):
    source = TEXT.encode()
    if encoding:
        (source := tmp_path / "g.pbtxt").write_text(TEXT, encoding, newline="\r\n")
    expected = {
        Diagnostic("c", "m", "a"): (1, 1),
        Diagnostic("c", "m", "a", attr="dtype"): (4, 3),
        Diagnostic("c", "m", "a", attr="inner"): (1, 1),
        Diagnostic("c", "m", "b", attr="T"): (9, 24),
        Diagnostic("duplicate-name", "m", "a"): (10, 1),
        Diagnostic("c", "m", "a", attr="T", function="f"): (14, 6),
        Diagnostic("c", "m", "argument", function="f"): (11, 11),
        Diagnostic("c", "m"): (None, None),
    }
    assert places(read_document(source), expected) == list(expected.values())


def test_each_graph_of_a_saved_model():
    document = read_document(
        b"meta_graphs { graph_def { node { name: 'a' } } }\n"
        b"meta_graphs { graph_def {\n node { name: 'a' op: 'B' } } }"
    )
    problem = [Diagnostic("c", "m", "a")]
    assert places(document, problem) == [(1, 27)]
    assert places(document, problem, Outline(document, document.graphs()[1])) == [(3, 2)]


def test_binary_has_a_file_but_no_position(tmp_path):
    (path := tmp_path / "g.pb").write_bytes(read_graph(TEXT.encode()).SerializeToString())
    (found,) = locate(read_document(path), [Diagnostic("c", "m", "a")])
    assert (found.file, found.line) == (str(path), None)
