"""Writing the file. Weights go to it one at a time, so that no second copy of them is held."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO

import numpy as np

from pbconv.base.listening import progress
from pbconv.exporters.onnx.encoding import tensor_header
from pbconv.exporters.onnx.tape import OnnxValue
from pbconv.formats.files import os_errors_explained
from pbconv.formats.wire import field_head
from pbconv.proto import onnx_pb2 as onnx

MOST_BYTES = 2**31 - 2**20
"""Protobuf reads no message of 2 GB. Past this, the weights go to a file of their own."""
# External data can be mapped into memory where it starts on a page, also on Windows.
_PAGE, _SMALLEST_MAPPED = 2**16, 2**20
_GRAPH, _INITIALIZER, _RAW_DATA = 7, 5, 9  # Fields of ModelProto, GraphProto and TensorProto.


def save(model: onnx.ModelProto, weights: Mapping[str, OnnxValue], path: Path) -> None:
    """`model` lacks `weights`, which become initializers of its graph. It is used up."""
    is_external = model.ByteSize() + sum(map(_byte_count, weights.values())) > MOST_BYTES
    with os_errors_explained("write", path):
        if is_external:
            _save_external(model, weights, path.with_name(f"{path.name}.data"))
        with open(path, "wb") as stream:
            _write_model(stream, model, {} if is_external else weights)


def _save_external(model: onnx.ModelProto, weights: Mapping[str, OnnxValue], path: Path) -> None:
    with open(path, "wb") as stream:
        for name, value in progress(weights.items(), "Writing weights"):
            length = _byte_count(value)
            stream.write(bytes(-stream.tell() % (_PAGE if length >= _SMALLEST_MAPPED else 64)))
            tensor = tensor_header(name, value)
            tensor.data_location = onnx.TensorProto.EXTERNAL
            place = {"location": path.name, "offset": stream.tell(), "length": length}
            for key, text in place.items():
                tensor.external_data.add(key=key, value=str(text))
            model.graph.initializer.append(tensor)
            _write_values(stream, value)


def _write_model(
    stream: BinaryIO, model: onnx.ModelProto, weights: Mapping[str, OnnxValue]
) -> None:
    graph = model.graph.SerializeToString()
    model.ClearField("graph")
    heads = [_initializer_head(name, value) for name, value in weights.items()]
    length = len(graph) + sum(map(len, heads)) + sum(map(_byte_count, weights.values()))
    stream.write(model.SerializeToString() + field_head(_GRAPH, length) + graph)
    for head, value in zip(heads, weights.values()):
        stream.write(head)
        _write_values(stream, value)


def _initializer_head(name: str, value: OnnxValue) -> bytes:
    """All of an initializer that comes before its values."""
    length = _byte_count(value)
    tensor = tensor_header(name, value).SerializeToString() + field_head(_RAW_DATA, length)
    return field_head(_INITIALIZER, len(tensor) + length) + tensor


def _byte_count(value: OnnxValue) -> int:
    assert value.array is not None
    return value.array.nbytes


def _write_values(stream: BinaryIO, value: OnnxValue) -> None:
    assert value.array is not None
    stream.write(np.ascontiguousarray(value.array).reshape(-1).view(np.uint8).data)
