"""Functions that only stand in for an op of TensorFlow Lite.

The TF2 Object Detection API ends a model with a function that returns zeros. Its `_implements`
attr tells TensorFlow's converter which op to put there, and with which attrs.
"""

from __future__ import annotations

from pbconv.proto.graph_pb2 import GraphDef
from pbconv.schema import opdefs
from pbconv.schema.foreign_ops import TFLITE_OPS


def replace_stand_ins(proto: GraphDef) -> None:
    """Make the op the body of each. The normalizer reports inputs or results that do not fit it."""
    for function in proto.library.function:
        marker = function.attr.get("_implements")
        if marker is None or (op := marker.func.name) not in TFLITE_OPS:
            continue
        op_def, signature = opdefs.get(op), function.signature
        _forget_shapes(proto)
        del function.node_def[:], signature.control_output[:]
        function.control_ret.clear()
        node = function.node_def.add(name=op, op=op, input=[x.name for x in signature.input_arg])
        for name in sorted(op_def.attrs.keys() & marker.func.attr.keys()):
            node.attr[name].CopyFrom(marker.func.attr[name])
        for result, output in zip(signature.output_arg, op_def.outputs):
            function.ret[result.name] = f"{op}:{output.name}:0"


def _forget_shapes(proto: GraphDef) -> None:
    """What follows from a stand-in was recorded with the shapes of its zeros."""
    for nodes in (proto.node, *(function.node_def for function in proto.library.function)):
        for node in nodes:
            if node.input and "_output_shapes" in node.attr:
                del node.attr["_output_shapes"]
