"""Putting a call of a function of standard ops in the place of each XlaCallModule node."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from typing import Any

from pbconv.base.collector import collector_paused
from pbconv.base.errors import LimitError, PbconvError, UnsupportedError, printable
from pbconv.formats.attr_values import decode_attrs, encode_attr
from pbconv.formats.graphdef import Library, encode_function
from pbconv.graph import Function, Graph, Node, Ref
from pbconv.graph.order import reachable
from pbconv.loading.stablehlo.modules import Translated, translate
from pbconv.proto.graph_pb2 import GraphDef, NodeDef
from pbconv.rewrite.library import GrowingLibrary
from pbconv.schema import opdefs
from pbconv.schema.foreign_ops import UNTRANSLATED
from pbconv.schema.normalize import normalize

_OP = "XlaCallModule"
_MISFITS = (
    ArithmeticError,
    AssertionError,
    AttributeError,
    LookupError,
    RecursionError,
    TypeError,
    ValueError,
)
_DECISIVE = ("module", "platforms", "disabled_checks", "dim_args_spec", "Tin", "Tout")


@collector_paused()
def replace_modules(proto: GraphDef, roots: Iterable[str], file: str) -> None:
    """In the graph, and in the functions that it or `roots` may call: not those of gradients.

    A valid module that cannot be translated stays, and its node has the reason.
    """
    stored = Library(proto.library, proto.versions.producer)
    library = GrowingLibrary(stored, proto.versions.producer)

    def callees(nodes: Iterable[NodeDef]) -> Iterator[str]:
        for node in nodes:
            named = [f.name for attr in node.attr.values() for f in (attr.func, *attr.list.func)]
            yield from filter(stored.__contains__, [node.op, *named])

    starts = [*callees(proto.node), *filter(stored.__contains__, roots)]
    called = reachable(starts, lambda name: callees(stored.protos[name].node_def))
    known: dict[tuple[Any, ...], Translated | str] = {}
    bodies = [
        (f.node_def, [*f.ret.values()])
        for f in stored.protos.values()
        if f.signature.name in called
    ]
    for nodes, results in [(proto.node, None), *bodies]:
        forwarded = {}
        for node in nodes:
            if node.op != _OP or (attrs := _sound_attrs(node)) is None:
                continue
            key = tuple(attrs[name] for name in _DECISIVE)
            if key not in known:
                known[key] = _translated(attrs, library, f"{file}: node {node.name}")
            if isinstance(found := known[key], str):
                encode_attr(found, node.attr[UNTRANSLATED])
            else:
                _call(node, found, library)
                forwarded[node.name] = found.forwarded
        if forwarded:
            _drop_idle_assignments(nodes, forwarded)
        if forwarded and results is not None:
            _drop_gradient_inputs(nodes, results, forwarded)
    proto.library.function.extend(encode_function(_lean(f)) for f in library.added.values())


def _sound_attrs(node: NodeDef) -> Mapping[str, Any] | None:
    """None leaves the node for the normalizer to report."""
    attrs = {**opdefs.get(_OP).defaults, **decode_attrs(node.attr)}
    found = normalize(Graph({"node": Node("node", _OP, (), attrs)}))
    is_sound = not any(problem.attr and problem.severity == "error" for problem in found.problems)
    return attrs if is_sound and attrs.keys() >= set(_DECISIVE) else None


def _translated(attrs: Mapping[str, Any], library: GrowingLibrary, where: str) -> Translated | str:
    try:
        return translate(attrs, library)
    except UnsupportedError as error:
        return str(error)
    except LimitError:
        raise
    except PbconvError as error:
        cause = str(error)
    except _MISFITS as error:
        # jaxlib verifies neither custom calls and composites, nor the values of dynamic shapes.
        return printable(f"pbconv cannot translate it: {type(error).__name__}: {error}")
    raise PbconvError(printable(f"{where} has an invalid StableHLO module: {cause}"))


def _call(node: NodeDef, found: Translated, library: GrowingLibrary) -> None:
    has_effects = library[found.function.name].control_results
    node.op = "StatefulPartitionedCall" if has_effects else "PartitionedCall"
    for name in set(node.attr) - {"Tin", "Tout", "_output_shapes"}:
        del node.attr[name]
    encode_attr(found.function, node.attr["f"])


def _lean(function: Function) -> Function:
    """Without default attrs, which an older TensorFlow may not know."""

    def lean(node: Node) -> Node:
        defaults = {} if node.op == "_Arg" else opdefs.get(node.op).defaults
        kept = {name: value for name, value in node.attrs.items() if defaults.get(name) != value}
        return node.replace(attrs=kept)

    nodes = {name: lean(node) for name, node in function.body.nodes.items()}
    return dataclasses.replace(function, body=function.body.with_nodes(nodes))


def _source(edge: str) -> Ref:
    """Of a graph's edge or a function's, for an op whose outputs are one list."""
    return Ref(edge.partition(":")[0], Ref.parse(edge).port)


def _drop_idle_assignments(
    nodes: Sequence[NodeDef], forwarded: Mapping[str, dict[int, int]]
) -> None:
    """Keras passes its untrained variables through the module, and assigns them to themselves."""
    by_name = {node.name: node for node in nodes}
    writes = Counter(edge for node in nodes if node.op != "ReadVariableOp" for edge in node.input)

    def variable_in(edge: str) -> str | None:
        for _ in nodes:
            name, port = _source(edge)
            node = by_name.get(name)
            if node is None or not node.input:
                return None
            if node.op == "ReadVariableOp":
                return node.input[0]
            place = (
                port if node.op in ("Identity", "IdentityN") else forwarded.get(name, {}).get(port)
            )
            if place is None or place >= len(node.input):
                return None
            edge = node.input[place]
        return None

    for node in nodes:
        if node.op == "AssignVariableOp" and len(node.input) > 1:
            handle, value, *controls = node.input
            if writes[handle] == 1 and variable_in(value) == handle:
                node.op = "NoOp"
                node.input[:] = controls
                node.ClearField("attr")


def _drop_gradient_inputs(
    nodes: Sequence[NodeDef], results: list[str], calls: Container[str]
) -> None:
    """jax2tf's IdentityN takes the weights too, for the gradient, and would keep a copy alive."""
    used = set(map(_source, [*results, *(edge for node in nodes for edge in node.input)]))
    for node in nodes:
        if node.op != "IdentityN" or "T" not in node.attr:
            continue
        types = node.attr["T"].list.type
        if 0 < len(types) <= len(node.input) and _source(node.input[0]).node in calls:
            while len(types) > 1 and (node.name, len(types) - 1) not in used:
                del node.input[len(types) - 1], types[-1]
            for name in set(node.attr) - {"T"}:
                del node.attr[name]
