"""A file of StableHLO as a GraphDef: placeholders, and an XlaCallModule that holds the module."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from pbconv.base.dtypes import DType
from pbconv.base.errors import UnsupportedError, printable
from pbconv.formats.document import Endpoints
from pbconv.formats.graphdef import encode_graph
from pbconv.formats.mlir.types import Type
from pbconv.formats.stablehlo.parsing import Module
from pbconv.graph import Graph, Node, Ref, ShapeAttr
from pbconv.graph.attrs import to_text
from pbconv.graph.fresh_names import Names
from pbconv.proto.graph_pb2 import GraphDef

ENTRY = "_entry_function"
"""The attr that names the function to call, where that is not main."""
_PRODUCER = 1286
_CALL_VERSION = 9


def as_graph(text: bytes, module: Module, entry: str) -> tuple[GraphDef, Endpoints]:
    """Inputs and outputs have the names that pbconv's export or JAX's locations give them."""
    function, names = module.functions[entry], Names(())
    arguments = module.body(entry).arguments
    results = function.attrs["function_type"].results
    nodes: list[Node] = []
    inputs: dict[str, str] = {}
    outputs: dict[str, str] = {}

    def new(key: str, ends: dict[str, str]) -> str:
        name = names.new(re.sub(r"[^A-Za-z0-9./]+", "_", key).strip("_/") or "tensor")
        ends[Names(ends).new(key)] = name
        return name

    for index, argument in enumerate(arguments):
        own = _attrs_of(function.attrs.get("arg_attrs"), index)
        if own.get("jax.global_constant") == "_platform_index":
            message = "it is for several platforms, and does not say which is the CPU"
            raise UnsupportedError(f"{message}; export it for one, or as a SavedModel")
        key = own.get("pbconv.name") or module.parser.name_at(argument.location) or f"arg{index}"
        attrs = {"dtype": _dtype(argument.type), "shape": ShapeAttr(argument.type.shape)}
        nodes.append(Node(new(str(key), inputs), "Placeholder", (), attrs))
    keys = [_attrs_of(function.attrs.get("res_attrs"), at) for at in range(len(results))]
    ends = [
        new(str(own.get("pbconv.name", f"output_{at}")), outputs) for at, own in enumerate(keys)
    ]
    call_attrs = {
        "module": to_text(text),
        "version": _CALL_VERSION,
        "platforms": ("CPU",),
        "Tin": tuple(node.attrs["dtype"] for node in nodes),
        "Tout": tuple(map(_dtype, results)),
        "Sout": tuple(ShapeAttr(result.shape) for result in results),
        **({} if entry == "main" else {ENTRY: entry}),
    }
    call = Node(names.new("main"), "XlaCallModule", tuple(Ref(n.name) for n in nodes), call_attrs)
    nodes.append(call)
    for port, (name, result) in enumerate(zip(ends, results)):
        nodes.append(Node(name, "Identity", (Ref(call.name, port),), {"T": _dtype(result)}))
    graph = Graph({node.name: node for node in nodes}, producer=_PRODUCER)
    return encode_graph(graph), (inputs, outputs)


def _attrs_of(listed: Sequence[dict[str, Any]] | None, index: int) -> dict[str, Any]:
    return listed[index] if listed else {}


def _dtype(declared: Type) -> DType:
    if declared.dtype is None:
        raise UnsupportedError(printable(f"TensorFlow has no tensors of {declared.element}"))
    return declared.dtype
