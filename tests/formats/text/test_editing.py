import difflib
import io
import shutil
from pathlib import Path

import fuzz_editing
import numpy as np
import pytest
from click.testing import CliRunner
from command_line import MODEL, invoke, refusal

import pbconv
from pbconv.api.fix import fix
from pbconv.api.fmt import fmt
from pbconv.api.without_weights import without_weights
from pbconv.checks.rule import FLOAT_T, attr, node
from pbconv.cli import main

EXAMPLES = Path(__file__).parents[3] / "testdata/examples"
UNTIDY = b"""

# Header

node{name:"a"   op:'B', attr<key:"k" value:{}>}
node {   # opening


\tname: "b" # trailing  \x20
      # above
  attr { key: "m"
    value { list { i: 1 i: 0x2
      i: [3,4] } } }
  attr { key: "n" value { list { f: [1,  # row
  2.50] } } }

  # closing

}"""
TIDY = b"""\
# Header

node { name: "a" op: 'B', attr < key: "k" value: {} > }
node {  # opening
  name: "b"  # trailing
  # above
  attr {
    key: "m"
    value {
      list {
        i: 1
        i: 0x2
        i: [3, 4]
      }
    }
  }
  attr {
    key: "n"
    value {
      list {
        f: [1,  # row
          2.50]
      }
    }
  }

  # closing
}
"""
CHAIN = """\
# About the file.
node {
  name: "in/x"  # The input.
  op: "Placeholder"
  device: "/cpu:0"
  attr { key: "dtype" value { type: DT_FLOAT } }
  attr { key: "shape" value { shape { dim { size: 1 } dim { size: 0x2 } } } }
}

# Does nothing.
node {
  name: "in/same"
  op: "Identity"  # At all.
  input: "in/x"
  attr { key: "T" value { type: DT_FLOAT } }
}

# A section.

# The output.
node {
  name: 'y'
  op: "LeakyRelu"
  input: 'in/same:0'
  attr { key: "alpha" value { f: 2.50e-1 } }
  attr { key: "T" value { type: DT_FLOAT } }
  attr { key: "_class" value { list { s: "loc:@in/x" } } }
}
"""


@pytest.fixture
def path(tmp_path):
    (path := tmp_path / "graph.pbtxt").write_bytes(CHAIN.encode())
    return path


def changes(old, path):
    lines = difflib.ndiff(old.splitlines(), path.read_text("utf-8").splitlines())
    return [line for line in lines if line[0] in "+-"]


def test_fuzzing():
    assert fuzz_editing.fuzz(120)["edited"] > 60


def test_the_layout():
    assert fmt(UNTIDY) == TIDY
    assert fmt(UNTIDY.replace(b"\n", b"\r\n")) == TIDY.replace(b"\n", b"\r\n")
    assert fmt(UNTIDY.decode().encode("utf-16")) == TIDY.decode().encode("utf-16")
    compact = fmt(UNTIDY, compact=True)
    assert b'\n  attr { key: "m" value { list { i: [1, 0x2, 3, 4] } } }\n' in compact
    assert b"# row" in compact


def test_the_printers_layout_is_formatted():
    assert fmt(MODEL) == MODEL.read_bytes()


def test_long_strings_runs_and_deep_nests():
    graph = pbconv.read_graph(b'node { name: "a" }')
    graph.node[0].attr["a"].s = bytes(range(256)) * 200
    graph.node[0].attr["b"].tensor.float_val.extend(range(3000))
    value = graph.node[0].attr["c"]
    for _ in range(30):
        value = value.func.attr["d"]
    printed = str(graph).encode()
    assert fmt(printed.replace(b"\n  ", b"\n\t")) == printed
    assert fmt(printed, compact=True).count(b"\n") == 6


def test_fmt_checks_shows_and_writes(tmp_path):
    (good := tmp_path / "a.pbtxt").write_bytes(UNTIDY)
    (bad := tmp_path / "b.pbtxt").write_bytes(UNTIDY + b"}")
    assert "Would reformat" in invoke("fmt", "--check", good, code=1).stdout
    assert "\n+node {  # opening\n" in invoke("fmt", "--diff", good, code=1).stdout
    assert good.read_bytes() == UNTIDY
    assert "^" in refusal("fmt", bad, good)
    assert (good.read_bytes(), bad.read_bytes()) == (TIDY, UNTIDY + b"}")
    invoke("fmt", "--check", good)


