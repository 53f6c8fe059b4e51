"""`make proto-compare` does the same with TensorFlow itself."""

import subprocess
import sys

import pytest

# Registers a schema under TensorFlow's own file and package names.
THEIRS = """
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
file = descriptor_pb2.FileDescriptorProto(
    name="tensorflow/core/framework/graph.proto", package="tensorflow", syntax="proto3"
)
file.message_type.add(name="NodeDef").field.add(name="name", number=1, type=9, label=1)
file.message_type.add(name="GraphDef").field.add(
    name="node", number=1, type=11, label=3, type_name=".tensorflow.NodeDef"
)
added = descriptor_pool.Default().AddSerializedFile(file.SerializeToString())
Theirs = message_factory.GetMessageClass(added.message_types_by_name["GraphDef"])
"""
OURS = "import pbconv, pbconv.proto.saved_model_pb2\n"
USE = """
graph = pbconv.read_graph(Theirs(node=[{"name": "a"}]))
assert (graph.DESCRIPTOR.full_name, graph.node[0].name) == ("pbconv.GraphDef", "a")
"""


@pytest.mark.parametrize("imports", [OURS + THEIRS, THEIRS + OURS], ids=["before", "after"])
def test_our_schemas_load_beside_tensorflows(imports):
    subprocess.run([sys.executable, "-c", imports + USE], check=True)
