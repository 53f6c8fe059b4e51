"""Lists of equal-shaped items as plain tensors, through loops, branches and calls.

Reading an item becomes a GatherV2 with a scalar index, and writing one a TensorScatterUpdate. A
list that nothing reads becomes a scalar that is only passed on. It is assumed that the graph runs:
one that would fail, as by pushing onto a full list, may then give a result.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

from pbconv.base import dtypes
from pbconv.base.dtypes import DType
from pbconv.graph import FuncRef, Function, Graph, Node, Ref, ShapeAttr
from pbconv.graph.fresh_names import Names
from pbconv.graph.order import ancestors
from pbconv.graph.subgraph import FEEDABLE
from pbconv.infer.calls import CASES, IFS, WHILES
from pbconv.infer.forward import Inference, Inferred
from pbconv.kernel.facts import Fact
from pbconv.ops.state.list_facts import elements_of
from pbconv.passes.control_flow.list_families import (
    COPIES,
    Family,
    Site,
    find_families,
    list_of,
    outputs_of,
)
from pbconv.passes.control_flow.list_ops import ListOps
from pbconv.rewrite.builder import Builder, Value
from pbconv.rewrite.editor import as_constant
from pbconv.rewrite.library import GrowingLibrary
from pbconv.rewrite.nodes import copy_of
from pbconv.schema.functions import Functions, Instance
from pbconv.schema.op_sets import LIST_MAKERS


def lists_to_tensors(function: Function, args: Sequence[Fact] = ()) -> Function:
    """Of a sound, normalized function. The result holds only for arguments that fit `args`.

    Nodes keep their names, and `body.functions` has the new functions too. If no list can be a
    tensor, the same function comes back.
    """
    functions = Functions(function.body.functions)
    bodies = (found.function.body for found in functions.reachable(Instance(function, [], set())))
    if not any(node.op in LIST_MAKERS for body in bodies for node in body.nodes.values()):
        return function
    root = find_families(function, args, functions)
    library = GrowingLibrary(function.body.functions, function.body.producer)
    nodes = _Rewriting(root, library, Inference(functions)).nodes()
    if nodes is None:
        return function
    return dataclasses.replace(function, body=Graph(nodes, library, function.body.producer))


class _Rewriting:
    def __init__(self, site: Site, library: GrowingLibrary, inference: Inference) -> None:
        self._site = site
        self._library = library
        self._inference = inference
        self._inferred = Inferred(dict(site.inferred.facts))
        self._names = Names(site.function.body.nodes)
        self._nodes: dict[str, Node] = {}

    def nodes(self) -> dict[str, Node] | None:
        """The function's new nodes, or None if it stays as it is."""
        function = self._site.function
        old = function.body.nodes
        for name, node in old.items():
            self._inferred.facts[name] = tuple(map(self._fact, outputs_of(node)))
            self._nodes[name] = self._rewritten(node)
        if all(self._nodes[name] is node for name, node in old.items()):
            return None
        ends = [*function.args, *function.control_results, *(r.node for r in function.results)]
        ends += [name for name, node in old.items() if node.op in FEEDABLE]
        needed = ancestors(self._nodes, ends)
        return {name: node for name, node in self._nodes.items() if name in needed}

    def _fact(self, ref: Ref) -> Fact:
        fact, family = self._site.inferred[ref], self._site.family(ref)
        if family is None or family.stays:
            return fact
        if not family.is_read:
            return Fact(dtypes.INT32, ())
        return Fact(family.dtype, (elements_of(fact).length, *(family.element or ())))

    def _types(self, refs: Sequence[Ref]) -> tuple[DType | None, ...]:
        return tuple(self._inferred[ref].dtype for ref in refs)

    def _rewritten(self, node: Node) -> Node:
        family = list_of(self._site, node)
        if family and not family.stays:
            return self._without_list(node, family)
        if node.name in self._site.callees:
            return self._call(node)
        if node.op != "_Arg" and node.op not in COPIES:
            return node
        if (types := self._types(outputs_of(node))) == node.dtypes:
            return node
        if node.op == "_Arg":
            return node.replace(attrs={**node.attrs, "T": types[0]}, dtypes=types)
        return copy_of(node.name, node.inputs, types, node.controls)

    def _without_list(self, node: Node, family: Family) -> Node:
        b = Builder(node.name, self._place)

        def value(ref: Ref) -> Value:
            return Value(b, ref, self._inferred[ref])

        if family.is_read:
            made = [found.ref for found in ListOps(b, node, self._site, family, value).outputs()]
        elif node.inputs and self._site.family(node.inputs[0]) is family:
            made = [node.inputs[0]]
        else:
            made = [b.constant(0).ref]
        return copy_of(node.name, made, self._types(made), node.controls)

    def _place(self, node: Node, _inputs: Sequence[Fact]) -> list[tuple[Ref, Fact]]:
        node = node.replace(name=self._names.new(node.name))
        self._inference.update(node, self._inferred)
        facts = self._inferred.facts[node.name]
        if len(facts) == 1 and facts[0].constant:
            node = as_constant(node, facts[0].constant)
        self._nodes[node.name] = node
        return list(zip(outputs_of(node), facts))

    def _call(self, node: Node) -> Node:
        if node.op in WHILES:
            places = ["cond", "body"]
        elif node.op in IFS:
            places = ["else_branch", "then_branch"]
        else:
            places = [] if node.op in CASES else ["f"]
        old = [node.attrs[place] for place in places] or list(node.attrs["branches"])
        new = list(map(self._callee, self._site.callees[node.name], old))
        if new == old:
            return node
        attrs: dict[str, Any] = dict(zip(places, new)) or {"branches": tuple(new)}
        types = self._types(outputs_of(node))
        if node.op in WHILES:
            attrs["T"] = types
        else:
            passed = node.inputs[1:] if node.op in IFS | CASES else node.inputs
            attrs.update(Tin=self._types(passed), Tout=types)
        if node.op in WHILES | IFS | CASES:
            recorded = node.attrs["output_shapes"] or [ShapeAttr(None)] * len(types)
            attrs["output_shapes"] = tuple(
                shape if before is after else ShapeAttr(None)
                for shape, before, after in zip(recorded, node.dtypes or (), types)
            )
        kept = {name: value for name, value in node.attrs.items() if name != "_output_shapes"}
        return node.replace(attrs=kept | attrs, dtypes=types)

    def _callee(self, site: Site, old: FuncRef) -> FuncRef:
        nodes = _Rewriting(site, self._library, self._inference).nodes()
        if nodes is None:
            return old
        return self._library.define(old.name, nodes, site.function.args, site.function.results)