def test_fmt_filters_stdin():
    assert CliRunner().invoke(main, ["fmt", "-"], io.BytesIO(UNTIDY)).stdout_bytes == TIDY
    failed = CliRunner().invoke(main, ["fmt", "-"], "node {")
    assert (failed.exit_code, failed.stdout) == (1, "")
    assert "<stdin>:1:" in failed.stderr


def test_fmt_leaves_a_binary_graph(tmp_path):
    pbconv.write_graph(pbconv.read_graph(TIDY), path := tmp_path / "g.pb")
    assert "binary" in refusal("fmt", path)


@pytest.mark.parametrize(
    ("rename", "old", "new"), [("in/x=z", "in/x", "z"), ("in=out", "in/", "out/")]
)
def test_a_rename_changes_names_alone(path, rename, old, new):
    assert invoke("edit", path, path, "--rename", rename).stderr == ""
    assert path.read_text() == CHAIN.replace(old, new)


def test_a_removed_node_takes_only_its_own_comments(path):
    assert "2 comments were removed" in invoke("optimize", path, path).stderr
    text = path.read_text()
    assert "}\n\n# A section.\n\n# The output.\nnode {\n  name: 'y'\n" in text
    assert "'in/x'" in text and "2.50e-1" in text and "0x2" in text and "Does nothing" not in text


def test_the_opening_comment_outlives_the_first_node(path):
    del (graph := pbconv.read_graph(path)).node[0]
    with pytest.warns(UserWarning, match="1 comment was removed"):
        pbconv.write_graph(graph, path, like=path)
    assert path.read_text().startswith("# About the file.\n\n# Does nothing.\n")


def test_new_fields_follow_their_neighbours(tmp_path):
    fix(path := Path(shutil.copy(EXAMPLES / "edges.pbtxt", tmp_path)))
    before = path.read_text()
    invoke("convert", path, path, "--normalize")
    assert changes(before, path) == [
        '+   attr { key: "data_format" value { s: "NHWC" } }',
        '+   attr { key: "dilations" value { list { i: [1, 1, 1, 1] } } }',
        '+   attr { key: "explicit_paddings" value { list {} } }',
        '+   attr { key: "use_cudnn_on_gpu" value { b: true } }',
    ]
    invoke("convert", path, path, "--strip-defaults")
    assert path.read_text() == before


def test_printed_text_stays_as_the_printer_would_write_it(tmp_path):
    flags = "--strip-defaults", "--readable", "--no-weights"
    pbconv.write_graph(pbconv.read_graph(MODEL), printed := tmp_path / "printed.pbtxt")
    invoke("convert", printed, spliced := tmp_path / "a.pbtxt", *flags)
    invoke("convert", MODEL, binary := tmp_path / "b.pb", *flags)
    assert spliced.read_text() == invoke("convert", binary, "-").stdout


def test_a_meta_graph_keeps_its_comments(path):
    inside = "".join(f"  {line}" if line != "\n" else line for line in CHAIN.splitlines(True))
    path.write_text(text := f"# Outside.\ngraph_def {{\n{inside}}}\n")
    assert invoke("convert", path, "-").stdout == text
    done = invoke("edit", path, "-", "--rename", "in/x=z")
    assert (done.stdout, done.stderr) == (text.replace("in/x", "z"), "")
    done = invoke("edit", path, "-", "--rename", "in/x=z", "-o", "y")
    assert done.stdout == CHAIN.replace("in/x", "z")
    assert "1 comment was removed" in done.stderr and "without the rest" in done.stderr


SPARE = """\
# Kept for later.
node { name: "in/ready" op: "NoOp" input: "^in/x" device: "/cpu:1" }
library {
  function { signature { name: "unused" } }  # Not called yet.
}
"""
SHAPES = "dim { size: 1 } dim { size: 2 }"
RECORDED = CHAIN.replace(
    "  input: 'in/same:0'\n",
    "  input: 'in/same:0'\n"
    f'  attr {{ key: "_output_shapes" value {{ list {{ shape {{ {SHAPES} }} }} }} }}  # Rows.\n',
)
AROUND = f"""\
meta_info_def {{ tags: "serve" }}  # For the server.
graph_def {{
{RECORDED}{SPARE}}}
collection_def {{ key: "inputs" value {{ node_list {{ value: "in/x:0" }} }} }}
signature_def {{
  key: "serving_default"
  value {{
    inputs {{ key: "i" value {{ name: "in/x:0" tensor_shape {{ {SHAPES} }} }} }}  # Two features.
    outputs {{ key: "o" value {{ name: "y:0" }} }}
  }}
}}
"""


