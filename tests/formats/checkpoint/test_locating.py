"""The text file named `checkpoint`, which says which checkpoint of its folder is the latest."""

import pytest

from pbconv import PbconvError
from pbconv.formats.checkpoint.locating import checkpoint_prefix


@pytest.fixture
def folder(tmp_path):
    for name in ("run/model", "run/best/model", "outside"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / f"{name}.index").touch()
    return tmp_path / "run"


def latest(folder, *paths, codec="utf-8"):
    lines = [f'model_checkpoint_path: "{path}"\r\n' for path in paths]
    (folder / "checkpoint").write_bytes("".join(lines).encode(codec))
    return checkpoint_prefix(folder).relative_to(folder).as_posix()


@pytest.mark.parametrize(
    ("stored", "meant"),
    [
        ("model", "model"),
        ("./model", "model"),
        ("best/model", "best/model"),
        (r"best\\model", "best/model"),
        ("out/run/model", "model"),
        ("run/best/model", "best/model"),
        ("/elsewhere/model", "model"),
        ("/elsewhere/best/model", "best/model"),
        (r"C:\\Users\\me\\model", "model"),
        ("../../trainer/model", "model"),
    ],
)
def test_paths(folder, stored, meant):
    assert latest(folder, stored) == meant


@pytest.mark.parametrize("stored", ["worst/model", "../outside", "{}/outside", "..", "", r"a\000"])
def test_no_other_checkpoint_stands_in(folder, stored):
    with pytest.raises(PbconvError, match=r"which is not there|names no checkpoint"):
        latest(folder, stored.format(folder.parent.as_posix()))


@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_any_encoding_and_the_last_of_a_repeated_field(folder, codec):
    assert latest(folder, "model", "best/model", codec=codec) == "best/model"
