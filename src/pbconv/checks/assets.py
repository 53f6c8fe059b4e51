"""Whether a file name in a graph can only be that of one of the model's own assets."""

from __future__ import annotations

from collections import defaultdict
from pathlib import PurePosixPath

from pbconv.base.errors import PbconvError
from pbconv.formats.saved_model import asset_files
from pbconv.graph import Graph, Node, Ref
from pbconv.loading.opening import Opened
from pbconv.schema.functions import CALLS

Tensor = tuple[str | None, Ref]
"""Its function, if it is in one, and its name there."""

_HARMLESS_USES = ("ReadVariableOp", "VarIsInitializedOp")


class AssetPaths:
    """TF1 feeds an asset's path to a constant. TF2 also passes it through a variable and calls."""

    def __init__(self, opened: Opened) -> None:
        self._graph = graph = opened.graph
        try:
            files = asset_files(opened.meta_graph) if opened.meta_graph else {}
        except PbconvError:
            files = {}
        self._fed = {Ref.parse(tensor) for tensor, file in files.items() if _stays_inside(file)}
        self._callers: dict[str, list[tuple[str | None, Node]]] = defaultdict(list)
        for function in (None, *graph.functions):
            for node in self._body(function).nodes.values():
                for callee in node.may_call():
                    self._callers[callee].append((function, node))

    def is_asset(self, function: str | None, ref: Ref) -> bool:
        pending, seen, is_found = [(function, ref)], set(), False
        while pending:
            if (tensor := pending.pop()) in seen:
                continue
            seen.add(tensor)
            if tensor[0] is None and tensor[1] in self._fed:
                is_found = True
            elif sources := self._sources(*tensor):
                pending += sources
            else:
                return False
        return is_found

    def _body(self, function: str | None) -> Graph:
        return self._graph if function is None else self._graph.functions[function].body

    def _sources(self, function: str | None, ref: Ref) -> list[Tensor]:
        """All the tensors that this one may be a copy of; none if it may be anything else."""
        node = self._body(function).nodes.get(ref.node)
        if node is None:
            return []
        if node.op == "Identity":
            return [(function, source) for source in node.inputs]
        if function is not None and ref.node in (args := self._graph.functions[function].args):
            callers = self._callers[function]
            if all(call.op in CALLS and len(call.inputs) == len(args) for _, call in callers):
                return [(outer, call.inputs[args.index(ref.node)]) for outer, call in callers]
        if function is None and node.op == "ReadVariableOp" and node.inputs:
            return self._assigned(node.inputs[0])
        return []

    def _assigned(self, handle: Ref) -> list[Tensor]:
        variable = self._graph.nodes.get(handle.node)
        if variable is None or variable.op != "VarHandleOp":
            return []
        bodies = [self._body(function) for function in (None, *self._graph.functions)]
        aliases = [
            node
            for body in bodies
            for node in body.nodes.values()
            if node.op == "VarHandleOp" and _shared_name(node) == _shared_name(variable)
        ]
        users = [
            node
            for node in self._graph.nodes.values()
            if handle in node.inputs and node.op not in _HARMLESS_USES
        ]
        if len(aliases) > 1 or any(node.op != "AssignVariableOp" for node in users):
            return []
        return [(None, node.inputs[-1]) for node in users]


def _shared_name(node: Node) -> object:
    return node.attrs.get("shared_name") or node.name


def _stays_inside(file: str) -> bool:
    path = PurePosixPath(file.replace("\\", "/"))
    return not path.is_absolute() and ".." not in path.parts and ":" not in file
