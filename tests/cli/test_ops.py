import document_ops
from command_line import as_json, invoke, refusal

import pbconv
from pbconv.api.describe_op import describe_op
from pbconv.schema import opdefs


def test_lists_kernels_and_control_flow():
    names = invoke("ops").stdout.split()
    assert {"Conv2D", "While", "Switch"} <= set(names)
    assert "WriteFile" not in names
    assert names == [op["name"] for op in as_json("ops")["ops"]]


def test_filter():
    (found,) = as_json("ops", "logsoftmax")["ops"]
    assert (found["inputs"], found["attrs"]) == (["logits"], ["T"])
    assert "'Conv2D'" in refusal("ops", "Conv2Dd")


def test_the_page_is_current():
    """But for its last column, which takes long to work out."""
    pages = document_ops.PAGE.read_text(encoding="utf-8"), document_ops.page(lambda op: [])
    written, current = ([row.rsplit("|", 2)[0] for row in page.splitlines()] for page in pages)
    assert written == current, "run `make docs`"


def test_an_exact_name_shows_the_signature():
    lines = [line.split() for line in invoke("ops", "Conv2D").stdout.splitlines()]
    assert ["data_format", "string", "'NHWC'", "'NHWC',", "'NCHW'"] in lines
    assert not as_json("ops", "WriteFile")["signature"]["runs"]


def test_every_node_to_paste_has_sound_attrs():
    for name in opdefs.names()[::7]:
        problems = pbconv.check(describe_op(name)["node"].encode())
        assert [p for p in problems if "attr" in p.code or p.code == "input-count"] == []
