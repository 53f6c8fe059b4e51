"""What a file holds, told from its content."""

from __future__ import annotations

import json
import re
from itertools import islice
from typing import Literal

from pbconv.formats import wire

Kind = Literal["GraphDef", "MetaGraphDef", "SavedModel"]

_TOP_FIELDS: dict[Kind, str] = {
    "GraphDef": "node library version versions debug_info",
    "MetaGraphDef": "meta_info_def graph_def saver_def collection_def signature_def "
    "asset_file_def object_graph_def",
    "SavedModel": "saved_model_schema_version meta_graphs",
}
KIND_BY_FIELD = {name: kind for kind, names in _TOP_FIELDS.items() for name in names.split()}

_HEAD = 2**16
# Bounded, because the regex engine keeps a record for every repetition of a group.
_COMMENTS = re.compile(rb"\s*(?:#[^\n]*\s*){0,1000}")


def as_utf8(data: bytes) -> bytes:
    """Drop a byte order mark, and recode UTF-16 and UTF-32. Anything else stays as it is."""
    codec = json.detect_encoding(data)
    if codec == "utf-8":
        return data
    if codec == "utf-8-sig":
        return data[3:]
    return data.decode(codec, "replace").encode()


def skip_blank(text: bytes, at: int = 0) -> int:
    """The offset of the next byte that is neither white space nor in a comment."""
    while (match := _COMMENTS.match(text, at)) and match.end() > at:
        at = match.end()
    return at


def first_field(text: bytes) -> str:
    """The name of the field that text format begins with, or nothing."""
    name = re.compile(rb"[A-Za-z_]\w{0,200}").match(text, skip_blank(text))
    if not name:
        return ""
    after = skip_blank(text, name.end())
    return name[0].decode() if text[after : after + 1] in b":{<[" else ""


def is_text(data: bytes) -> bool:
    return not re.search(rb"[\x00-\x08\x0e-\x1f]", data[:_HEAD])


def binary_kinds(data: bytes) -> list[Kind]:
    """What the outermost fields allow `data` to be, the likeliest first."""
    fields = [record[:2] for record in islice(wire.records(data), 8)]
    if (1, wire.VARINT) in fields:
        return ["SavedModel"]
    if fields.count((1, wire.SIZED)) > 1:
        return ["GraphDef"]
    if (1, wire.SIZED) in fields:
        return ["GraphDef", "MetaGraphDef"]
    return ["GraphDef", "MetaGraphDef", "SavedModel"]


def truncation(data: bytes) -> str | None:
    """Say so if `data` starts as a binary graph does, and stops within a field."""
    if not re.match(rb"(?s)(\x08\x01)?[\n\x12][\x80-\xff]{0,4}.[\n\x12\x22\x2a]", data):
        return None
    end = max(record.end for record in wire.records(data))
    if not len(data) < end < 2**31:
        return None
    return (
        f"is cut short: it has {len(data):,} bytes, but its last field runs to byte {end:,}; "
        "download or copy it again"
    )


