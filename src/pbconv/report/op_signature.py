"""One op's inputs, outputs and attrs, with a node to paste into a text graph."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from pbconv.base import dtypes
from pbconv.formats.attr_values import encode_attr
from pbconv.formats.text.layout import formatted
from pbconv.formats.text.printing import Printout
from pbconv.graph.attrs import FuncRef, ShapeAttr, show
from pbconv.kernel import registry
from pbconv.proto.graph_pb2 import GraphDef
from pbconv.report.text import table
from pbconv.schema.opdefs import Arg, Attr, OpDef
from pbconv.schema.window import SPATIAL_RANKS

_STAND_INS: dict[str, Any] = {
    "string": "",
    "bool": False,
    "float": 0.0,
    "shape": ShapeAttr(None),
    "func": FuncRef("function"),
}


def signature_of(op_def: OpDef) -> dict[str, Any]:
    return {
        "name": op_def.name,
        "runs": op_def.name in {*registry.all_ops(), *registry.CONTROL_FLOW},
        "inputs": [{"name": arg.name, "type": _type_of(arg)} for arg in op_def.inputs],
        "outputs": [{"name": arg.name, "type": _type_of(arg)} for arg in op_def.outputs],
        "attributes": [
            {
                "name": attr.name,
                "type": attr.type,
                "default": None if attr.default is None else show(attr.default),
                "allowed": attr.allowed and [show(value) for value in attr.allowed],
                "minimum": attr.minimum,
            }
            for attr in op_def.attrs.values()
        ],
        "node": _node(op_def),
    }


def signature_lines(signature: dict[str, Any]) -> Iterator[str]:
    yield signature["name"] + (
        "" if signature["runs"] else " (pbconv checks it, but cannot run it)"
    )
    for part in ("inputs", "outputs"):
        if signature[part]:
            yield from ("", part.title())
            yield from table([(arg["name"], arg["type"]) for arg in signature[part]], indent="  ")
    if attrs := signature["attributes"]:
        rows = [(a["name"], a["type"], a["default"] or "required", _allowed(a)) for a in attrs]
        yield from ("", "Attrs")
        yield from table(rows, ("name", "type", "default", "allowed"), indent="  ")
    yield from ("", *signature["node"].splitlines())


def _allowed(attr: dict[str, Any]) -> str:
    least = f"at least {attr['minimum']}" if attr["minimum"] else ""
    least += " long" if least and attr["type"] != "int" else ""
    return "; ".join(filter(None, [", ".join(attr["allowed"] or ()), least]))


def _type_of(arg: Arg) -> str:
    kind = str(arg.dtype or arg.type_attr or f"one for each of {arg.type_list_attr}")
    return f"{arg.number_attr} x " * bool(arg.number_attr) + kind + " (reference)" * arg.is_ref


def _node(op_def: OpDef) -> str:
    """It has the attrs without a default, and those that give types. Its inputs are stand-ins."""
    graph = GraphDef()
    node = graph.node.add(name=op_def.name.lower().lstrip("_"), op=op_def.name)
    values = {}
    for name, attr in op_def.attrs.items():
        if attr.type == "tensor" and attr.default is None:
            tensor: Any = node.attr[name].tensor
            tensor.dtype, tensor.float_val[:] = dtypes.FLOAT32.enum, [0]
            tensor.tensor_shape.SetInParent()
        elif attr.default is None or attr.type == "type":
            values[name] = _example(op_def, attr) if attr.default is None else attr.default
            encode_attr(values[name], node.attr[name])
    for arg in op_def.inputs:
        count = arg.length(op_def.defaults | values) or 0
        node.input.extend([f"{arg.name}_{i}" for i in range(count)] if arg.is_list else [arg.name])
    return formatted(b"".join(Printout(graph)), compact=True).decode()


def _example(op_def: OpDef, attr: Attr) -> Any:
    kind = attr.type.removeprefix("list(").removesuffix(")")
    if kind == "type":
        allowed = attr.allowed or [dtypes.FLOAT32]
        item = dtypes.FLOAT32 if dtypes.FLOAT32 in allowed else allowed[0]
    elif kind == "int":
        item = max(attr.minimum or 1, 1) if kind == attr.type else 1
    else:
        item = attr.allowed[0] if attr.allowed else _STAND_INS.get(kind)
    if kind == attr.type:
        return item
    is_window = kind == "int" and op_def.name in SPATIAL_RANKS
    count = SPATIAL_RANKS[op_def.name] + 2 if is_window else max(attr.minimum or 1, 1)
    return () if item is None else (item,) * count
