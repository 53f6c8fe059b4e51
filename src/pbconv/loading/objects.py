"""A TF2 SavedModel's object graph: which nodes its objects are, and which checkpoint keys."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from pbconv.base import dtypes
from pbconv.base.errors import PbconvError, UnsupportedError, printable
from pbconv.base.phrases import distinct
from pbconv.formats.tensors import decode_shape
from pbconv.graph import FuncRef, Graph, Node, Ref, ShapeAttr, Tensor
from pbconv.graph.attrs import to_bytes
from pbconv.graph.order import unused_name
from pbconv.kernel.state import ANONYMOUS
from pbconv.proto.checkpoint_pb2 import TrackableObjectGraph
from pbconv.proto.object_graph_pb2 import SavedObject
from pbconv.proto.saved_model_pb2 import MetaGraphDef
from pbconv.schema.functions import CALLS

_NAMED_TABLES = {
    f"Anonymous{kind}": f"{kind}V2"
    for kind in (
        "HashTable",
        "MutableHashTable",
        "MutableHashTableOfTensors",
        "MutableDenseHashTable",
    )
}
_MOST_NESTED = 16


class Objects:
    """It adds to `graph` the nodes that a traced function needs and the signatures do not."""

    def __init__(self, meta: MetaGraphDef, graph: Graph) -> None:
        self.saved = meta.object_graph_def
        self.graph = graph
        self.initializers: list[str] = []
        """Added nodes, which set up the added tables."""
        self._assets = meta.asset_file_def
        self._depth = 0
        # Such a node would make a new, empty resource on every run.
        graph.nodes.update({name: _named(n) for name, n in graph.nodes.items() if _is_anonymous(n)})

    @cached_property
    def tensors(self) -> dict[int, Ref]:
        """By id, the variables and tables that the graph passes to a function."""
        found = {}
        for node in self.graph.nodes.values():
            callee = node.attrs.get("f") if node.op in CALLS else None
            bound = self.bound_by(callee.name) if isinstance(callee, FuncRef) else ()
            for number, ref in zip(reversed(bound), reversed(node.inputs)):
                if self.kind(number) in ("variable", "resource") and ref.node in self.graph.nodes:
                    found[number] = ref
        return found

    @property
    def variables(self) -> dict[str, str]:
        """The nodes of the variables that functions take, by the names that they were given."""
        given = {number: found.variable.name for number, found in enumerate(self.saved.nodes)}
        used = {n: ref.node for n, ref in self.tensors.items() if self.kind(n) == "variable"}
        names = distinct({n: name or used[n] for n, name in given.items() if name or n in used})
        nodes = self.graph.nodes
        return {names[n]: node for n, node in used.items() if nodes[node].op == "VarHandleOp"}

    def at(self, number: int) -> SavedObject:
        """A missing object is an empty one."""
        return self.saved.nodes[number] if 0 <= number < len(self.saved.nodes) else SavedObject()

    def kind(self, number: int) -> str | None:
        kind: str | None = self.at(number).WhichOneof("kind")
        return kind

    def bound_by(self, function: str) -> Sequence[int]:
        """The objects that a function takes after its caller's own arguments."""
        known = self.saved.concrete_functions
        return known[function].bound_inputs if function in known else ()

    def traces(self, number: int) -> list[str]:
        """The library functions that an object stands for, if it is a function."""
        found = self.at(number)
        names = [
            *found.function.concrete_functions,
            found.bare_concrete_function.concrete_function_name,
        ]
        known = self.saved.concrete_functions
        return [name for name in names if name in known and name in self.graph.functions]

    def keys(self, checkpoint: TrackableObjectGraph) -> dict[int, list[str]]:
        """Each object's checkpoint keys. As in TensorFlow, children are paired by their names."""
        keys: dict[int, list[str]] = {}
        pairs = [(0, 0)]
        for ours, theirs in pairs:
            if ours in keys or not 0 <= theirs < len(checkpoint.nodes):
                continue
            stored = checkpoint.nodes[theirs]
            keys[ours] = [tensor.checkpoint_key for tensor in stored.attributes]
            children = dict(_children(stored))
            pairs += [
                (a, children[name]) for name, a in _children(self.at(ours)) if name in children
            ]
        return keys

    def has_own_restorer(self, number: int) -> bool:
        """Whether some object may restore this one in a way of its own."""
        return number in self._bound_by_restorers or self._has_registered_savers

    @cached_property
    def _bound_by_restorers(self) -> set[int]:
        saveables = [item for node in self.saved.nodes for item in node.saveable_objects.values()]
        functions = {name for item in saveables for name in self.traces(item.restore_function)}
        return {number for name in functions for number in self.bound_by(name)}

    @cached_property
    def _has_registered_savers(self) -> bool:
        return any(node.registered_saver for node in self.saved.nodes)

    def add(self, name: str, op: str, inputs: Sequence[Ref] = (), **attrs: Any) -> Ref:
        name = re.sub(r"[^A-Za-z0-9_./-]", "_", name[:200]).lstrip("_/-") or op
        name = unused_name(name, self.graph.nodes)
        self.graph.nodes[name] = Node(name, op, tuple(inputs), attrs)
        return Ref(name)

    def add_call(self, name: str, callee: str, args: Sequence[Ref] = ()) -> str:
        function = self.graph.functions[callee]
        inputs = [*args, *map(self._tensor, self.bound_by(callee))]
        types = tuple(function.body.nodes[arg].attrs["T"] for arg in function.args)
        attrs = {"Tin": types, "Tout": function.result_dtypes, "f": FuncRef(callee)}
        return self.add(name, "StatefulPartitionedCall", inputs, **attrs).node

    def _tensor(self, number: int) -> Ref:
        found, kind = self.at(number), self.kind(number)
        if kind == "constant":
            return Ref(found.constant.operation)
        if kind == "asset" and 0 <= found.asset.asset_file_def_index < len(self._assets):
            filename = self._assets[found.asset.asset_file_def_index].filename
            value = Tensor(np.array(to_bytes(filename), object), dtypes.STRING)
            return self.add("asset", "Const", value=value, dtype=dtypes.STRING)
        if number not in self.tensors:
            if kind == "variable":
                self.tensors[number] = self._add_variable(number)
            elif kind == "resource" and self._depth < _MOST_NESTED:
                self._add_resource(number)
            else:
                raise UnsupportedError(f"it captures object {number}, which pbconv cannot rebuild")
        return self.tensors[number]

    def _add_variable(self, number: int) -> Ref:
        saved = self.at(number).variable
        return self.add(
            saved.name or "Variable",
            "VarHandleOp",
            dtype=dtypes.from_enum(saved.dtype),
            shape=ShapeAttr(decode_shape(saved.shape)),
            shared_name=f"{saved.name} (object {number})",
        )

    def _add_resource(self, number: int) -> None:
        """The function that creates it is written out, so that its table is a node of the graph."""
        methods = {
            child.local_name: self.traces(child.node_id) for child in self.at(number).children
        }
        if not methods.get("_create_resource"):
            raise UnsupportedError(f"nothing creates the resource that is object {number}")
        self._depth += 1
        try:
            self.tensors[number] = self._write_out(
                methods["_create_resource"][0], f"object_{number}"
            )
            for callee in methods.get("_initialize", [])[:1]:
                self.initializers.append(self.add_call(f"object_{number}/initialize", callee))
        finally:
            self._depth -= 1

    def _write_out(self, callee: str, scope: str) -> Ref:
        function = self.graph.functions[callee]
        args = dict(zip(function.args, map(self._tensor, self.bound_by(callee))))
        nodes = {name: node for name, node in function.body.nodes.items() if name not in args}
        if len(function.results) != 1 or function.results[0].node not in nodes:
            raise PbconvError(printable(f"function {callee} does not create one resource"))
        names = {name: self.add(f"{scope}/{name}", "NoOp").node for name in nodes}

        def moved(ref: Ref) -> Ref:
            return args.get(ref.node) or Ref(names.get(ref.node, ref.node), ref.port)

        for name, node in nodes.items():
            copy = Node(names[name], node.op, tuple(map(moved, node.inputs)), node.attrs)
            self.graph.nodes[copy.name] = _named(copy) if _is_anonymous(copy) else copy
        result = function.results[0]
        returned = nodes[result.node]
        return moved(
            returned.inputs[0] if returned.op == "Identity" and returned.inputs else result
        )


def _children(node: Any) -> Iterator[tuple[object, int]]:
    """Of an object of either graph. An optimizer's slot goes by its name and its variable's id."""
    for child in node.children:
        yield child.local_name, child.node_id
    for slot in node.slot_variables:
        yield (slot.slot_name, slot.original_variable_node_id), slot.slot_variable_node_id


def _is_anonymous(node: Node) -> bool:
    return node.op in _NAMED_TABLES or node.attrs.get("shared_name") == ANONYMOUS


def _named(node: Node) -> Node:
    attrs: Mapping[str, Any] = {**node.attrs, "shared_name": node.name}
    return node.replace(op=_NAMED_TABLES.get(node.op, node.op), attrs=attrs)
