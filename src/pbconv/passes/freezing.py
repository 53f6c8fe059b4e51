"""Turning a loaded model's variables into constants, and its tables into ones that fill themselves.

Each variable is first taken to keep its value. If no op that could change one is left once the
dead branches are gone, that was right.
"""

from __future__ import annotations

import dataclasses
from collections import ChainMap, Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, cast

import numpy as np

from pbconv.base import dtypes, limits
from pbconv.base.dtypes import DType
from pbconv.base.errors import PbconvError, UnsupportedError, printable
from pbconv.graph import FuncRef, Function, Graph, Node, Ref, ShapeAttr, Tensor
from pbconv.graph.order import TF1_CONTROL_FLOW, unused_name
from pbconv.graph.subgraph import VARIABLES
from pbconv.infer.calls import CASES, IFS, WHILES
from pbconv.infer.forward import Inferred
from pbconv.kernel import registry
from pbconv.kernel.facts import Fact
from pbconv.kernel.state import State, Variable, resource_key
from pbconv.ops.state.tables import Table
from pbconv.passes.pipelines import for_freezing
from pbconv.passes.variables import settle_variables, variable_of
from pbconv.rewrite.editor import as_constant, as_identity
from pbconv.rewrite.passes import Pass, Rewriter
from pbconv.schema import opdefs
from pbconv.schema.functions import Functions
from pbconv.schema.op_sets import TABLE_FILLERS, TABLES

_FORWARDING = TF1_CONTROL_FLOW | {
    "Identity",
    "IdentityN",
    "RefIdentity",
    "StopGradient",
    "TPUReplicatedInput",
}
_ON_VALUES = {"ResourceGatherNd": "GatherNd", "VariableShape": "Shape"}
_TABLE_WRITERS = {
    *("LookupTableInsert", "LookupTableInsertV2", "LookupTableRemoveV2"),
    *("InitializeTableFromTextFile", "InitializeTableFromTextFileV2", "InitializeTableFromDataset"),
}


