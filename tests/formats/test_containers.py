"""Archives, TensorFlow Serving's folders, logs, and folders of links."""

import gc
import gzip
import os
import shutil
import tempfile

import fuzz_checkpoint
import fuzz_containers
import pytest
from command_line import MODEL, invoke, refusal
from containers import event_file, files_of, tarred, zipped
from saved import SAVED, assert_recorded, copy_of

import pbconv
from pbconv import Limits, PbconvError

TABLES = SAVED / "tables"
GRAPH = (SAVED / "frozen_table/graph.pb").read_bytes()
PACKERS = {
    "zip": zipped,
    "tar.gz": tarred,
    "tar": lambda files: tarred(files, ""),
    "tar.xz": lambda files: tarred(files, "xz"),
}
needs_links = pytest.mark.skipif(os.name == "nt", reason="links need privileges")


@pytest.mark.parametrize("under", ["", "./", "zoo/model/7/"])
@pytest.mark.parametrize("kind", PACKERS)
def test_a_saved_model_in_an_archive(kind, under, tmp_path):
    files = files_of(TABLES, under) | {"__MACOSX/._saved_model.pb": b"\0", "README": b""}
    (path := tmp_path / f"model.{kind}").write_bytes(PACKERS[kind](files))
    assert_recorded(pbconv.load(path), "tables")


