"""A graph with placeholders for its large constants, which is small enough to read."""

from __future__ import annotations

import math
import zlib

from pbconv.formats.readable import MOST_VALUES
from pbconv.proto.graph_pb2 import GraphDef, NodeDef

_MOST_BYTES = 2**13
"""A few strings can be large too."""


def remove_weights(graph_def: GraphDef) -> None:
    """In functions too. Each placeholder keeps a checksum, so that a diff shows new weights."""
    for nodes in (graph_def.node, *(function.node_def for function in graph_def.library.function)):
        for node in nodes:
            if node.op == "Const" and "value" in node.attr:
                _remove_if_large(node)


def _remove_if_large(node: NodeDef) -> None:
    tensor = node.attr["value"].tensor
    stored = tensor.SerializeToString(deterministic=True)
    count = math.prod(dim.size for dim in tensor.tensor_shape.dim[:255])
    if count <= MOST_VALUES and len(stored) <= _MOST_BYTES:
        return
    node.op = "Placeholder"
    if "dtype" not in node.attr:
        node.attr["dtype"].type = tensor.dtype
    node.attr["shape"].shape.SetInParent()
    node.attr["shape"].shape.CopyFrom(tensor.tensor_shape)
    node.attr["_weights_crc32"].s = b"%08x" % zlib.crc32(stored)
    del node.attr["value"]