_UNPACK = "unpack it, and give pbconv the graph file or SavedModel folder inside"
_EXPORT = "load it in Keras, call model.export(FOLDER), and give pbconv that folder"
_MAGIC = {
    rb"version https://git-lfs": "a Git LFS pointer, not the model that it stands for; "
    "run `git lfs pull` in the repository, or download the raw file",
    rb"\s*(<!--.*?-->\s*)?<(?i:!doctype html|html|head|body)": "an HTML page; "
    "a download probably saved the page about the model, so use its raw or download link",
    rb"\s*<\?xml": "an XML document, such as a server's error reply or an OpenVINO model; "
    "download the TensorFlow graph itself",
    rb"PK\x03\x04.{26}(metadata\.json|config\.json|model\.weights)": f"a Keras model; {_EXPORT}",
    rb"\x89HDF\r\n": f"an HDF5 file, such as a Keras model; {_EXPORT}",
    rb"PK\x03\x04.{26}[^/]{0,200}/data\.pkl|\x80[\x02-\x05][\x8a\x95c}\]]": "a Python pickle, "
    "such as a PyTorch model; use the library that wrote it",
    rb"PK\x03\x04.{26}[^/]{0,200}\.npy|\x93NUMPY": "a NumPy file; "
    "name the model first, and give arrays with -i",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a": "an image; name the model first, and give images with -i",
    rb"PK\x03\x04": f"a zip archive; {_UNPACK}",
    rb"\x1f\x8b": f"a gzip archive; {_UNPACK}",
    rb"BZh\d1AY": f"a bzip2 archive; {_UNPACK}",
    rb"\xfd7zXZ": f"an xz archive; {_UNPACK}",
    rb"\x28\xb5\x2f\xfd": f"a Zstandard archive; {_UNPACK}",
    rb"7z\xbc\xaf": f"a 7-Zip archive; {_UNPACK}",
    rb"Rar!\x1a": f"a RAR archive; {_UNPACK}",
    rb".{257}ustar": f"a tar archive; {_UNPACK}",
    rb".{4}TFL3": "a TensorFlow Lite model; run it with LiteRT, "
    "or give pbconv the graph that it was converted from",
    rb".{12,40}brain\.Event": "a TensorBoard event log; give pbconv the graph.pbtxt or .meta file "
    "that training wrote beside it",
    rb'\s*\{\s*"': "JSON, such as a TensorFlow.js model, a Keras config or a server's reply; "
    "give pbconv a .pb or .pbtxt graph, or a SavedModel folder",
}
_CHECKPOINT = "give pbconv the .meta file or SavedModel, and name the checkpoint with --checkpoint"
_TABLE_MAGIC = bytes.fromhex("57fb808b247547db")
_ONNX = "an ONNX model; run it with ONNX Runtime, or give pbconv the graph it was converted from"

_CONFIGS = {
    rb"(?m)^\s*item\s*:?\s*\{": "a label map, which names a detector's classes; "
    "the graph is usually frozen_inference_graph.pb or a saved_model folder",
    rb"\b(num_classes|train_config|train_input_reader|eval_config)\s*[:{]": "a training pipeline "
    "config of the Object Detection API; give pbconv the graph that was exported from it",
    rb"\b(calculator|input_stream|output_stream|input_side_packet)\s*:": "a MediaPipe graph "
    "config; run it with MediaPipe, whose models are separate .tflite files",
    rb"(?m)^\s*(platform|backend|max_batch_size)\s*:": "a Triton model config; "
    "the model is in a numbered folder beside it, such as 1/model.graphdef or 1/model.savedmodel",
    rb"(?m)^\s*model_config_list\b": "a TensorFlow Serving config; "
    "give pbconv a numbered folder under one of its base paths",
    rb"(?m)^\s*model_checkpoint_path\s*:": f"a list of checkpoints; {_CHECKPOINT}",
    rb"(?m)^\s*(feed|fetch)\s*\{": "a tfcompile config; give pbconv the graph that goes with it",
    rb"(?m)^\s*layers?\s*\{": "a Caffe network; use Caffe or OpenCV's dnn module",
    rb"(?m)^\s*ir_version\s*:": _ONNX,
}


def foreign(data: bytes) -> str | None:
    """What a file that is no graph is instead, and what to do about it."""
    head = data[:_HEAD]
    for pattern, what in _MAGIC.items():
        if re.match(pattern, head, re.DOTALL):
            return what
    if data.endswith(_TABLE_MAGIC):
        return f"part of a checkpoint, which holds variables but no graph; {_CHECKPOINT}"
    if is_text(head):
        settings = re.sub(rb"\s+", b"\n", re.sub(rb'"[^"\n]*"|#.*', b"", head))
        return next((what for key, what in _CONFIGS.items() if re.search(key, settings)), None)
    fields = [record[:2] for record in islice(wire.records(data), 16)]
    if fields[:1] == [(1, wire.VARINT)] and (7, wire.SIZED) in fields:
        return _ONNX
    if fields[:2] == [(1, wire.VARINT), (2, wire.VARINT)] and len(data) < 300:
        return "a SavedModel's fingerprint; give pbconv the folder that it is in"
    if b"_tf_keras_" in head[:100]:
        return "a SavedModel's Keras metadata; give pbconv the folder that it is in"
    return None
