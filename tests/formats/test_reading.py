import io
import subprocess
import sys
import zipfile

import pytest
from google.protobuf import text_format

from pbconv import Limits, PbconvError, read_graph
from pbconv.base import limits
from pbconv.formats.reading import read_document
from pbconv.proto.graph_pb2 import GraphDef, NodeDef
from pbconv.proto.saved_model_pb2 import MetaGraphDef, SavedModel

TEXT = 'node {\n  name: "é"\n  op: "NoOp"\n}\n'
GRAPH = text_format.Parse(TEXT, GraphDef())
META = MetaGraphDef(graph_def=GRAPH, meta_info_def={"tags": ["serve"]})
SAVED = SavedModel(saved_model_schema_version=1, meta_graphs=[META, {"graph_def": {}}])
BARE = MetaGraphDef(graph_def=GRAPH)


@pytest.mark.parametrize("message", [GRAPH, META, SAVED, BARE, SavedModel(meta_graphs=[BARE])])
@pytest.mark.parametrize("encoding", ["text", "binary"])
def test_the_kind_comes_from_the_content(tmp_path, message, encoding):
    is_text = encoding == "text"
    data = text_format.MessageToString(message).encode() if is_text else message.SerializeToString()
    (path := tmp_path / ("wrong.pb" if is_text else "wrong.pbtxt")).write_bytes(data)
    document = read_document(path)
    assert (document.kind, document.encoding) == (type(message).__name__, encoding)
    assert document.message == message
    assert read_graph(path) == read_graph(bytearray(data)) == read_graph(message) == GRAPH


@pytest.mark.parametrize("codec", ["utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_windows_text(codec):
    assert read_graph(f"# note\n{TEXT}".replace("\n", "\r\n").encode(codec)) == GRAPH


def test_a_carriage_return_alone_ends_a_line_and_a_comment():
    assert read_graph(f"# note\n{TEXT}".replace("\n", "\r").encode()) == GRAPH
    with pytest.raises(PbconvError, match=r"3:2: .*\n   nmae: 'a'\n   \^$"):
        read_graph(b"# note\rnode {\r nmae: 'a'\r}\r")


def test_text_that_does_not_decode_is_not_patched_up():
    data = TEXT.replace("é", "\ud800").encode("utf-16", "surrogatepass")
    with pytest.raises(PbconvError, match="not valid UTF-16-LE at byte 34"):
        read_graph(data)


def test_a_folder(tmp_path):
    with pytest.raises(PbconvError, match="folder without"):
        read_graph(tmp_path)
    (tmp_path / "saved_model.pb").write_bytes(SAVED.SerializeToString())
    assert read_document(tmp_path).path == tmp_path / "saved_model.pb"


def test_a_message_is_copied_and_other_objects_are_refused():
    assert read_graph(GRAPH) is not GRAPH
    for source in (None, 3, NodeDef(), GraphDef):
        with pytest.raises(PbconvError, match="expected a path"):
            read_graph(source)


def test_bytes_are_limited_as_files_are():
    with limits.applied(Limits(file_bytes=5)), pytest.raises(PbconvError, match="file_bytes"):
        read_graph(TEXT.encode())


def test_binary_from_stdin_imports_no_more_than_it_needs():
    script = "import sys, pbconv; assert pbconv.read_graph('-').node; print(*sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", script], input=GRAPH.SerializeToString(), capture_output=True
    )
    assert done.returncode == 0
    assert b"pbconv.formats.text" not in done.stdout and b"saved_model_pb2" not in done.stdout


def zipped(name):
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        archive.writestr(name, "{}")
    return stream.getvalue()


OTHERS = {
    "is empty": b"",
    "only comments": b"# nothing\n\n",
    "git lfs pull": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n",
    "HTML page": b"\n\n<!DOCTYPE html>\n<html>",
    "7-Zip archive": b"7z\xbc\xaf\x27\x1c",
    "Keras model": zipped("metadata.json"),
    "HDF5": b"\x89HDF\r\n\x1a\n\0\0",
    "PyTorch": zipped("archive/data.pkl"),
    "TensorFlow Lite": b"\x1c\0\0\0TFL3\x14\0",
    "ONNX": b"\x08\x07\x12\x07pytorch\x3a\x03\x12\x01g\x42\x02\x10\x0d",
    "JSON": b'{"error": "not found"}',
    "--checkpoint": b"\0\0\x06" + bytes(40) + bytes.fromhex("57fb808b247547db"),
    "fingerprint": b"\x08\x01\x10\x02\x18\x03\x20\x04\x32\x02\x08\x01",
    "label map": "item {\r\n  id: 1\r\n  name: 'cat'\r\n}".encode("utf-16"),
    "training pipeline": b"model { ssd { num_classes: 90 } }",
    "Triton": b'name: "m"\nplatform: "tensorflow_graphdef"',
    "MediaPipe": b'node { calculator: "Flow" options { num_classes: 1 } }',
    "cut short: it has 20 bytes": GraphDef(node=[*GRAPH.node] * 2).SerializeToString()[:20],
    "cut short": SAVED.SerializeToString()[:15],
    "is damaged": bytes(range(7, 200)),
}


@pytest.mark.parametrize("words", OTHERS)
def test_other_files_are_named(tmp_path, words):
    (path := tmp_path / "model.pb").write_bytes(OTHERS[words])
    with pytest.raises(PbconvError) as caught:
        read_graph(path)
    assert words in str(caught.value).removeprefix(str(path))


def test_a_graph_with_a_stray_field_is_not_taken_for_a_config():
    with pytest.raises(PbconvError, match="1:16: NodeDef has no field 'backend'"):
        read_graph(b'node { op: "A" backend: "b" }')
