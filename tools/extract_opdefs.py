"""Write the signature of every op that TensorFlow registers to src/pbconv/schema/opdefs.tsv."""

import json
from pathlib import Path

import tensorflow as tf
from tensorflow.core.framework import op_def_pb2
from tensorflow.python.client import pywrap_tf_session

from pbconv.base import dtypes

TARGET = Path(__file__).resolve().parent.parent / "src/pbconv/schema/opdefs.tsv"
FIELDS = {"string": "s", "int": "i", "float": "f", "bool": "b"}


def plain(kind, value):
    if kind == "string":
        return value.decode()
    if kind == "type":
        return dtypes.from_enum(value).name
    if kind == "shape":
        return None if value.unknown_rank else [None if d.size < 0 else d.size for d in value.dim]
    if kind == "func":
        return value.name
    if kind == "tensor":
        return [dtypes.from_enum(value.dtype).name, tf.make_ndarray(value).tolist()]
    return value


def listed(kind, value):
    return [plain(kind, item) for item in getattr(value.list, FIELDS.get(kind, kind))]


def attr_spec(attr):
    kind = attr.type.removeprefix("list(").removesuffix(")")
    spec = {"name": attr.name, "type": attr.type}
    if attr.HasField("default_value") and kind == attr.type:
        spec["default"] = plain(kind, getattr(attr.default_value, FIELDS.get(kind, kind)))
    elif attr.HasField("default_value"):
        spec["default"] = listed(kind, attr.default_value)
    if attr.has_minimum:
        spec["minimum"] = attr.minimum
    if attr.HasField("allowed_values"):
        spec["allowed"] = listed(kind, attr.allowed_values)
    return spec


def arg_spec(arg):
    spec = {"name": arg.name, "dtype": arg.type and dtypes.from_enum(arg.type).name}
    for field in ("type_attr", "number_attr", "type_list_attr", "is_ref"):
        spec[field] = getattr(arg, field)
    return {key: value for key, value in spec.items() if value}


def op_spec(op):
    spec = {
        "inputs": [arg_spec(arg) for arg in op.input_arg],
        "outputs": [arg_spec(arg) for arg in op.output_arg],
        "attrs": [attr_spec(attr) for attr in op.attr],
        "stateful": op.is_stateful,
        "retired": op.deprecation.version,
    }
    return {key: value for key, value in spec.items() if value}


def main():
    wire = pywrap_tf_session.TF_GetBuffer(pywrap_tf_session.TF_GetAllOpList())
    ops = sorted(op_def_pb2.OpList.FromString(wire).op, key=lambda op: op.name)
    rows = [f"{op.name}\t{json.dumps(op_spec(op), separators=(',', ':'))}\n" for op in ops]
    TARGET.write_text("".join(rows), newline="\n")
    print(f"{len(rows)} ops from TensorFlow {tf.__version__}")


if __name__ == "__main__":
    main()
