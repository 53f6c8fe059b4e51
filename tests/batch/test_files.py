"""No command loses a file, leaves one behind, or lets a tiny file take all memory."""

import bz2
import errno
import gzip
import os
import shutil
import signal
import sys
import tempfile
import threading
import tracemalloc
import zipfile

import pytest
from command_line import DIGITS, MODEL, echo_graph, invoke, refusal

import pbconv
from pbconv.base import crew, memory
from pbconv.formats import archives
from pbconv.formats.checkpoint import bundle
from pbconv.formats.drafts import draft_folder

SAVED = DIGITS.parent / "saved/keras_model"
SHARD = "saved/variables/variables.data-00000-of-00001"


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(SAVED, "saved")
    shutil.make_archive("model", "zip", "saved")
    shutil.copy(DIGITS / "digit.npy", "x.npy")
    shutil.copy(DIGITS / "labels.txt", "labels.npy")
    shutil.copy(MODEL, "digits.pbtxt")
    (tmp_path / "graph.pb.gz").write_bytes(gzip.compress(echo_graph(tmp_path).read_bytes()))
    os.link("x.npy", "link.npy")
    return tmp_path


@pytest.mark.parametrize(
    "command",
    [
        "freeze model.zip model.zip",
        "convert graph.pb.gz graph.pb.gz --to pb",
        f"freeze saved {SHARD}",
        f"export saved {SHARD} --to npz",
        "export graph.pb graph.pb --to tflite",
        "optimize digits.pbtxt x.npy --feed x.npy",
        "run digits.pbtxt -i x.npy --save link.npy",
        "run digits.pbtxt -i x.npy --labels labels.npy --save labels.npy",
    ],
)
def test_no_command_replaces_what_it_reads(command, here):
    def contents():
        return {path: path.read_bytes() for path in here.rglob("*") if path.is_file()}

    before = contents()
    assert "which this command reads" in refusal(*command.split())
    assert contents() == before


@pytest.mark.parametrize("command", ["convert", "optimize"])
def test_a_single_graph_file_is_rewritten_in_place(command, here):
    inode = os.stat("digits.pbtxt").st_ino
    invoke(command, "digits.pbtxt", "digits.pbtxt")
    assert os.stat("digits.pbtxt").st_ino != inode


def test_an_export_replaces_only_its_own_side_file(tmp_path):
    def export():
        with draft_folder(tmp_path / "m.onnx") as draft:
            assert draft.parent.stat().st_mode == (tmp_path / "usual").stat().st_mode
            draft.write_text("new")
            draft.with_suffix(".onnx.data").write_text("new")

    (tmp_path / "usual").mkdir()
    (side := tmp_path / "m.onnx.data").write_text("old")
    with pytest.raises(pbconv.PbconvError, match="would also replace"):
        export()
    assert side.read_text() == "old"
    (tmp_path / "m.onnx").write_text("old")
    export()
    assert side.read_text() == "new"


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_signal_leaves_no_draft(name, tmp_path, monkeypatch):
    number = getattr(signal, name)
    monkeypatch.setattr(os, "fsync", lambda _: signal.raise_signal(number))
    before = signal.signal(number, signal.SIG_DFL)
    try:
        assert name in refusal("convert", MODEL, tmp_path / "out.pb", code=128 + number)
        assert signal.getsignal(number) == signal.SIG_DFL
    finally:
        signal.signal(number, before)
    assert not list(tmp_path.iterdir())


def test_ctrl_c_while_a_thread_starts_leaves_no_thread(monkeypatch):
    start, started = threading.Thread.start, []

    def interrupted(thread):
        start(thread)
        started.append(thread)
        raise KeyboardInterrupt

    monkeypatch.setattr(threading.Thread, "start", interrupted)
    monkeypatch.setattr(crew.blas, "usable_cores", lambda: 2)
    with pytest.raises(KeyboardInterrupt), crew.engaged():
        crew.share([list, list])
    assert [thread.is_alive() for thread in started] == [False]


def test_a_full_disk_is_not_blamed_on_the_archive(here, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(archives.Unpacked, "_write", full)
    assert f"{tempfile.gettempdir()}: No space left on device; free" in refusal("run", "model.zip")


def test_unpacked_shards_are_not_mapped_where_that_would_keep_them(here, monkeypatch):
    monkeypatch.setattr(bundle, "_CAN_DELETE_MAPPED_FILES", False)
    monkeypatch.setattr(bundle.mmap, "mmap", type("Unusable", (), {}))
    assert pbconv.load("model.zip").weights


@pytest.mark.parametrize("filler", [b"\0", b"a", b" ", b"\xff"])
@pytest.mark.parametrize("name", ["graph.pb.bz2", "graph.zip"])
def test_unpacking_stops_at_what_is_no_graph(filler, name, tmp_path):
    if name.endswith(".zip"):
        with zipfile.ZipFile(tmp_path / name, "w") as archive:
            archive.writestr("graph.pb", filler * 2**24)
    else:
        (tmp_path / name).write_bytes(bz2.compress(filler * 2**20) * 64)
    tracemalloc.start()
    with pytest.raises(pbconv.PbconvError):
        pbconv.read_graph(tmp_path / name)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**24


@pytest.mark.parametrize("encoding", [None, "utf-8-sig", "utf-16"])
def test_a_large_compressed_graph_is_read_whole(encoding):
    graph = pbconv.read_graph(MODEL)
    graph.node[-1].device = "d" * 2**20
    data = str(graph).encode(encoding) if encoding else graph.SerializeToString()
    assert pbconv.read_graph(gzip.compress(data, 1)) == graph


def test_a_huge_sparse_constant_is_not_stored_in_full():
    def module(value):
        kind = "tensor<268435456xf32>"
        constant = f'%0 = "tf.Const"() {{value = sparse<{value}> : {kind}}} : () -> {kind}'
        return f"func.func @main() -> {kind} {{\n{constant}\nreturn %0 : {kind}\n}}".encode()

    assert pbconv.read_graph(module("")).ByteSize() < 1000
    with pytest.raises(pbconv.PbconvError, match="no sparse constants"):
        pbconv.read_graph(module("[[5]], [1.0]"))


def test_the_flags_of_run_are_under_headings():
    text = invoke("run", "--help").stdout
    assert text.index("Data sets:") < text.index("  --workers") < text.index("Debugging:")
    limits = [line.split()[0] for line in text.partition("Limits:")[2].splitlines()[1:]]
    flags = {word for word in limits if word.startswith("--") and not word.startswith("--max-")}
    assert flags == {"--timeout", "--follow-links"}


def test_the_top_help_is_not_cut_short():
    text = invoke("--help").stdout
    assert "export" in text.partition("Examples")[0]
    assert "..." not in text.partition("Commands:")[2]


@pytest.mark.skipif(sys.platform == "win32", reason="Windows refuses the allocation itself")
def test_the_default_memory_limit_needs_no_proc_file_system(monkeypatch):
    def missing(path):
        raise FileNotFoundError(path)

    monkeypatch.setattr(memory, "_sizes", missing)
    memory.announce(2**28)
    with pytest.raises(pbconv.PbconvError, match="out of memory"):
        memory.announce(2**50)
