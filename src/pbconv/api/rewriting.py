"""What `optimize` and `freeze` share: cutting a graph, and making a GraphDef of it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pbconv.analysis.survey import Survey
from pbconv.base.errors import PbconvError, printable, raise_errors
from pbconv.formats.graphdef import encode_function, encode_graph
from pbconv.graph import Function, Graph, Node, Ref, ShapeAttr, Tensor
from pbconv.graph.order import ancestors, reachable, unused_name
from pbconv.graph.subgraph import FEEDABLE
from pbconv.passes.editor import as_constant
from pbconv.proto.graph_pb2 import FunctionDef, GraphDef, NodeDef
from pbconv.runtime.feeds import to_tensor
from pbconv.schema import opdefs
from pbconv.schema.functions import normalize_function

_MOST_BYTES = 2**31 - 1
# Colocation names nodes that may be gone, and the recorded shapes may no longer hold.
_STALE_ATTRS = ("_class", "_output_shapes")


@dataclass(frozen=True)
class Rewritten:
    """The result of `optimize` or `freeze`."""

    graph_def: GraphDef
    inputs: list[str]
    outputs: list[str]
    changes: dict[str, int]
    """How often each pass applied."""
    nodes_before: int
    nodes_after: int
    unverified: str | None
    """Why the old and the new graph could not be compared; None if they were, and agree."""


def count_nodes(graph_def: GraphDef) -> int:
    return len(graph_def.node) + sum(len(found.node_def) for found in graph_def.library.function)


def listed(names: Iterable[str] | None) -> list[str]:
    """One name stands for a list of it, not for its letters."""
    return [names] if isinstance(names, str) else list(names or ())


def bound_node(survey: Survey, name: str, value: Any) -> Node:
    ref = survey.ref(name)
    node, fact = survey.graph.nodes[ref.node], survey.fact(ref)
    if fact.dtype is None or (
        node.op not in FEEDABLE and len(survey.main.inferred.facts[ref.node]) > 1
    ):
        raise PbconvError(printable(f"cannot bind {name}: it is not its node's one, typed output"))
    tensor = Tensor(to_tensor(value, name, fact.dtype, fact.shape), fact.dtype)
    return as_constant(Node(node.name, ""), tensor)


def cut(
    survey: Survey,
    inputs: Sequence[Ref],
    outputs: Sequence[Ref],
    replaced: Sequence[Node] = (),
) -> tuple[Function, dict[Ref, str]]:
    """The normalized graph between the inputs, now placeholders, and the outputs.

    Also gives each input's node name, which is its old one where that can be kept.
    The placeholders that are still needed count as inputs.
    The nodes of `replaced` take the place of those with their names.
    """
    if both := {ref.node for ref in inputs} & {node.name for node in replaced}:
        raise PbconvError(printable(f"{min(both)} is bound, so it cannot be an input too"))
    nodes = survey.graph.nodes | {node.name: node for node in replaced}
    severed = {
        name: node.replace(inputs=tuple(ref for ref in node.inputs if ref not in inputs))
        for name, node in nodes.items()
    }
    computed = ancestors(severed, [ref.node for ref in outputs if ref not in inputs])
    names = {}
    for ref in inputs:
        fact, is_feedable = survey.fact(ref), severed[ref.node].op in FEEDABLE
        is_alone = is_feedable or len(survey.main.inferred.facts[ref.node]) <= 1
        is_whole = is_alone or not (ref.port or ref.node in computed)
        names[ref] = ref.node if is_whole else unused_name(f"{ref.node}_{ref.port}", nodes)
        if not is_feedable:
            if fact.dtype is None:
                raise PbconvError(printable(f"cannot cut at {ref}: its type is not known"))
            attrs = {"dtype": fact.dtype, "shape": ShapeAttr(fact.shape)}
            nodes[names[ref]] = Node(names[ref], "Placeholder", attrs=attrs)
    moved = {ref: Ref(name) for ref, name in names.items()}
    nodes = {
        name: node.replace(inputs=tuple(moved.get(ref, ref) for ref in node.inputs))
        for name, node in nodes.items()
    }
    results = tuple(moved.get(ref, ref) for ref in outputs)
    needed = ancestors(nodes, [*names.values(), *(ref.node for ref in results)])
    body = Graph(
        {name: node for name, node in nodes.items() if name in needed},
        survey.graph.functions,
        survey.graph.producer,
        tuple(node for node in survey.graph.duplicates if node.name in needed),
    )
    instance = normalize_function(Function.of(body, results))
    raise_errors(found for found in instance.problems if found.code != "unknown-op")
    for name, node in instance.function.body.nodes.items():
        if node.op in FEEDABLE and name not in names.values():
            names[Ref(name)] = name
    return instance.function, names


def to_graph_def(graph: Graph, source: GraphDef, functions: Iterable[Function] = ()) -> GraphDef:
    """A rewritten graph with the functions that it calls, which `functions` may add to or replace.

    It has no devices, and spells out no default that `source` does not, so that any TensorFlow
    that loads the one loads the other.
    """
    functions = list(functions)
    # Protobuf cannot even measure a message that is too large.
    bodies = (graph, *(function.body for function in functions))
    _check_size(sum(_new_bytes(node) for body in bodies for node in body.nodes.values()))
    library = {function.signature.name: function for function in source.library.function}
    spelt = {
        (node.op, name)
        for nodes in (source.node, *(function.node_def for function in library.values()))
        for node in nodes
        for name in node.attr
    }

    def lean(body: Graph) -> Graph:
        return body.with_nodes({name: _lean(node, spelt) for name, node in body.nodes.items()})

    for function in functions:
        function = replace(function, body=lean(function.body))
        library[function.name] = encode_function(function)
    proto = encode_graph(lean(graph))
    proto.ClearField("versions")
    if source.HasField("versions"):
        proto.versions.CopyFrom(source.versions)
    for function_def in _called(proto.node, library):
        proto.library.function.append(function_def)
        for node in proto.library.function[-1].node_def:
            node.ClearField("device")
    sizes = [part.ByteSize() for part in (*proto.node, *proto.library.function)]
    _check_size(sum(sizes) + 8 * len(sizes))
    return proto


def _new_bytes(node: Node) -> int:
    """Of a constant that did not come from a graph, and so will be written out in full."""
    value = node.attrs.get("value")
    return value.array().nbytes if type(value) is Tensor and value.dtype.kind != "string" else 0


def _check_size(size: int) -> None:
    if size > _MOST_BYTES:
        raise PbconvError(
            f"the graph would take {size:,} bytes, but one GraphDef holds at most 2 GB; "
            "keep it as a SavedModel, or cut out a part with -i and -o"
        )


def _lean(node: Node, spelt: set[tuple[str, str]]) -> Node:
    defaults = op_def.defaults if (op_def := opdefs.find(node.op)) else {}
    attrs = {
        name: value
        for name, value in node.attrs.items()
        if name not in _STALE_ATTRS
        and ((node.op, name) in spelt or name not in defaults or defaults[name] != value)
    }
    return node.replace(attrs=attrs, device="")


def _called(nodes: Iterable[NodeDef], library: Mapping[str, FunctionDef]) -> list[FunctionDef]:
    def callees(callers: Iterable[NodeDef]) -> Iterator[str]:
        for node in callers:
            refs = [ref for value in node.attr.values() for ref in (value.func, *value.list.func)]
            yield from library.keys() & {node.op, *(ref.name for ref in refs)}

    names = reachable(callees(nodes), lambda name: callees(library[name].node_def))
    return [library[name] for name in sorted(names)]
