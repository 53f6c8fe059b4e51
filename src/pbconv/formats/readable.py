"""Small constants as lists of numbers, so that a text graph can be edited by hand."""

from __future__ import annotations

import math

import numpy as np

from pbconv.base.dtypes import Array
from pbconv.formats.tensors import StoredTensor
from pbconv.proto.graph_pb2 import GraphDef
from pbconv.proto.tensor_pb2 import TensorProto

MOST_VALUES = 256
# The 16-bit floats are left out, since their field holds bits and not numbers.
_FIELDS = {
    "float32": "float_val",
    "float64": "double_val",
    "int64": "int64_val",
    "uint32": "uint32_val",
    "uint64": "uint64_val",
    "bool": "bool_val",
    "complex64": "scomplex_val",
    "complex128": "dcomplex_val",
    **dict.fromkeys(["int8", "int16", "int32", "uint8", "uint16"], "int_val"),
}


def spell_out_constants(graph_def: GraphDef) -> None:
    """In functions too. Every value stays as it is, bit for bit."""
    for nodes in (graph_def.node, *(function.node_def for function in graph_def.library.function)):
        for node in nodes:
            for value in node.attr.values():
                if value.HasField("tensor"):
                    _spell_out(value.tensor)


def _spell_out(proto: TensorProto) -> None:
    tensor = StoredTensor(proto)
    field = _FIELDS.get(tensor.dtype.name)
    is_small = len(tensor.shape) <= 32 and 0 < math.prod(tensor.shape) <= MOST_VALUES
    if not field or not is_small or not proto.tensor_content or tensor.fault():
        return
    values = tensor.stored_values()
    if values.dtype.kind == "c":
        values = values.view(values.real.dtype)
    if values.dtype.kind == "f" and _text_may_change(values):
        return
    proto.ClearField("tensor_content")
    getattr(proto, field)[:] = values.tolist()


def _text_may_change(values: Array) -> bool:
    """Text drops a NaN's payload, and TensorFlow may read a denormal as zero."""
    is_denormal = (values != 0) & (np.abs(values) < np.finfo(values.dtype).smallest_normal)
    return bool((np.isnan(values) | is_denormal).any())
