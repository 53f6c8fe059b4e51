import numpy as np
import pytest
from command_line import refusal

import pbconv
from pbconv.checks.rule import FLOAT_T, X, attr, node

TEXT = X + node("LeakyRelu", FLOAT_T, attr("alpha", "i: 1"))
FEEDS = {"x": np.zeros((1, 4, 4, 3), "f4")}


def test_run_shows_the_line_at_fault(tmp_path):
    (path := tmp_path / "g.pbtxt").write_text(TEXT)
    np.save(tmp_path / "x.npy", FEEDS["x"])
    *_, place, line, caret = refusal("run", path, "-i", tmp_path / "x.npy").splitlines()
    assert place == f"  at {path}:9:3"
    assert line[caret.index("^") :] == "1 } }"


def test_the_error_stands_if_the_file_is_gone(tmp_path):
    (path := tmp_path / "g.pbtxt").write_text(TEXT)
    model = pbconv.load(path)
    with pytest.raises(pbconv.PbconvError, match=r"attr-type.*\n  at .*g.pbtxt:9:3"):
        model.run(FEEDS)
    path.unlink()
    with pytest.raises(pbconv.PbconvError, match=r"attr-type.*$"):
        model.run(FEEDS)
