"""What `optimize`, `freeze` and `edit` share: making a verified GraphDef of a part."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from pbconv.analysis.survey import Survey
from pbconv.analysis.unrunnable import why_unrunnable
from pbconv.api.older_tensorflow import conform
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError, printable
from pbconv.base.phrases import abridged
from pbconv.formats.document import Document
from pbconv.formats.graphdef import encode_function, encode_graph
from pbconv.graph import Function, Graph, Node, Tensor
from pbconv.graph.order import reachable
from pbconv.loading.initializers import with_initializers
from pbconv.loading.opening import Opened, open_model
from pbconv.model.model import model_of
from pbconv.model.parts import Part
from pbconv.proto.graph_pb2 import FunctionDef, GraphDef, NodeDef
from pbconv.runtime.session import Options
from pbconv.schema import opdefs
from pbconv.schema.releases import Release
from pbconv.verify.verifier import verify

_MOST_BYTES = 2**31 - 1
# Colocation names nodes that may be gone, and the recorded shapes may no longer hold.
_STALE_ATTRS = ("_class", "_output_shapes")


@dataclass(frozen=True, repr=False)
class Rewritten:
    """The result of `optimize`, `freeze` or `edit`."""

    graph_def: GraphDef
    inputs: list[str]
    outputs: list[str]
    changes: dict[str, int]
    """How often each pass applied."""
    nodes_before: int
    nodes_after: int
    unverified: str | None
    """None if every output was verified, or else the reason why not."""
    tried: list[str] = field(default_factory=list)
    """The sets of inputs on which they agree."""
    caveats: list[str] = field(default_factory=list)
    """What was not tested."""
    error: float = 0.0
    """The largest difference in a float output, as a share of that output's largest magnitude."""
    initial_state: dict[str, Array] = field(default_factory=dict)
    """With `expose_state`, the saved value for each input that stands for a variable."""
    renamed: dict[str, str] | None = None
    """From `edit`, the nodes' new names by their old ones."""
    is_cut: bool = True
    """False if it stands for the whole of a frozen source, with the same inputs and outputs."""

    def in_place_of(self, original: Document) -> tuple[Any, list[str]]:
        """For `write_graph(like=)`: what to write over the source's text, and what that loses."""
        from pbconv.api.in_place import in_place

        return in_place(self.graph_def, original, self.changes, self.renamed, self.is_cut)

    def __repr__(self) -> str:
        return (
            f"<Rewritten: {self.nodes_before:,} nodes became {self.nodes_after:,}; "
            f"inputs {abridged([repr(name[:80]) for name in self.inputs], 5) or 'none'}; "
            f"outputs {abridged([repr(name[:80]) for name in self.outputs], 5)}; "
            f"{'unverified' if self.unverified else 'verified'}>"
        )


def check_frozen(opened: Opened) -> None:
    if opened.checkpoint:
        message = f"{opened.document.name} is not frozen; run `pbconv freeze` on it first"
        raise PbconvError(printable(message))


def finished(
    part: Part,
    feeds: Mapping[str, Any] | None,
    functions: Iterable[Function] = (),
    tolerance: float | None = None,
    release: Release | None = None,
) -> Rewritten:
    """Encode a part, and verify what was encoded. `functions` are those that passes have made."""
    source = part.survey.opened.graph_def
    graph = with_initializers(part.function.body, part.survey.opened.graph)
    graph_def = to_graph_def(graph, source, functions)
    if release:
        conform(graph_def, release)
    opened = open_model(graph_def)
    model = model_of(opened, Options(optimize=False))
    inputs = {end.name: str(end.new) for end in part.inputs}
    outputs = [str(end.new) for end in part.outputs]

    def run(values: Mapping[str, Array]) -> list[Array]:
        results = model.run({inputs[name]: value for name, value in values.items()}, outputs)
        return [results[name] for name in outputs]

    found = verify(part, run, feeds, tolerance=tolerance)
    if not found.tried and (cause := why_unrunnable(Survey(opened))):
        raise PbconvError(f"the graph cannot run on any input, so nothing is written: {cause}")
    return Rewritten(
        graph_def,
        list(inputs.values()),
        outputs,
        dict(+part.changes),
        count_nodes(source),
        count_nodes(graph_def),
        **vars(found),
        initial_state=part.initial_state,
    )


def count_nodes(graph_def: GraphDef) -> int:
    return len(graph_def.node) + sum(len(found.node_def) for found in graph_def.library.function)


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