@pytest.mark.parametrize(
    "text",
    [RECORDED + SPARE, AROUND, f"saved_model_schema_version: 1\nmeta_graphs {{\n{AROUND}}}\n"],
    ids=["GraphDef", "MetaGraphDef", "SavedModel"],
)
@pytest.mark.parametrize(
    ("flags", "old", "new"),
    [
        (["--rename", "in=out"], "in/", "out/"),
        (["--batch", "3"], "size: 1 ", "size: 3 "),
        (["--batch", "?"], "size: 1 ", "size: -1 "),
    ],
)
def test_an_edit_leaves_the_rest_of_the_file(path, text, flags, old, new):
    path.write_text(text)
    assert invoke("edit", path, path, *flags).stderr == ""
    assert path.read_text() == text.replace(old, new)


def test_swapped_names_leave_comments_with_their_nodes(path):
    twins = "".join(
        f'# The {side} one.\nnode {{ name: "{name}" op: "Relu" input: "y" {FLOAT_T} }}\n'
        for side, name in (("left", "@a"), ("right", "@b"))
    )
    both = f'node {{ name: "z" op: "Sub" {FLOAT_T}\n input: "@a"  # Left.\n input: "@b"\n}}\n'
    text = CHAIN + twins + both
    path.write_text(text.replace("@a", "p").replace("@b", "q"))
    pbconv.write_graph(pbconv.edit(path, rename={"p": "q", "q": "p"}), path, like=path)
    assert path.read_text() == text.replace("@a", "q").replace("@b", "p")


def test_a_rename_repairs_nothing(path):
    arg = node("_Arg", FLOAT_T, attr("index", "i: 0"), name="arg", inputs=())
    path.write_text(text := f"{arg}\n{node('Relu', inputs=('arg',))}\n")
    invoke("edit", path, path, "--rename", "arg=x")
    assert path.read_text() == text.replace('"arg"', '"x"')


def test_a_rename_goes_with_other_changes(path):
    split = node(
        "Unpack", FLOAT_T, attr("num", "i: 2"), attr("axis", "i: 1"), name="u", inputs=("y",)
    )
    path.write_bytes(f"{CHAIN}{split}\n".replace("\n", "\r\n").encode("utf-16"))
    invoke("edit", path, path, "--rename", "u:1=second", "-o", "u:1")
    invoke("edit", path, path, "--rename", "in/x=x", "--input-shape", "5,2")
    assert pbconv.load(path).spec("second").shape == (5,)
    text = path.read_bytes().decode("utf-16")
    assert text.count("#") == CHAIN.count("#") and text.count("\n") == text.count("\r\n")


def test_an_unneeded_node_keeps_its_name(path):
    path.write_text(CHAIN + SPARE)
    assert "two nodes" in refusal("edit", path, path, "--rename", "y=in/ready")


def test_an_unneeded_node_goes_if_it_no_longer_fits(path):
    misfit = node("Unpack", FLOAT_T, attr("num", "i: 1"), name="row", inputs=("y",))
    path.write_text(AROUND.replace(SPARE, f"{SPARE}{misfit}\n"))
    assert "do not fit the new sizes: row" in invoke("edit", path, path, "--batch", "3").stderr
    assert path.read_text() == AROUND.replace("size: 1 ", "size: 3 ")


def test_optimize_keeps_a_signature(path):
    path.write_text(AROUND)
    invoke("optimize", path, path)
    assert "# Two features." in path.read_text() and "in/same" not in path.read_text()
    assert list(pbconv.load(path).run({"i": [[1, 2]]})) == ["o"]


def test_without_weights_a_graph_checks_but_does_not_run(tmp_path):
    graph, light = pbconv.read_graph(MODEL), without_weights(MODEL)
    large = [old.name for old, new in zip(graph.node, light.node) if old != new]
    assert large and pbconv.check(light) == []
    with pytest.raises(pbconv.PbconvError, match=large[0]):
        pbconv.load(light).run({"image": np.zeros((1, 8, 8, 1), "f4")})
    tensor = next(n for n in graph.node if n.name == large[0]).attr["value"].tensor
    tensor.tensor_content = tensor.tensor_content[::-1]
    assert without_weights(graph) != light
    path = shutil.copy(MODEL, tmp_path)
    assert "another OUT" in refusal("convert", path, path, "--no-weights", code=2)
