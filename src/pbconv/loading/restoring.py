"""Giving a model its saved state, by running its own restore and init ops as TensorFlow does."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, cast

import numpy as np

from pbconv.base import dtypes
from pbconv.base.dtypes import DType
from pbconv.base.errors import LimitError, PbconvError, printable
from pbconv.formats import saved_model
from pbconv.graph import Graph, Node, Ref, Tensor
from pbconv.graph.attrs import to_bytes
from pbconv.graph.order import ancestors, unused_name
from pbconv.graph.subgraph import extract
from pbconv.infer.bodies import called
from pbconv.kernel import registry
from pbconv.kernel.state import CHECKPOINT_PREFIX, State, resource_key
from pbconv.loading.initializers import constant_initializers
from pbconv.loading.opening import Opened
from pbconv.loading.savers import V1_RESTORES
from pbconv.loading.variable_sources import find_sources
from pbconv.passes.simplify.inline import inline_calls
from pbconv.passes.variables import variable_of
from pbconv.rewrite.editor import as_constant
from pbconv.runtime.session import Options, Session
from pbconv.schema.functions import Functions, Instance, normalize_function
from pbconv.schema.op_sets import TEXT_FILE_FILLERS

if TYPE_CHECKING:
    from pbconv.loading.keys import Weights

Unusable = dict[Hashable, str]


def restore(opened: Opened, state: State) -> None:
    """Restore the variables and fill the tables."""
    paths = {}
    state.missing_checkpoint = opened.missing_checkpoint
    state.assets = assets = opened.assets
    if opened.meta_graph and assets:
        files = saved_model.asset_files(opened.meta_graph)
        paths = {name: assets.path_of(file) for name, file in files.items()}
    state.is_loading = True
    unusable: Unusable = {}
    if opened.weights:
        unusable |= _restore_checkpoint(opened, opened.weights, paths, state)
    if targets := opened.init_ops:
        unusable |= _run(opened.graph, paths, targets, state)
    else:
        unusable |= _fill_constant_tables(opened.graph, state)
    state.is_loading, state.unusable = False, unusable


def _restore_checkpoint(
    opened: Opened, weights: Weights, paths: Mapping[str, bytes], state: State
) -> Unusable:
    sources = find_sources(opened, weights)
    state.unrestored = sources.why_unrestored
    unusable = dict(sources.unusable)
    if saver := sources.saver:
        graph = _without_v1_restores(opened.graph, saver.targets, weights)
        state.checkpoint = weights
        unusable |= _run(graph, {**paths, saver.filename: CHECKPOINT_PREFIX}, saver.targets, state)
        state.checkpoint = None
    for node, key, part in sources.variables:
        variable = variable_of(node, state)
        variable.write(weights.read(to_bytes(key), variable.dtype, part.encode()))
    if sources.tables:
        nodes = dict(opened.graph.nodes)
        imports = [_add_import(nodes, table, keys, weights) for table, keys in sources.tables]
        unusable |= _run(opened.graph.with_nodes(nodes), {}, imports, state)
    return unusable


def _add_import(nodes: dict[str, Node], table: Node, keys: Sequence[str], weights: Weights) -> str:
    inputs = [Ref(table.name)]
    for key in keys:
        dtype, _ = weights.types[key]
        name = unused_name(f"{table.name}/saved", nodes)
        nodes[name] = as_constant(Node(name, ""), Tensor(weights.read(to_bytes(key), dtype), dtype))
        inputs.append(Ref(name))
    name = unused_name(f"{table.name}/import", nodes)
    takes_reference = table.op in ("MutableHashTable", "MutableHashTableOfTensors")
    op = "LookupTableImport" if takes_reference else "LookupTableImportV2"
    nodes[name] = Node(name, op, tuple(inputs))
    return name


def _without_v1_restores(graph: Graph, targets: Sequence[str], weights: Weights) -> Graph:
    """The ops of savers from before TensorFlow 0.12 become the constants that they would give."""
    nodes = dict(graph.nodes)
    for name in ancestors(nodes, [Ref.parse(target).node for target in targets]):
        node = nodes[name]
        if node.op in V1_RESTORES and isinstance(dtype := node.attrs.get("dt"), DType):
            texts = [_constant_text(graph, ref) for ref in node.inputs[1:3]]
            if texts and None not in texts:
                key, *part = cast("list[bytes]", texts)
                value = Tensor(weights.read(key, dtype, *part), dtype)
                nodes[name] = as_constant(Node(name, ""), value)
    return graph.with_nodes(nodes)


def _constant_text(graph: Graph, ref: Ref) -> bytes | None:
    node = graph.nodes.get(ref.node)
    value = node.attrs.get("value") if node and node.op == "Const" else None
    if isinstance(value, Tensor) and value.dtype is dtypes.STRING and value.shape in ((), (1,)):
        return bytes(value.array().item())
    return None


def _fill_constant_tables(graph: Graph, state: State) -> Unusable:
    """Nothing asked for these initializers, so one that fails spoils only its own tables."""
    unusable: Unusable = {}
    for name, tables in constant_initializers(graph).items():
        try:
            unusable |= _run(graph, {}, [name], state)
        except LimitError:
            raise
        except PbconvError as error:
            unusable |= dict.fromkeys(map(resource_key, tables), str(error))
    return unusable


def _run(
    graph: Graph, feeds: Mapping[str, bytes], targets: Sequence[str], state: State
) -> Unusable:
    nodes = dict(graph.nodes)
    for name in (*feeds, *targets):
        if Ref.parse(name).node not in nodes:
            message = f"the model is to be loaded through node {name!r}, which is not in its graph"
            raise PbconvError(printable(message))
    for name, value in feeds.items():
        node = nodes[Ref.parse(name).node]
        nodes[node.name] = as_constant(node, Tensor(np.array(value, object), dtypes.STRING))
    targets = [Ref.parse(name).node for name in targets]
    unusable: Unusable = {}
    graph, targets = _runnable_part(graph.with_nodes(nodes), targets, bool(state.assets), unusable)
    Session(graph, state, Options(optimize=False)).prepare({}, [], targets)([])
    return unusable


def _runnable_part(
    graph: Graph, targets: list[str], has_assets: bool, unusable: Unusable
) -> tuple[Graph, list[str]]:
    """Leave out what cannot run, such as restoring an iterator, and note what that touches."""
    functions = Functions(graph.functions)

    def fault(node: Node) -> str | None:
        if node.op in TEXT_FILE_FILLERS and not has_assets:
            return "it is filled from a file, and only a SavedModel's assets may be read"
        if node.op in graph.functions or registry.is_supported(node.op):
            return None
        return printable(f"that takes the op {node.op}, which pbconv cannot run")

    @cache
    def fault_within(instance: Instance) -> str | None:
        bodies = (found.function.body for found in functions.reachable(instance))
        return next(filter(None, (fault(n) for body in bodies for n in body.nodes.values())), None)

    root = normalize_function(extract(graph, {}, [], targets))
    errors = {found.code for found in root.problems if found.severity == "error"}
    if errors - {"unknown-op"} or not fault_within(root):
        return graph, targets
    nodes = inline_calls(root.function, functions).body.nodes
    causes: dict[str, str] = {}
    for name, node in nodes.items():
        inner = (fault_within(functions.instance(ref)) for ref in called(node, functions))
        inherited = map(causes.get, node.sources())
        if cause := next(filter(None, (fault(node), *inner, *inherited)), None):
            causes[name] = cause
    for name, node in reversed(nodes.items()):
        if name in causes:
            causes |= dict.fromkeys([ref.node for ref in node.inputs], causes[name])
            if "shared_name" in node.attrs:
                unusable[resource_key(node)] = causes[name]
    left = [name for name in nodes if name not in causes]
    used = {source for name in left for source in nodes[name].sources()}
    return graph.with_nodes(nodes), [name for name in left if name not in used]