class Freezer:
    def __init__(self, functions: Functions, state: State) -> None:
        self.clones: dict[str, Function] = {}
        """The frozen forms of the functions, in which values take the place of handles."""
        self.applied: Counter[str] = Counter()
        self._functions = functions
        self._state = state
        self._library = ChainMap(self.clones, cast("dict[str, Function]", functions.library))
        self._frozen_functions = Functions(self._library)
        self._names: dict[Hashable, str] = {}
        self._depth = 0

    def frozen(
        self, function: Function, args: Sequence[Fact] = (), keep: Sequence[str] = ()
    ) -> Function:
        """`args` holds the variables that the function is given, as constants."""
        rewriter = Rewriter(function, self._functions, args, keep=keep)
        for_freezing(rewriter, self._settled, Pass("replace_handles", self._replace_handles))
        self.applied += rewriter.applied
        return rewriter.function

    def _replace_handles(self, rewriter: Rewriter) -> None:
        function, inferred = rewriter.function, rewriter.inferred
        nodes: dict[str, Node] = {}
        names = ChainMap(nodes, function.body.nodes)
        frozen_already = self._tables_filled_within(function.body.nodes)
        for name, node in function.body.nodes.items():
            parts = [node] if name in frozen_already else self._lowered(node, inferred, names)
            nodes |= {part.name: part for part in parts}
        types = _types([inferred[ref] for ref in function.results], function.result_dtypes)
        body = Graph(nodes, self._library, function.body.producer)
        function = dataclasses.replace(function, body=body, result_dtypes=types, parameters={})
        rewriter.args = ()  # They were facts about handles.
        rewriter.replace(function, self._frozen_functions)

    def _settled(self, function: Function) -> Function:
        old = function.body.nodes
        function = settle_variables(function, self._state)
        changed = sum(node is not old[name] for name, node in function.body.nodes.items())
        self.applied["freeze_variables"] += changed
        return function

    def _tables_filled_within(self, nodes: Mapping[str, Node]) -> set[str]:
        """The tables that the run fills, not the loading, and the nodes that do it."""
        found = set()
        for node in nodes.values():
            if node.op in TABLE_FILLERS and node.op not in _TABLE_WRITERS:
                table = nodes[node.inputs[0].node]
                is_loaded = (Table, resource_key(table)) in self._state.resources
                if table.op in TABLES and not is_loaded:
                    found |= {table.name, node.name}
        return found

    def _lowered(self, node: Node, inferred: Inferred, names: Mapping[str, Node]) -> Iterator[Node]:
        inputs, outputs = [inferred[ref] for ref in node.inputs], inferred.facts[node.name]
        variables = list(filter(None, map(_variable, inputs)))
        types = node.dtypes and _types(outputs, node.dtypes)
        op = registry.find(node.op)
        if (op and op.writes_variable) or node.op in _TABLE_WRITERS or node.op in TABLE_FILLERS:
            changed = f"variable {variables[0].name}" if variables else node.inputs[0].node
            raise _stateful(node, changed)
        if node.op in VARIABLES:
            variable_of(node, self._state).read()  # Says why it has no value.
        if node.op in TABLES and op:
            yield from self._self_filling(node, names)
        elif node.op == "Const" and (variable := _variable(outputs[0])):
            yield as_constant(node, Tensor(variable.read(), variable.dtype))
        elif node.op == "_Arg" and types:
            yield node.replace(attrs={**node.attrs, "T": types[0]}, dtypes=types)
        elif node.op in _FORWARDING and types:
            name = node.op if outputs[0].is_ref else node.op.removeprefix("Ref")
            attrs = {**node.attrs, "T": types if node.op == "IdentityN" else types[0]}
            yield node.replace(op=name, attrs=attrs, dtypes=types)
        elif node.op in registry.CONTROL_FLOW - {"ControlTrigger"} or self._functions.callee(node):
            yield self._calling_clones(node.replace(dtypes=types), inputs, outputs)
        elif node.op == "IsVariableInitialized" or (variables and op and op.reads_variable):
            dtype = _types(inputs, [inputs[0].dtype])[0]
            yield from on_value(node, dtype, names)
        elif variables or (op and op.reads_variable):
            raise _unfreezable(node, "its variable's value cannot take the place of the handle")
        else:
            yield node

    def _calling_clones(self, node: Node, inputs: Sequence[Fact], outputs: Sequence[Fact]) -> Node:
        if callee := self._functions.callee(node):
            op = "PartitionedCall" if node.op == "PartitionedCall" else "StatefulPartitionedCall"
            node = node.replace(op=op, attrs={**opdefs.get(op).defaults, "f": callee})
        is_loop = node.op in WHILES or node.op == "For"
        args = inputs[3 if node.op == "For" else node.op in IFS | CASES :]
        if is_loop and list(map(_variable, args)) != list(map(_variable, outputs)):
            raise _unfreezable(node, "the loop passes from one variable to another")
        types = _types(args, [fact.dtype for fact in args])
        args = [Fact(dtypes.INT32), *args] if node.op == "For" else args

        def cloned(key: str, value: Any) -> Any:
            if isinstance(value, FuncRef):
                return self._clone(node, value, args, None if key == "cond" else node.dtypes)
            return tuple(cloned(key, ref) for ref in value) if key == "branches" else value

        attrs = {key: cloned(key, value) for key, value in node.attrs.items()}
        attrs |= {"T": types} if is_loop else {"Tin": types, "Tout": node.dtypes}
        attrs.pop("_read_only_resource_inputs", None)
        if declared := attrs.get("output_shapes"):
            attrs["output_shapes"] = tuple(
                ShapeAttr(variable.read().shape) if (variable := _variable(fact)) else shape
                for shape, fact in zip(declared, outputs)
            )
        return node.replace(attrs=attrs)

    def _clone(
        self, node: Node, ref: FuncRef, args: Sequence[Fact], types: Sequence[Any] | None
    ) -> FuncRef:
        instance = self._functions.instance(ref)
        key = (instance, *map(_variable, args))
        if key not in self._names:
            if instance.broken:
                raise _unfreezable(node, str(instance.problems[0]))
            if self._depth >= limits.current().call_depth:
                raise _unfreezable(node, f"function {ref.name} is recursive, or nested too deeply")
            self._depth += 1
            given = [fact if _variable(fact) else Fact(fact.dtype) for fact in args]
            clone = self.frozen(instance.function, given)
            self._depth -= 1
            name = self._names[key] = unused_name(f"{ref.name}_frozen", self._library)
            self.clones[name] = dataclasses.replace(clone, name=name)
        clone = self.clones[self._names[key]]
        if types is not None and tuple(clone.result_dtypes) != tuple(types):
            raise _unfreezable(node, "which variable it gives is known only at run time")
        return FuncRef(clone.name)

    def _self_filling(self, node: Node, names: Mapping[str, Node]) -> Iterator[Node]:
        """The table's users wait for an import, which a fixed table skips after the first run."""
        if fault := self._state.unusable.get(resource_key(node)):
            raise _unfreezable(node, fault)
        table = self._state.resources.get((Table, resource_key(node)))
        if not isinstance(table, Table):
            raise _unfreezable(node, "loading the model does not fill the table")
        if table.key_shape or len(table.value_shape) > 1:
            raise _unfreezable(node, "only a dense table can hold its keys and values")
        self.applied["freeze_tables"] += 1
        is_ref = node.dtypes == (dtypes.STRING,)
        version = "" if is_ref else "V2"
        keys, values = table.export()
        kind = "HashTable" if table.entries else "MutableHashTable"
        attrs: dict[str, Any] = {"key_dtype": table.key_dtype, "value_dtype": table.value_dtype}
        attrs["container"], attrs["shared_name"] = resource_key(node)
        if table.value_shape:
            kind, attrs["value_shape"] = "MutableHashTableOfTensors", ShapeAttr(table.value_shape)
        parts = [
            _new(node, "table", names, kind + version, (), node.dtypes, attrs),
            as_constant(_new(node, "keys", names), Tensor(keys, table.key_dtype)),
            as_constant(_new(node, "values", names), Tensor(values, table.value_dtype)),
        ]
        refs = tuple(Ref(part.name) for part in parts)
        attrs = {"Tin": table.key_dtype, "Tout": table.value_dtype}
        fill = _new(node, "import", names, f"LookupTableImport{version}", refs, (), attrs)
        handle = as_identity(node, refs[:1]).replace(controls=(fill.name,))
        yield from (*parts, fill, handle.replace(op="RefIdentity") if is_ref else handle)


