"""What would use a file or call Python in TensorFlow does not here."""

import pytest
from click.testing import CliRunner
from sketches import STRING, Sketch

from pbconv.base.dtypes import INT64
from pbconv.cli import main
from pbconv.graph import ShapeAttr

STRINGS = (STRING,)
OPS = {
    "ReadFile": (["old"], {}),
    "WriteFile": (["old", "new"], {}),
    "MatchingFiles": (["old"], {}),
    "SaveV2": (["new", "names", "slices", "old"], {"dtypes": STRINGS}),
    "RestoreV2": (["old", "names", "slices"], {"dtypes": STRINGS}),
    "PyFunc": (["old"], {"token": "print", "Tin": STRINGS, "Tout": STRINGS}),
    "ImmutableConst": (
        [],
        {"dtype": STRING, "shape": ShapeAttr(()), "memory_region_name": "old.txt"},
    ),
    "InitializeTableFromTextFileV2": (
        ["table", "old"],
        {"key_index": -1, "value_index": -2},
    ),
    "PrintV2": (["old"], {"output_stream": "file://new.txt"}),
}
REASONS = {
    "RestoreV2": "may read only its own checkpoint",
    "InitializeTableFromTextFileV2": "assets",
    "PrintV2": "",
}


@pytest.mark.parametrize("op", OPS)
def test_a_graph_reaches_no_file(op, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "old.txt").write_text("secret")
    inputs, attrs = OPS[op]
    sketch = Sketch()
    sketch.stored("old", (), STRING, string_val=[b"old.txt"])
    sketch.stored("new", (), STRING, string_val=[b"new.txt"])
    sketch.stored("names", (1,), STRING, string_val=[b"a"])
    sketch.stored("slices", (1,), STRING)
    sketch.add("HashTableV2", name="table", key_dtype=INT64, value_dtype=STRING)
    sketch.add(op, *inputs, name="y", **attrs)
    sketch.write(tmp_path / "graph.pbtxt")
    result = CliRunner().invoke(main, ["run", "graph.pbtxt", "-o", "y"])
    assert result.exit_code == (0 if op == "PrintV2" else 1), result.output
    assert REASONS.get(op, f"cannot run these ops: {op}") in result.output
    assert "secret" not in result.output
    assert sorted(path.name for path in tmp_path.iterdir()) == ["graph.pbtxt", "old.txt"]
    assert (tmp_path / "old.txt").read_text() == "secret"
