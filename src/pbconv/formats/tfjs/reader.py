"""From a model.json to a GraphDef of standard ops that holds its weights."""

from __future__ import annotations

import base64
import json
from pathlib import Path
from typing import Any

from google.protobuf import json_format

from pbconv.base.errors import LimitError, PbconvError, UnsupportedError, printable
from pbconv.formats.document import Document, Endpoints
from pbconv.formats.folders import Fence
from pbconv.formats.graphdef import decode_graph
from pbconv.formats.tfjs.fields import field, items
from pbconv.formats.tfjs.own_ops import standardize
from pbconv.formats.tfjs.weights import fill_constants, read_weights
from pbconv.graph import Ref
from pbconv.graph.endpoints import likely_inputs, likely_outputs
from pbconv.graph.order import unused_name
from pbconv.proto.graph_pb2 import GraphDef, NodeDef
from pbconv.schema.op_sets import TABLES

_MOST_IDENTITIES = 32
_LAYERS_MODEL = (
    "is a TensorFlow.js layers model, which describes Keras layers and has no graph; "
    "convert it with `tensorflowjs_converter --input_format tfjs_layers_model "
    "--output_format tfjs_graph_model`"
)


def read_tfjs(text: bytes, path: Path | None, name: str) -> Document:
    try:
        model = json.loads(text, object_hook=_with_modern_strings)
    except (ValueError, RecursionError) as error:
        raise PbconvError(printable(f"{name} is not valid JSON: {error}")) from None
    topology = model.get("modelTopology")
    if isinstance(topology, dict) and topology.keys() & {"class_name", "model_config"}:
        raise UnsupportedError(printable(f"{name} {_LAYERS_MODEL}"))
    try:
        graph, signatures = _read_model(model, path)
    except (LimitError, UnsupportedError):
        raise
    except PbconvError as error:
        raise PbconvError(printable(f"cannot read TensorFlow.js model {name}: {error}")) from None
    form = "TensorFlow.js graph model"
    return Document(graph, "GraphDef", "json", path, name, form, signatures=signatures)


def _read_model(model: dict[str, Any], path: Path | None) -> tuple[GraphDef, dict[str, Endpoints]]:
    graph = _graph(field(model, "modelTopology", dict))
    if not graph.node:
        raise PbconvError("modelTopology has no nodes")
    initializer = _graph(field(model, "modelInitializer", dict, {}))
    weights = {}
    if groups := items(model, "weightsManifest", dict):
        if path is None:
            raise PbconvError("its weights are in files beside it, so give its path")
        weights = read_weights(groups, path.parent, Fence.around(path))
    for part in (graph, initializer):
        for nodes in (part.node, *(function.node_def for function in part.library.function)):
            fill_constants(nodes, weights)
        standardize(part)

    metadata = field(model, "userDefinedMetadata", dict, {})
    signature = field(metadata, "signature", dict, {}) or field(model, "signature", dict, {})
    inputs, outputs = (field(signature, side, dict, {}) for side in ("inputs", "outputs"))
    made = field(field(model, "initializerSignature", dict, {}), "outputs", dict, {})
    fed, fetched = _tensors(inputs), _tensors(outputs)
    if signature and not (fed and fetched):
        decoded = decode_graph(graph)
        given = {Ref.parse(tensor).node for tensor in _resources(inputs).values()}
        fed = fed or {name: name for name in likely_inputs(decoded) if name not in given}
        fetched = fetched or {name: name for name in likely_outputs(decoded)}
    _join_initializer(graph, initializer, _resources(inputs), _resources(made))
    return graph, {"serving_default": (fed, fetched)} if signature else {}


def _with_modern_strings(value: dict[str, Any]) -> dict[str, Any]:
    """Old converters spell the attr field `s` as an array of bytes, and not in base64."""
    if isinstance(strings := value.get("s"), list) and strings:
        value["s"] = _base64(strings) if _is_bytes(strings) else list(map(_base64, strings))
    return value


def _is_bytes(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, int) for item in value)


def _base64(value: Any) -> Any:
    return base64.b64encode(bytes(value)).decode() if _is_bytes(value) else value


def _graph(topology: dict[str, Any]) -> GraphDef:
    for node in items(topology, "node", dict):
        for attr in field(node, "attr", dict, {}).values():
            if isinstance(attr, dict) and attr.get("s") == []:
                attr["s"] = ""
    try:
        return json_format.ParseDict(topology, GraphDef(), ignore_unknown_fields=True)
    except (json_format.ParseError, TypeError, ValueError, OverflowError, SystemError) as error:
        raise PbconvError(f"its graph is no GraphDef: {str(error)[:300]}") from None


def _tensors(side: dict[str, Any]) -> dict[str, str]:
    """A signature's tensor names by key, less the resources. A key is often the name itself."""
    tensors = {}
    for key in sorted(side):
        entry = field(side, key, dict)
        if "resourceId" not in entry:
            tensor = field(entry, "name", str, key)
            short = key.removesuffix(":0")
            tensors[key if short in side else short] = tensor
    return tensors


def _resources(side: dict[str, Any]) -> dict[int, str]:
    """Tensor names by the ids that tie the initializer's outputs to the graph's inputs."""
    entries = {key: field(side, key, dict) for key in side}
    return {
        field(entry, "resourceId", int): field(entry, "name", str, key)
        for key, entry in entries.items()
        if "resourceId" in entry
    }


def _detached(tensor: str, nodes: dict[str, NodeDef]) -> str:
    """The table behind an initializer's output, which then no longer waits for the filling.

    So the table is filled once, as the graph is loaded, and not on every run.
    """
    output = node = nodes.get(Ref.parse(tensor).node)
    for _ in range(_MOST_IDENTITIES):
        if node and node.op == "Identity" and node.input:
            node = nodes.get(Ref.parse(node.input[0]).node)
    if not output or not node or node.op not in TABLES:
        return tensor
    if output is not node:
        output.input[:] = [node.name]
    return node.name


def _join_initializer(
    graph: GraphDef, initializer: GraphDef, wanted: dict[int, str], made: dict[int, str]
) -> None:
    """Add its nodes to `graph`. A table that both have is one node."""
    nodes = {node.name: node for node in graph.node}
    scope = unused_name("initializer", {name.partition("/")[0] for name in nodes})
    shared = {
        node.name
        for node in initializer.node
        if node.op in TABLES and node.name in nodes and nodes[node.name].op == node.op
    }

    def moved(edge: str) -> str:
        tensor = edge.removeprefix("^")
        if Ref.parse(tensor).node in shared:
            return edge
        return f"^{scope}/{tensor}" if edge.startswith("^") else f"{scope}/{tensor}"

    for node in initializer.node:
        if node.name not in shared:
            node.name = moved(node.name)
            node.input[:] = [moved(edge) for edge in node.input]
            graph.node.append(node)
    known = {function.signature.name for function in graph.library.function}
    for function in initializer.library.function:
        if function.signature.name not in known:
            graph.library.function.append(function)
    joined = {node.name: node for node in graph.node}
    tables = {key: _detached(moved(tensor), joined) for key, tensor in made.items()}
    for resource_id, tensor in wanted.items():
        placeholder = nodes.get(Ref.parse(tensor).node)
        if placeholder is None or resource_id not in tables:
            raise PbconvError(f"its initializer does not make the resource {tensor}")
        dtype = placeholder.attr["dtype"].type
        placeholder.ClearField("attr")
        placeholder.op, placeholder.attr["T"].type = "Identity", dtype
        placeholder.input.insert(0, tables[resource_id])