def _new(
    near: Node,
    leaf: str,
    names: Mapping[str, Node],
    op: str = "NoOp",
    inputs: tuple[Ref, ...] = (),
    types: tuple[DType | None, ...] | None = (),
    attrs: Mapping[str, Any] | None = None,
) -> Node:
    name = unused_name(f"{near.name}/{leaf}", names)
    attrs = {**opdefs.get(op).defaults, **(attrs or {})}
    return Node(name, op, inputs, attrs, near.controls, dtypes=types)


def on_value(node: Node, dtype: DType, names: Mapping[str, Node]) -> Iterator[Node]:
    """An op that reads a variable, as ops on its value."""
    if node.op == "ReadVariableOp":
        yield as_identity(node, node.inputs)
        return
    # What waits for this is in the right TF1 loop and branch.
    value = _new(node, "value", names, "Identity", node.inputs[:1], (dtype,), {"T": dtype})
    yield value
    node = node.replace(inputs=(Ref(value.name), *node.inputs[1:]), controls=(value.name,))
    types = {"Tparams": dtype, "Tindices": node.attrs.get("Tindices")}
    if node.op == "ResourceGather":
        batch = node.attrs["batch_dims"]
        axis = as_constant(_new(node, "axis", names), Tensor(np.array(batch, np.int32)))
        attrs = {**types, "Taxis": dtypes.INT32, "batch_dims": batch}
        inputs = (*node.inputs, Ref(axis.name))
        yield from (axis, node.replace(op="GatherV2", inputs=inputs, attrs=attrs, controls=()))
    elif op := _ON_VALUES.get(node.op):
        attrs = {"T": dtype, "out_type": node.attrs["out_type"]} if op == "Shape" else types
        yield node.replace(op=op, attrs=opdefs.get(op).defaults | attrs, controls=())
    elif node.dtypes:
        yield as_constant(node, Tensor(np.array(True)))
    else:
        yield node.replace(op="NoOp", inputs=(), attrs={})


def _variable(fact: Fact) -> Variable | None:
    held = fact.value.item() if fact.dtype is dtypes.RESOURCE and fact.value is not None else None
    return held if isinstance(held, Variable) else None


def _types(facts: Sequence[Fact], declared: Sequence[Any]) -> tuple[Any, ...]:
    """The types once each variable's handle is its value."""
    return tuple(v.dtype if (v := _variable(fact)) else t for fact, t in zip(facts, declared))


def _stateful(node: Node, changed: str) -> PbconvError:
    return UnsupportedError(
        printable(f"the model is stateful: node {node.name} ({node.op}) changes {changed}, ")
        + "which a frozen graph cannot do. --expose-state gives each such variable an input and "
        "an output. If it happens only in training, fix the flag with --bind. If the node "
        "belongs to an augmentation layer, cut the graph after that with -i"
    )


def _unfreezable(node: Node, cause: str) -> PbconvError:
    return UnsupportedError(printable(f"cannot freeze node {node.name} ({node.op}): {cause}"))
