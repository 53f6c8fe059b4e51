"""Compare pbconv's schemas with those of the installed TensorFlow, and list what differs.

Then check that the two work in one process, whichever is imported first.
"""

import importlib
import pkgutil
import subprocess
import sys

from google.protobuf import descriptor_pb2, descriptor_pool

import pbconv.proto

TENSORFLOW_MODULES = (
    "compiler.xla.xla_data_pb2",
    "core.example.example_pb2",
    "core.protobuf.saved_model_pb2",
    "core.protobuf.tensor_bundle_pb2",
    "core.util.saved_tensor_slice_pb2",
    "python.training.checkpoint_state_pb2",
)

TOGETHER = """
import {}, {}
from pbconv.proto import saved_model_pb2
with tensorflow.Graph().as_default() as graph:
    tensorflow.constant([1.5, 2.5], name="c")
    meta = tensorflow.compat.v1.train.export_meta_graph()
for theirs in (graph.as_graph_def(), meta):
    ours = pbconv.read_graph(theirs)
    assert tensorflow.compat.v1.GraphDef.FromString(ours.SerializeToString()).node[0].name == "c"
assert pbconv.load(graph.as_graph_def()).run({{}}, ["c"])["c"].tolist() == [1.5, 2.5]
"""


def messages_and_enums(messages, enums):
    yield from enums
    for message in messages:
        yield message
        yield from messages_and_enums(message.nested_types, message.enum_types)


def members(descriptor):
    """Everything about each field or enum value that shows in text or on the wire."""
    if hasattr(descriptor, "values"):
        return {value.name: value.number for value in descriptor.values}
    return {
        field.name: {
            "number": field.number,
            "type": descriptor_pb2.FieldDescriptorProto.Type.Name(field.type),
            "of": (held := field.message_type or field.enum_type)
            and held.full_name.partition(".")[2],
            "repeated": field.is_repeated,
            "packed": field.is_packed,
            "presence": field.has_presence,
            "oneof": field.containing_oneof and field.containing_oneof.name,
        }
        for field in descriptor.fields
    }


def differences(ours):
    pool = descriptor_pool.Default()
    find = pool.FindEnumTypeByName if hasattr(ours, "values") else pool.FindMessageTypeByName
    name = ours.full_name.removeprefix("pbconv.")
    package = "xla" if ours.file.name.endswith("xla.proto") else "tensorflow"
    try:
        here, there = members(ours), members(find(f"{package}.{name}"))
    except KeyError:
        yield f"{name}: TensorFlow has no such type"
        return
    for member in here | there:
        if here.get(member) != there.get(member):
            yield f"{name}.{member}: {here.get(member)} here, {there.get(member)} in TensorFlow"


def main():
    for name in TENSORFLOW_MODULES:
        importlib.import_module(f"tensorflow.{name}")
    types = []
    for module in pkgutil.iter_modules(pbconv.proto.__path__):
        if module.name == "onnx_pb2":  # The tests of the ONNX exporter check this one.
            continue
        file = importlib.import_module(f"pbconv.proto.{module.name}").DESCRIPTOR
        types += messages_and_enums(
            file.message_types_by_name.values(), file.enum_types_by_name.values()
        )
    if found := [line for ours in types for line in differences(ours)]:
        sys.exit("\n".join(found))
    print(f"all {len(types)} messages and enums are the same as TensorFlow's")
    for order in (("pbconv", "tensorflow"), ("tensorflow", "pbconv")):
        subprocess.run([sys.executable, "-c", TOGETHER.format(*order)], check=True)
        print(f"{order[0]} can be imported before {order[1]}")


if __name__ == "__main__":
    main()
