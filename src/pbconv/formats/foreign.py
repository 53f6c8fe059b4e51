"""Files that are taken for graphs but are none: what each is, and what to do about it."""

from __future__ import annotations

import re
from itertools import islice

from pbconv.formats import wire
from pbconv.formats.detect import HEAD, TABLE_MAGIC, is_text

_UNPACK = "unpack it, and give pbconv the graph file or SavedModel folder inside"
_EXPORT = "load it in Keras, call model.export(FOLDER), and give pbconv that folder"
_MAGIC = {
    rb"version https://git-lfs": "a Git LFS pointer, not the model that it stands for; "
    "run `git lfs pull` in the repository, or download the raw file",
    rb"\s*<(?i:!--|!doctype html|html|head|body)": "an HTML page; "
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
    rb"\x28\xb5\x2f\xfd": f"a Zstandard archive; {_UNPACK}",
    rb"7z\xbc\xaf": f"a 7-Zip archive; {_UNPACK}",
    rb"Rar!\x1a": f"a RAR archive; {_UNPACK}",
    rb".{4}TFL3": "a TensorFlow Lite model; run it with LiteRT, "
    "or give pbconv the graph that it was converted from",
    rb'\s*\{\s*"': "JSON, such as a Keras config or a server's reply; "
    "give pbconv a .pb or .pbtxt graph, or a SavedModel folder",
}
_CHECKPOINT = "give pbconv the .meta file or SavedModel, and name the checkpoint with --checkpoint"
CHECKPOINT_ALONE = f"a checkpoint, which holds variables but no graph; {_CHECKPOINT}"
_ONNX = "an ONNX model; run it with ONNX Runtime, or give pbconv the graph it was converted from"

_CONFIGS = {
    "calculator input_stream output_stream input_side_packet": "a MediaPipe graph config; "
    "run it with MediaPipe, whose models are separate .tflite files",
    "item": "a label map, which names a detector's classes; "
    "the graph is usually frozen_inference_graph.pb or a saved_model folder",
    "model_config_list": "a TensorFlow Serving config; "
    "give pbconv a numbered folder under one of its base paths",
    "platform backend max_batch_size": "a Triton model config; "
    "the model is in a numbered folder beside it, such as 1/model.graphdef or 1/model.savedmodel",
    "num_classes train_config train_input_reader eval_config": "a training pipeline config "
    "of the Object Detection API; give pbconv the graph that was exported from it",
    "model_checkpoint_path": f"a list of checkpoints; {_CHECKPOINT}",
    "feed fetch": "a tfcompile config; give pbconv the graph that goes with it",
    "step_stats": "the timings of a run (RunMetadata); give pbconv the graph that was run",
    "layer layers": "a Caffe network; use Caffe or OpenCV's dnn module",
    "ir_version": _ONNX,
}
"""By the names of fields that give them away."""


def file_type(data: bytes) -> str | None:
    head = data[:HEAD]
    for pattern, what in _MAGIC.items():
        if re.match(pattern, head, re.DOTALL):
            return what
    if data.endswith(TABLE_MAGIC):
        return CHECKPOINT_ALONE
    if is_text(head):
        return None
    fields = [record[:2] for record in islice(wire.records(data), 16)]
    if fields[:1] == [(1, wire.VARINT)] and (7, wire.SIZED) in fields:
        return _ONNX
    if {(number, wire.VARINT) for number in (2, 3, 4)} <= set(fields) and len(data) < 300:
        return "a SavedModel's fingerprint; give pbconv the folder that it is in"
    if b"_tf_keras_" in head[:100]:
        return "a SavedModel's Keras metadata; give pbconv the folder that it is in"
    return None


def config_type(text: bytes) -> str | None:
    """For text that failed to parse."""
    code = re.sub(rb'"[^"\n]*"?|#.*', b"", text[:HEAD])
    fields = {name.decode() for name in re.findall(rb"\b(\w+)\s*[:{<[]", code)}
    if fields & {"op", "attr", "meta_info_def"} and "ir_version" not in fields:
        return None
    return next((what for names, what in _CONFIGS.items() if fields & set(names.split())), None)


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
