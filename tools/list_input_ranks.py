"""Write checks/input_ranks.tsv: the inputs that TensorFlow's importer takes at only one rank.

Each op is imported with inputs of unknown shape, and then with one of them at each rank in turn.
Only scalars and vectors are listed, because higher ranks often depend on attrs.
"""

import re
from pathlib import Path

import tensorflow as tf
from aborts import ABORTED, surviving
from tensorflow.python.framework import op_def_registry

from pbconv.schema import opdefs

TARGET = Path(__file__).resolve().parent.parent / "src/pbconv/checks/input_ranks.tsv"
RANKS = range(5)
HANDLES = tf.resource.as_datatype_enum, tf.variant.as_datatype_enum
SETS_RANKS = re.compile("axis|rank|dim|layout|format")


def with_attrs(op_def):
    node = tf.compat.v1.NodeDef(name="node", op=op_def.name)
    for attr in op_def.attr:
        value, allowed = node.attr[attr.name], attr.allowed_values.list
        if attr.HasField("default_value"):
            value.CopyFrom(attr.default_value)
        elif attr.type == "type":
            value.type = allowed.type[0] if allowed.type else tf.float32.as_datatype_enum
        elif attr.type == "list(type)":
            value.list.type.append(allowed.type[0] if allowed.type else tf.float32.as_datatype_enum)
        elif attr.type == "list(shape)":
            value.list.shape.add(unknown_rank=True)
        elif attr.type == "shape":
            value.shape.unknown_rank = True
        elif attr.type == "string":
            value.s = allowed.s[0] if allowed.s else b""
        elif attr.type == "int":
            value.i = max(attr.minimum, 1)
        elif attr.type in ("float", "bool"):
            setattr(value, attr.type[0], 0)
    return node


def is_imported(op_def, wanted=None, rank=None):
    graph, node = tf.compat.v1.GraphDef(), with_attrs(op_def)
    graph.versions.producer = tf.version.GRAPH_DEF_VERSION
    for arg in op_def.input_arg:
        if arg.type_list_attr:
            types = node.attr[arg.type_list_attr].list.type
        else:
            count = node.attr[arg.number_attr].i if arg.number_attr else 1
            types = [arg.type or node.attr[arg.type_attr].type] * count
        for dtype in types:
            op = "VariableV2" if arg.is_ref else "Placeholder"
            source = graph.node.add(name=f"x{len(graph.node)}", op=op)
            source.attr["dtype"].type = dtype
            shape = tf.TensorShape([None] * rank if arg.name == wanted else None)
            source.attr["shape"].shape.CopyFrom(shape.as_proto())
            node.input.append(source.name)
    graph.node.append(node)
    try:
        with tf.Graph().as_default():
            tf.import_graph_def(graph, name="")
    except (ValueError, tf.errors.OpError):
        return False
    return True


def row(op_def):
    if any(attr.type == "shape" or SETS_RANKS.search(attr.name) for attr in op_def.attr):
        return ""
    found = []
    for arg in op_def.input_arg if is_imported(op_def) else ():
        # An element_shape may also be the constant -1, which no placeholder shows.
        if arg.name.endswith(("handle", "element_shape")) or arg.type in HANDLES:
            continue
        if not (arg.number_attr or arg.type_list_attr or is_imported(op_def, arg.name, 2)):
            taken = [rank for rank in RANKS if rank != 2 and is_imported(op_def, arg.name, rank)]
            found += [f"{arg.name}={taken[0]}"] if taken in ([0], [1]) else []
    return f"{op_def.name}\t{' '.join(found)}\n" if found else ""


if __name__ == "__main__":
    known = [op_def_registry.get(name) for name in opdefs.names() if name[0] != "_"]
    rows = [found for found in surviving(row, filter(None, known)) if found != ABORTED]
    TARGET.write_text("".join(rows), "ascii", newline="\n")
