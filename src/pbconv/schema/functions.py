"""Library functions, instantiated and normalized for the nodes that call them."""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from pbconv.base import limits
from pbconv.base.errors import Diagnostic, PbconvError, printable
from pbconv.graph import AttrParameter, FuncRef, Function, Graph, Node, Ref
from pbconv.graph.order import ancestors
from pbconv.schema import opdefs
from pbconv.schema.normalize import normalize, signature

CALLS = frozenset({"PartitionedCall", "StatefulPartitionedCall"})
_MOST_SUGGESTIONS = 100
"""For all of a library's functions together."""
_COST_OF_COPY = 20
"""In inlined nodes, which need not be normalized again."""


@dataclass(eq=False)
class Instance:
    """A function whose body is normalized."""

    function: Function
    problems: list[Diagnostic]
    broken: set[str]


class Functions:
    """The instances of one graph's functions, each made once."""

    def __init__(self, library: Mapping[str, Function]) -> None:
        self.library = library
        self._instances: dict[Hashable, Instance] = {}
        self._numbers: dict[Hashable, int] = {}
        self._numbered: dict[int, tuple[FuncRef, int]] = {}
        self._copied_nodes = 0

    def callee(self, node: Node) -> FuncRef | None:
        """The function that `node` is a plain call of, if it is one."""
        if node.op in CALLS:
            function: FuncRef = node.attrs["f"]
            return function
        if node.op in self.library and not opdefs.find(node.op):
            return FuncRef(node.op, node.attrs)
        return None

    def instance(self, ref: FuncRef) -> Instance:
        """The part of the function that a call runs."""
        if ref.name in self.library:
            function = self.library[ref.name]
            given = {name: ref.attrs.get(name, v) for name, v in function.parameters.items()}
        else:
            function, given = _op_as_function(ref), dict(ref.attrs)
        key = self._key(ref.name, given)
        if key not in self._instances:
            # A function that passes ever new attrs to itself has instances without end.
            self._copied_nodes += len(function.body.nodes) + 1 if given else 0
            if self._copied_nodes * _COST_OF_COPY > limits.current().inlined_nodes:
                what = f"function {ref.name} is called with ever more values of its attrs"
                raise limits.current().exceeded("inlined_nodes", printable(what))
            self._instances[key] = normalize_function(_pruned(instantiate(function, given)))
        return self._instances[key]

    def _key(self, name: str, attrs: Mapping[str, Any]) -> Hashable:
        return name, *[(attr, self._value_key(value)) for attr, value in attrs.items()]

    def _value_key(self, value: Any) -> Hashable:
        """Functions are numbered, so that a key stays small however deeply their attrs nest."""
        if type(value) is tuple:
            return tuple(map(self._value_key, value))
        if type(value) is not FuncRef:
            return type(value).__name__, value
        if id(value) not in self._numbered:
            key = self._key(value.name, value.attrs)
            self._numbered[id(value)] = value, self._numbers.setdefault(key, id(value))
        return self._numbered[id(value)][1]

    def reachable(self, root: Instance) -> Iterator[Instance]:
        """`root`, and every function that it may call."""
        seen = {root}
        pending = [root]
        while pending:
            instance = pending.pop()
            yield instance
            distinct = {
                (node.op, id(node.attrs)): node
                for name, node in instance.function.body.nodes.items()
                if name not in instance.broken
            }
            for node in distinct.values():
                callee = self.callee(node)
                for ref in [callee] if callee else node.function_refs():
                    if (found := self.instance(ref)) not in seen:
                        seen.add(found)
                        pending.append(found)


def instantiate(function: Function, given: Mapping[str, Any]) -> Function:
    """Put the caller's attr values in place of the function's parameters."""
    if not function.parameters:
        return function

    def resolve(value: Any) -> Any:
        if isinstance(value, AttrParameter) and given.get(value.name) is not None:
            return given[value.name]
        if isinstance(value, FuncRef):
            return FuncRef(value.name, {key: resolve(item) for key, item in value.attrs.items()})
        return tuple(map(resolve, value)) if type(value) is tuple else value

    nodes = {
        name: node.replace(attrs={key: resolve(value) for key, value in node.attrs.items()})
        for name, node in function.body.nodes.items()
    }
    result_dtypes = tuple(map(resolve, function.result_dtypes))
    return dataclasses.replace(
        function, body=function.body.with_nodes(nodes), result_dtypes=result_dtypes
    )


def normalize_function(function: Function) -> Instance:
    sharers = len(function.body.functions) if function.name else 1
    normalized = normalize(function.body, _MOST_SUGGESTIONS // max(sharers, 1))
    nodes = normalized.graph.nodes
    problems = normalized.problems
    for name, ref, dtype in zip(function.result_names, function.results, function.result_dtypes):
        given = nodes[ref.node].dtypes if ref.node in nodes else None
        if ref.node not in nodes:
            problems.append(Diagnostic("dangling-input", f"result {name} names no node: '{ref}'"))
        elif given is not None and ref.port >= len(given):
            message = f"it has {len(given)} outputs, so there is no {ref.node}:{ref.port}"
            problems.append(nodes[ref.node].problem("output-index", message))
        elif given and dtype and given[ref.port] not in (None, dtype):
            message = f"result {name} must be {dtype}, but {ref} is {given[ref.port]}"
            problems.append(nodes[ref.node].problem("input-dtype", message))
    for name in function.control_results:
        if name not in nodes:
            problems.append(Diagnostic("dangling-input", f"control result {name} names no node"))
    problems = [dataclasses.replace(found, function=function.name or None) for found in problems]
    normal = dataclasses.replace(function, body=normalized.graph)
    return Instance(normal, problems, normalized.broken)


def _pruned(function: Function) -> Function:
    """Keep what the results need and, as TensorFlow does, every stateful op."""
    body = function.body
    effects = [
        node.name
        for node in body.nodes.values()
        if node.op != "_Arg" and (op_def := signature(node.op, body.functions)) and op_def.stateful
    ]
    control_results = tuple(dict.fromkeys([*function.control_results, *effects]))
    roots = [*function.args, *control_results, *(ref.node for ref in function.results)]
    needed = ancestors(body.nodes, roots)
    nodes = {name: node for name, node in body.nodes.items() if name in needed}
    return dataclasses.replace(
        function, body=body.with_nodes(nodes), control_results=control_results
    )


def _op_as_function(ref: FuncRef) -> Function:
    """TensorFlow takes the name of an op wherever it takes that of a function."""
    op_def = opdefs.find(ref.name)
    if op_def is None:
        raise PbconvError(f"function {ref.name!r} is not in the graph's library")
    if any(arg.is_list for arg in op_def.inputs + op_def.outputs):
        raise PbconvError(f"op {ref.name} has list arguments, so it cannot stand for a function")
    attrs = {**op_def.defaults, **ref.attrs}
    nodes = {
        arg.name: Node(arg.name, "_Arg", (), {"T": attrs.get(arg.type_attr, arg.dtype), "index": i})
        for i, arg in enumerate(op_def.inputs)
    }
    args = tuple(nodes)
    nodes[ref.name] = Node(ref.name, ref.name, tuple(map(Ref, args)), ref.attrs)
    results = tuple(Ref(ref.name, port) for port in range(len(op_def.outputs)))
    names = tuple(arg.name for arg in op_def.outputs)
    return Function(ref.name, Graph(nodes), args, results, names, (None,) * len(results))
