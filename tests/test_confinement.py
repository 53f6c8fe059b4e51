"""What would use a file or call Python in TensorFlow does not here."""

import pytest
from click.testing import CliRunner
from graph_text import const, graph, node

from pbconv.cli import main

STRING, STRINGS = "type: DT_STRING", "list { type: DT_STRING }"
COMMON = [
    const("old", values='string_val: "old.txt"', dtype="DT_STRING"),
    const("new", values='string_val: "new.txt"', dtype="DT_STRING"),
    const("names", [1], 'string_val: "a"', "DT_STRING"),
    const("slices", [1], 'string_val: ""', "DT_STRING"),
    node("table", "HashTableV2", key_dtype="type: DT_INT64", value_dtype=STRING),
]
OPS = {
    "ReadFile": (["old"], {}),
    "WriteFile": (["old", "new"], {}),
    "MatchingFiles": (["old"], {}),
    "SaveV2": (["new", "names", "slices", "old"], {"dtypes": STRINGS}),
    "RestoreV2": (["old", "names", "slices"], {"dtypes": STRINGS}),
    "PyFunc": (["old"], {"token": 's: "print"', "Tin": STRINGS, "Tout": STRINGS}),
    "ImmutableConst": (
        [],
        {"dtype": STRING, "shape": "shape {}", "memory_region_name": 's: "old.txt"'},
    ),
    "InitializeTableFromTextFileV2": (
        ["table", "old"],
        {"key_index": "i: -1", "value_index": "i: -2"},
    ),
    "PrintV2": (["old"], {"output_stream": 's: "file://new.txt"'}),
}


@pytest.mark.parametrize("op", OPS)
def test_a_graph_reaches_no_file(op, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "old.txt").write_text("secret")
    inputs, attrs = OPS[op]
    (tmp_path / "graph.pbtxt").write_bytes(graph(*COMMON, node("y", op, *inputs, **attrs)))
    result = CliRunner().invoke(main, ["run", "graph.pbtxt", "-o", "y"])
    assert result.exit_code == (0 if op == "PrintV2" else 1), result.output
    assert "secret" not in result.output
    assert sorted(path.name for path in tmp_path.iterdir()) == ["graph.pbtxt", "old.txt"]
    assert (tmp_path / "old.txt").read_text() == "secret"
