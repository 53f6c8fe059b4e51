"""GraphDef to and from `Graph`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any
from weakref import WeakValueDictionary

from pbconv.base import dtypes
from pbconv.base.collector import collector_paused
from pbconv.base.errors import UnsupportedError, printable
from pbconv.base.limits import check_time
from pbconv.formats.attr_values import decode_attr, decode_attrs, encode_attr
from pbconv.graph import AttrParameter, Function, Graph, Node, Ref
from pbconv.proto.graph_pb2 import FunctionDef, FunctionDefLibrary, GraphDef, NodeDef, OpDef
from pbconv.schema import opdefs

KnownAttrs = dict[bytes, dict[str, Any]]
_MOST_SHARED_VALUES = 8
_LONGEST_KEY = 2**12


@collector_paused()
def decode_graph(proto: GraphDef) -> Graph:
    """Fails only when the time is up: the normalizer reports what is wrong with the graph."""
    producer = proto.versions.producer
    nodes = _decode_nodes(proto.node, Ref.parse, {})
    return _graph_of(nodes, Library(proto.library, producer), producer)


def encode_graph(graph: Graph) -> GraphDef:
    """The nodes and the producer. The caller adds whatever functions they call."""
    proto = GraphDef()
    proto.versions.producer = graph.producer
    for node in graph.nodes.values():
        encode_node(node, proto.node.add())
    return proto


def encode_node(node: Node, proto: NodeDef, spell: Callable[[Ref], str] = str) -> None:
    proto.name, proto.op, proto.device = node.name, node.op, node.device
    proto.input.extend([*map(spell, node.inputs), *(f"^{name}" for name in node.controls)])
    for name, value in node.attrs.items():
        encode_attr(value, proto.attr[name])


def encode_function(function: Function) -> FunctionDef:
    """Of a normalized function, whose attr parameters have all been given values."""
    proto = FunctionDef()
    nodes = function.body.nodes

    def spell(ref: Ref) -> str:
        node = nodes[ref.node]
        if ref.node in function.args:
            return ref.node
        if node.op in function.body.functions and not opdefs.find(node.op):
            return f"{ref.node}:{function.body.functions[node.op].result_names[ref.port]}:0"
        if not (op_def := opdefs.find(node.op)):
            raise UnsupportedError(printable(f"the outputs of op {node.op} have no known names"))
        args = opdefs.spread(op_def.outputs, node.attrs)
        return f"{ref.node}:{args[ref.port].name}:{ref.port - args.index(args[ref.port])}"

    signature = proto.signature
    signature.name = function.name
    for name in function.args:
        signature.input_arg.add(name=name, type=nodes[name].attrs["T"].enum)
    for name, ref, dtype in zip(function.result_names, function.results, function.result_dtypes):
        signature.output_arg.add(name=name, type=dtype.enum)
        proto.ret[name] = spell(ref)
    for name in function.control_results:
        signature.control_output.append(name)
        proto.control_ret[name] = name
    for name, node in nodes.items():
        if name not in function.args:
            encode_node(node, proto.node_def.add(), spell)
            op_def = opdefs.find(node.op)
            if op_def is None or op_def.stateful:
                signature.is_stateful = True
    return proto


def _in_library(function: Function, library: Mapping[str, Function]) -> Function:
    return replace(function, body=replace(function.body, functions=library))


class Library(Mapping[str, Function]):
    """A graph's functions, each decoded on first use: most of a SavedModel's never run."""

    def __init__(self, proto: FunctionDefLibrary, producer: int) -> None:
        self.proto = proto
        self.protos = {function.signature.name: function for function in proto.function}
        self._producer = producer
        self._known_attrs: KnownAttrs = {}
        # A body refers to its library, so holding one would make a cycle around the whole file.
        self._detached: dict[str, Function] = {}
        self._in_use: WeakValueDictionary[str, Function] = WeakValueDictionary()

    def __getitem__(self, name: str) -> Function:
        function = self._in_use.get(name)
        if function is None:
            if name not in self._detached:
                self._detached[name] = _in_library(self._decode(self.protos[name]), {})
            function = self._in_use[name] = _in_library(self._detached[name], self)
        return function

    def __contains__(self, name: object) -> bool:
        return name in self.protos

    def __iter__(self) -> Iterator[str]:
        return iter(self.protos)

    def __len__(self) -> int:
        return len(self.protos)

    def __reduce__(self) -> tuple[Any, ...]:
        return Library, (self.proto, self._producer)

    def _decode(self, proto: FunctionDef) -> Function:
        signature = proto.signature
        stored_nodes = list(proto.node_def)
        stored = {node.name: node for node in stored_nodes}

        def parse(edge: str) -> Ref:
            return self._parse_edge(edge, stored)

        args = [
            Node(arg.name, "_Arg", attrs={"T": _arg_type(arg), "index": index})
            for index, arg in enumerate(signature.input_arg)
        ]
        nodes = [*args, *_decode_nodes(stored_nodes, parse, self._known_attrs)]
        return Function(
            signature.name,
            _graph_of(nodes, self, self._producer),
            args=tuple(arg.name for arg in args),
            results=tuple(parse(proto.ret.get(arg.name, "")) for arg in signature.output_arg),
            result_names=tuple(arg.name for arg in signature.output_arg),
            result_dtypes=tuple(map(_arg_type, signature.output_arg)),
            control_results=tuple(sorted(proto.control_ret.values())),
            parameters={
                attr.name: decode_attr(attr.default_value)
                if attr.HasField("default_value")
                else None
                for attr in signature.attr
            },
        )

    def _parse_edge(self, edge: str, stored: Mapping[str, NodeDef]) -> Ref:
        """Resolve `node:output_name:index`. An edge that names nothing becomes a dangling one."""
        name, _, rest = edge.partition(":")
        output, index = Ref.parse(rest)
        if name not in stored or not rest:
            return Ref.parse(edge)
        node = stored[name]
        if node.op in self.protos:
            args = [opdefs.Arg(arg.name) for arg in self.protos[node.op].signature.output_arg]
        elif op_def := opdefs.find(node.op):
            args = list(op_def.outputs)
        else:
            return Ref(name, index)
        start = 0
        for arg in args:
            if arg.name == output and (arg.is_list or index == 0):
                return Ref(name, start + index)
            attrs = opdefs.get(node.op).defaults | decode_attrs(node.attr) if arg.is_list else {}
            length = arg.length(attrs)
            if length is None:
                break
            start += length
        return Ref(edge)


def _arg_type(arg: OpDef.ArgDef) -> Any:
    if parameter := arg.type_attr or arg.type_list_attr:
        return AttrParameter(parameter)
    return dtypes.without_ref(arg.type)


def _decode_nodes(
    protos: Iterable[NodeDef], parse: Callable[[str], Ref], known: KnownAttrs
) -> Iterator[Node]:
    for proto in protos:
        check_time()
        inputs, controls = [], []
        for edge in proto.input[:]:
            if edge[:1] == "^":
                controls.append(edge[1:])
            else:
                inputs.append(parse(edge))
        op = proto.op
        is_weight = op == "Const" and _holds_many_values(proto)
        attrs = decode_attrs(proto.attr) if is_weight else _shared_attrs(proto, known)
        yield Node(proto.name, op, tuple(inputs), attrs, tuple(controls), proto.device)


def _holds_many_values(constant: NodeDef) -> bool:
    if "value" not in constant.attr:
        return False
    dims = constant.attr["value"].tensor.tensor_shape.dim
    return len(dims) > 1 or (len(dims) == 1 and dims[0].size > _MOST_SHARED_VALUES)


def _shared_attrs(proto: NodeDef, known: KnownAttrs) -> dict[str, Any]:
    """Most nodes differ from an earlier one only in their names and inputs."""
    rest = NodeDef()
    rest.CopyFrom(proto)
    rest.ClearField("name")
    rest.ClearField("input")
    rest.ClearField("experimental_debug_info")
    key = rest.SerializeToString()
    attrs = known.get(key)
    if attrs is None:
        attrs = decode_attrs(proto.attr)
        if len(key) <= _LONGEST_KEY:
            known[key] = attrs
    return attrs


def _graph_of(nodes: Iterable[Node], functions: Library, producer: int) -> Graph:
    named: dict[str, Node] = {}
    duplicates = []
    for node in nodes:
        if node.name in named:
            duplicates.append(node)
        else:
            named[node.name] = node
    return Graph(named, functions, producer, tuple(duplicates))
