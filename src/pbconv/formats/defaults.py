"""Spelling out default attrs in a GraphDef, and leaving them out."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache

from pbconv.formats.attr_values import encode_attr
from pbconv.proto.graph_pb2 import AttrValue, GraphDef, NodeDef
from pbconv.schema import opdefs
from pbconv.schema.releases import HINTS, Release


def add_defaults(graph_def: GraphDef) -> None:
    """Give each node, in functions too, the attrs that it leaves to their defaults."""
    for node in _nodes_of_known_ops(graph_def):
        for name, default in _defaults(node.op).items():
            if name not in node.attr:
                node.attr[name].MergeFromString(default)


def strip_defaults(graph_def: GraphDef) -> None:
    """Remove each attr, in functions too, that is bit for bit its default."""
    for node in _nodes_of_known_ops(graph_def):
        for name, default in _defaults(node.op).items():
            if name in node.attr and _serialized(node.attr[name]) == default:
                del node.attr[name]


def is_default(op: str, name: str, value: AttrValue) -> bool:
    default = _defaults(op).get(name) if opdefs.find(op) else None
    return default is not None and default == _serialized(value)


def _nodes_of_known_ops(graph_def: GraphDef) -> Iterator[NodeDef]:
    return (node for node in _nodes(graph_def) if opdefs.find(node.op))


def _nodes(graph_def: GraphDef) -> Iterator[NodeDef]:
    for nodes in (graph_def.node, *(function.node_def for function in graph_def.library.function)):
        yield from nodes


@cache
def _defaults(op: str) -> dict[str, bytes]:
    found = {}
    for name, default in opdefs.get(op).defaults.items():
        value = AttrValue()
        encode_attr(default, value)
        found[name] = _serialized(value)
    return found


def _serialized(value: AttrValue) -> bytes:
    return value.SerializeToString(deterministic=True)


def spell_for(graph_def: GraphDef, release: Release) -> None:
    """Write each node as `release` would, where that changes no result.

    It drops the attrs that `release` lacks and that make no difference, spells out those for which
    it has another default, and clears the fields that its text parser would refuse.
    """
    _clear_newer_fields(graph_def, release)
    for node in _nodes_of_known_ops(graph_def):
        if node.op == "AddV2" and release.recorded < (2, 0):
            node.op = "Add"  # Builds for phones left the newer one out.
        if node.op in ("StatelessIf", "StatelessWhile") and release.recorded < (1, 15):
            node.op = node.op.removeprefix("Stateless")  # It lowers only these to Switch and Merge.
        defaults = _defaults(node.op)
        for name in release.attrs_lacking(node.op, list(node.attr)):
            is_default = name in defaults and _serialized(node.attr[name]) == defaults[name]
            if is_default or name in HINTS or name not in opdefs.get(node.op).attrs:
                del node.attr[name]
        for name in release.attrs_needed(node.op):
            if name in defaults and name not in node.attr:
                node.attr[name].MergeFromString(defaults[name])


def _clear_newer_fields(graph_def: GraphDef, release: Release) -> None:
    graph_def.ClearField("debug_info")
    for node in _nodes(graph_def):
        node.ClearField("experimental_debug_info")
        node.ClearField("experimental_type")
    for function in graph_def.library.function:
        signature = function.signature
        function.ClearField("arg_attr")
        function.ClearField("resource_arg_unique_id")
        signature.ClearField("is_distributed_communication")
        for arg in (*signature.input_arg, *signature.output_arg):
            arg.ClearField("handle_data")
            arg.ClearField("experimental_full_type")
        if release.recorded < (1, 15):  # It runs every stateful node of a function.
            function.ClearField("control_ret")
            signature.ClearField("control_output")
