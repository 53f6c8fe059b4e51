"""Giving a model its saved state, by running its own restore and init ops as TensorFlow does."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from functools import cache

import numpy as np

from pbconv.base import dtypes
from pbconv.base.errors import PbconvError, printable
from pbconv.formats import saved_model
from pbconv.formats.folders import AssetFolder
from pbconv.graph import Graph, Node, Ref, Tensor
from pbconv.graph.order import reachable
from pbconv.graph.subgraph import extract
from pbconv.infer.bodies import called
from pbconv.kernel import registry
from pbconv.kernel.state import CHECKPOINT_PREFIX, State, resource_key
from pbconv.loading.opening import Opened
from pbconv.passes.editor import as_constant
from pbconv.passes.simplify.inline import inline_calls
from pbconv.runtime.session import Options, Session
from pbconv.schema.functions import Functions, Instance, normalize_function

_TEXT_FILE_OPS = ("InitializeTableFromTextFile", "InitializeTableFromTextFileV2")
Unusable = dict[Hashable, str]


def restore(opened: Opened, state: State) -> None:
    """Restore the variables and fill the tables."""
    meta, paths = opened.meta_graph, {}
    state.missing_checkpoint = opened.missing_checkpoint
    if meta and opened.folder:
        state.assets = assets = AssetFolder(opened.folder.absolute())
        paths = {name: assets.path_of(file) for name, file in saved_model.asset_files(meta).items()}
    state.is_loading = True
    unusable: Unusable = {}
    if opened.bundle:
        filename, targets = _saver(opened)
        state.checkpoint = opened.bundle
        unusable |= _run(opened.graph, paths | {filename: CHECKPOINT_PREFIX}, targets, state)
        state.checkpoint = None
    if meta and (targets := saved_model.init_ops(meta)):
        unusable |= _run(opened.graph, paths, targets, state)
    state.is_loading, state.unusable = False, unusable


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
        if node.op in _TEXT_FILE_OPS and not has_assets:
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


def _saver(opened: Opened) -> tuple[str, list[str]]:
    """The tensor that takes the checkpoint's path, and the nodes that restore from it."""
    saver = opened.meta_graph.saver_def if opened.meta_graph else None
    if saver and saver.restore_op_name:
        return saver.filename_tensor_name, [saver.restore_op_name]
    nodes = opened.graph.nodes
    users: dict[Ref, list[Node]] = defaultdict(list)
    for node in nodes.values():
        for ref in node.inputs:
            users[ref].append(node)
    savers: dict[str, list[str]] = defaultdict(list)
    for node in nodes.values():
        if node.op == "RestoreV2" and node.inputs:
            savers[str(node.inputs[0])] += sorted(_assignments(node, users))
    for node in users[Ref("saver_filename")]:
        if _restores(node, opened.graph):
            savers["saver_filename"].append(node.name)
    if not savers:
        raise PbconvError(
            printable(f"{opened.document.name} has no saver, so nothing says which of the ")
            + "checkpoint's keys belongs to which variable; use the checkpoint's .meta file, "
            "or write the graph after making a tf.compat.v1.train.Saver"
        )
    # Savers for some of the variables, or for their averages, are made besides the main one.
    return max(savers.items(), key=lambda saver: len(saver[1]))


def _assignments(restore: Node, users: Mapping[Ref, list[Node]]) -> set[str]:
    """The last nodes on the ways that a RestoreV2's values take."""

    def following(node: Node) -> Sequence[Node]:
        return () if node.op == "Assign" else users.get(Ref(node.name), ())

    count = len(types) if isinstance(types := restore.attrs.get("dtypes"), tuple) else 0
    first = [user for port in range(count) for user in users.get(Ref(restore.name, port), ())]
    return {node.name for node in reachable(first, following) if not following(node)}


def _restores(call: Node, graph: Graph) -> bool:
    bodies = [
        graph.functions[f.name].body for f in call.function_refs() if f.name in graph.functions
    ]
    return any(node.op == "RestoreV2" for body in bodies for node in body.nodes.values())