def test_every_command_takes_an_archive_and_leaves_no_files(tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    labels = b"item { id: 1 name: 'cat' }"
    files = {"m/model.pbtxt": MODEL.read_bytes(), "m/labels.pbtxt": labels}
    (path := tmp_path / "m.zip").write_bytes(zipped(files))
    for command in ("inspect", "check"):
        invoke(command, path)
    for command in ("convert", "optimize", "freeze"):
        invoke(command, path, tmp_path / f"{command}.pb")
    invoke("run", path, "--random")
    invoke("draw", path, "-")
    invoke("diff", path, MODEL)
    assert pbconv.read_graph(path.read_bytes()) == pbconv.read_graph(MODEL)
    gc.collect()
    assert list(scratch.iterdir()) == []


def test_one_compressed_file_keeps_its_neighbours(tmp_path):
    meta = copy_of("checkpoint", tmp_path) / "model.ckpt-5.meta"
    (packed := meta.with_suffix(".meta.gz")).write_bytes(gzip.compress(meta.read_bytes()))
    meta.unlink()
    assert_recorded(pbconv.load(packed), "checkpoint")
    (text := tmp_path / "a.pbtxt.gz").write_bytes(gzip.compress(b'\nnode { name: "a" op: "Rleu" }'))
    assert [found.line for found in pbconv.check(text)] == [2]


def test_several_models_are_listed_and_one_is_picked_by_its_path(tmp_path):
    files = files_of(TABLES, "zoo/saved_model/") | files_of(SAVED / "checkpoint", "zoo/")
    (path := tmp_path / "zoo.tar.gz").write_bytes(tarred(files))
    heading, *listed = refusal("inspect", path).splitlines()
    assert "holds 3 models; name one by its path" in heading
    bare, meta, saved_model = (line.strip() for line in listed)
    assert_recorded(pbconv.load(meta), "checkpoint")
    assert_recorded(pbconv.load(saved_model), "tables")
    assert_recorded(pbconv.load(bare, checkpoint=path / "zoo/model.ckpt-5"), "checkpoint")
    assert "is not in the archive, which has zoo/" in refusal("inspect", path / "gone.pb")
    assert "holds 2 checkpoints" in refusal("inspect", bare, "--checkpoint", path)


def test_an_archive_of_a_checkpoint_alone(tmp_path):
    files = {"vgg.ckpt": (SAVED / "old_checkpoint/model.ckpt").read_bytes()}
    (path := tmp_path / "vgg.tar.gz").write_bytes(tarred(files))
    assert "net/scale" in invoke("inspect", path).stdout
    graph = pbconv.read_graph(SAVED / "averages")
    assert_recorded(pbconv.load(graph, checkpoint=path), "old_checkpoint")


@pytest.mark.parametrize("kind", ["zip", "tar"])
@pytest.mark.parametrize(
    "member", [{"../a": b""}, {"a/../../b": b""}, {"..\\a": b""}, {"a": "../b"}, {"a": "/b"}]
)
def test_no_member_leaves_its_folder(kind, member, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with pytest.raises(PbconvError, match="would lie outside"):
        pbconv.load(PACKERS[kind]({"graph.pb": GRAPH, **member}))
    with pytest.raises(PbconvError, match="would lie outside"):
        pbconv.load(PACKERS[kind]({str(tmp_path / "absolute"): b""}))


@pytest.mark.parametrize("kind", ["zip", "tar"])
def test_a_link_within_an_archive_is_a_copy(kind):
    packed = PACKERS[kind]({"m/graph.pb": "../blobs/1", "blobs/1": GRAPH})
    assert_recorded(pbconv.load(packed), "frozen_table")


@pytest.mark.parametrize("pack", [zipped, tarred, lambda files: gzip.compress(bytes(10**6))])
def test_what_is_unpacked_counts_against_the_limit(pack):
    packed = pack({f"{index}.pb": bytes(30_000) for index in range(5)})
    with pytest.raises(PbconvError, match=r"unpacked so far.*file_bytes"):
        pbconv.load(packed, limits=Limits(file_bytes=100_000))


@pytest.mark.parametrize("kind", ["zip", "tar.gz"])
def test_an_archive_that_is_cut_short_or_holds_no_graph(kind):
    with pytest.raises(PbconvError, match=r"cannot unpack .* download it again"):
        pbconv.load(PACKERS[kind](files_of(TABLES))[:2000])
    with pytest.raises(PbconvError, match=r"an archive without .* it has a/m\.tflite"):
        pbconv.load(PACKERS[kind]({"a/m.tflite": b""}))


def test_a_serving_folder_stands_for_its_highest_version(tmp_path):
    for version, name in (("9", "loops"), ("0010", "tables"), ("temp-11", "loops")):
        shutil.copytree(SAVED / name, tmp_path / version)
    (tmp_path / "12").mkdir()
    assert_recorded(pbconv.load(tmp_path), "tables")


def test_logs_that_tensorflow_wrote():
    folder = SAVED / "frozen_table"
    for source in (folder / "log", next(folder.glob("log/*"))):
        assert_recorded(pbconv.load(source), "frozen_table")
    assert pbconv.load(folder / "trace").run({"x": [1, 2]})["Identity"].tolist() == [2, 4]


def test_the_last_whole_graph_of_the_last_log_that_has_one_counts(tmp_path):
    other = pbconv.read_graph(MODEL).SerializeToString()
    (train := tmp_path / "train").mkdir()
    (train / "events.out.tfevents.1").write_bytes(event_file(other))
    (train / "events.out.tfevents.2").write_bytes(event_file(other, GRAPH, other)[:-9])
    (empty := train / "events.out.tfevents.3").write_bytes(event_file())
    assert_recorded(pbconv.load(tmp_path), "frozen_table")
    assert "event file without a graph" in refusal("inspect", empty)
    with pytest.raises(PbconvError, match="fails its checksum"):
        pbconv.load(event_file(GRAPH).replace(b"words", b"wordz"))


@needs_links
@pytest.mark.parametrize("name", ["tables", "checkpoint"])
def test_a_cache_of_links(name, tmp_path):
    folder = copy_of(name, tmp_path / "snapshots")
    (blobs := tmp_path / "blobs").mkdir()
    for index, file in enumerate([path for path in folder.rglob("*") if path.is_file()]):
        file.symlink_to(os.path.relpath(file.rename(blobs / str(index)), file.parent))
    assert_recorded(pbconv.load(folder), name)
    shard = next(folder.rglob("*.data-00000*"))
    outside = shard.resolve().rename(tmp_path / "outside")
    shard.unlink()
    shard.symlink_to(outside)
    assert "--follow-links" in invoke("check", folder, code=1).stdout
    invoke("check", folder, "--follow-links")


@needs_links
def test_a_link_in_the_graphs_place_shows_nothing_of_its_file(tmp_path):
    (tmp_path / "private").write_text("secret: 1")
    (folder := tmp_path / "model").mkdir()
    (folder / "saved_model.pb").symlink_to(tmp_path / "private")
    assert "secret" not in refusal("inspect", folder).replace(str(tmp_path), "")


@pytest.mark.parametrize(
    ("fuzz", "count"),
    [
        (fuzz_containers.fuzz_archives, 150),
        (fuzz_containers.fuzz_events, 200),
        (fuzz_containers.fuzz_tfjs, 200),
        (fuzz_containers.fuzz_objects, 30),
        (fuzz_checkpoint.fuzz_v1, 300),
    ],
)
def test_damaged_files_are_read_or_refused(fuzz, count):
    assert fuzz(count).keys() == {"read", "refused"}
