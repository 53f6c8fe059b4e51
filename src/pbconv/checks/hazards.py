"""Ops through which a model reaches outside itself when TensorFlow runs it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache

from pbconv.base.errors import Diagnostic
from pbconv.checks.assets import AssetPaths
from pbconv.checks.rule import Rule
from pbconv.checks.subject import Subject
from pbconv.formats.saved_model import init_ops
from pbconv.graph import Graph, Node, Ref
from pbconv.graph.order import reached_nodes

_SAVES = r"Save(V2|Slices)?|MergeV2Checkpoints"
_RESTORES = r"Restore(V2|Slice)?"
_HAZARDS = {
    r"PyFunc(Stateless)?|EagerPyFunc": ("runs-python", "call Python code"),
    rf"{_SAVES}|WriteFile|\w*DatasetToTFRecord|CreateSummary(File|Db)Writer|SaveDataset(V2)?"
    r"|Snapshot\w*Dataset\w*|DumpTensor|CalibrationStatisticsSaver|FileSystemSetConfiguration": (
        "file-access",
        "write files",
    ),
    rf"{_RESTORES}|DTensorRestoreV2|ReadFile|\w*MatchingFiles\w*|ImmutableConst|RecordInput"
    r"|InitializeTableFromTextFile(V2)?|LoadAndRemapMatrix|GenerateVocabRemapping|LoadDataset"
    r"|ListSnapshotChunksDataset"
    r"|\w*(TFRecord|TextLine|FixedLengthRecord|WholeFile|LMDB|CSV|Sql)(Reader|Dataset)(V2)?": (
        "file-access",
        "read files",
    ),
    r"Rpc(Client|Server)|DataServiceDataset(V\d)?|RegisterDataset(V2)?|DistributedSave": (
        "network-access",
        "use the network",
    ),
}

Place = tuple[str | None, str]
"""A node's function, if it is in one, and its name."""


def _find_hazards(subject: Subject) -> Iterator[Diagnostic]:
    """A model's own saver is left out, as long as it runs only to save and to restore.

    So is filling a table from one of the model's own assets as it is loaded.
    """
    opened, graph = subject.opened, subject.graph
    bodies: dict[str | None, Graph] = {None: graph}
    bodies.update((name, function.body) for name, function in graph.functions.items())
    meta = opened.meta_graph
    has_saver = bool(meta and meta.saver_def.restore_op_name)
    served: set[Place] = set()
    restoring: set[Place] = set()
    answering: set[Place] = set()
    if meta:
        outputs = [name for found in opened.signatures.values() for name in found.outputs.values()]
        answering = _reached(graph, outputs or opened.outputs().values())
        served = answering | _reached(graph, init_ops(meta))
        restoring = _reached(graph, [meta.saver_def.restore_op_name])
    assets = cache(lambda: AssetPaths(opened))
    for function, body in bodies.items():
        for node in body.nodes.values():
            if not (hazard := _hazard(node)):
                continue
            place = function, node.name
            is_vocabulary = node.op.startswith("InitializeTableFromTextFile") and node.inputs
            is_loading = meta and place not in answering
            if is_vocabulary and is_loading and assets().is_asset(function, node.inputs[-1]):
                continue
            if has_saver and place not in served:
                own = _RESTORES if place in restoring else f"{_SAVES}|{_RESTORES}"
                if re.fullmatch(own, node.op):
                    continue
            found = node.warning(hazard[0], f"in TensorFlow, this op would {hazard[1]}")
            yield replace(found, function=function)


def _hazard(node: Node) -> tuple[str, str] | None:
    if node.op == "PrintV2" and str(node.attrs.get("output_stream")).startswith("file://"):
        return "file-access", "write files"
    if node.op.startswith("Debug") and node.attrs.get("debug_urls"):
        return "file-access", "write files or use the network"
    if node.op.startswith("CacheDataset"):
        return "file-access", "write files, if it is given a file name"
    return _hazard_of_op(node.op[:100])


@cache
def _hazard_of_op(op: str) -> tuple[str, str] | None:
    return next((found for ops, found in _HAZARDS.items() if re.fullmatch(ops, op)), None)


def _reached(graph: Graph, tensors: Iterable[str]) -> set[Place]:
    roots = [Ref.parse(name).node for name in tensors]
    return {(function, node.name) for function, node in reached_nodes(graph, roots)}


_UNTRUSTED = """Do not load the model into TensorFlow unless you trust it. This goes by a list of
TensorFlow's own ops, so a model without this warning is not proven safe."""

RULES = [
    Rule(
        "file-access",
        "warning",
        "In TensorFlow, the op would read or write files.",
        _UNTRUSTED,
        "A ReadFile or WriteFile node, or a SaveV2 node that an output needs.",
        find=_find_hazards,  # It finds the next two as well.
    ),
    Rule(
        "network-access",
        "warning",
        "In TensorFlow, the op would use the network.",
        _UNTRUSTED,
        "An RpcClient or DataServiceDataset node.",
    ),
    Rule(
        "runs-python",
        "warning",
        "In TensorFlow, the op would call Python code.",
        _UNTRUSTED,
        "A PyFunc node, which tf.numpy_function makes.",
    ),
]
