"""Graphs as plain Python, with no knowledge of protobuf or of what ops mean."""

from pbconv.graph.attrs import AttrParameter, FuncRef, Malformed, ShapeAttr, Tensor
from pbconv.graph.nodes import Function, Graph, Node, Ref

__all__ = [
    "AttrParameter",
    "FuncRef",
    "Function",
    "Graph",
    "Malformed",
    "Node",
    "Ref",
    "ShapeAttr",
    "Tensor",
]
