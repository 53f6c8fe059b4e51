"""Ops through which a model reaches outside itself when TensorFlow runs it."""

from __future__ import annotations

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
from pbconv.schema.op_sets import TEXT_FILE_FILLERS, op_set

_SAVES = op_set("Save SaveV2 SaveSlices MergeV2Checkpoints")
_RESTORES = op_set("Restore RestoreV2 RestoreSlice")
_PYTHON_CALLS = op_set("EagerPyFunc PyFunc PyFuncStateless")
_WRITERS = op_set("""
    CalibrationStatisticsSaver CreateSummaryDbWriter CreateSummaryFileWriter DatasetToTFRecord
    DumpTensor ExperimentalDatasetToTFRecord FileSystemSetConfiguration SaveDataset SaveDatasetV2
    SnapshotChunkDataset SnapshotDataset SnapshotDatasetReader SnapshotDatasetV2
    SnapshotNestedDatasetReader WriteFile
""")
_READERS = op_set("""
    CSVDataset CSVDatasetV2 DTensorRestoreV2 ExperimentalCSVDataset ExperimentalLMDBDataset
    ExperimentalMatchingFilesDataset ExperimentalSqlDataset FixedLengthRecordDataset
    FixedLengthRecordDatasetV2 FixedLengthRecordReader FixedLengthRecordReaderV2
    GenerateVocabRemapping ImmutableConst LMDBDataset LMDBReader ListSnapshotChunksDataset
    LoadAndRemapMatrix LoadDataset MatchingFiles MatchingFilesDataset ReadFile RecordInput
    SqlDataset TFRecordDataset TFRecordDatasetV2 TFRecordReader TFRecordReaderV2 TextLineDataset
    TextLineReader TextLineReaderV2 WholeFileReader WholeFileReaderV2
""")
_NETWORK_USERS = op_set("""
    DataServiceDataset DataServiceDatasetV2 DataServiceDatasetV3 DataServiceDatasetV4
    DistributedSave RegisterDataset RegisterDatasetV2 RpcClient RpcServer
""")
_DEBUGGERS = op_set(
    "DebugIdentity DebugIdentityV2 DebugIdentityV3 DebugNanCount DebugNumericSummary"
)
_HAZARDS = {
    _PYTHON_CALLS: ("runs-python", "call Python code"),
    _WRITERS | _SAVES: ("file-access", "write files"),
    _READERS | _RESTORES | TEXT_FILE_FILLERS: ("file-access", "read files"),
    _NETWORK_USERS: ("network-access", "use the network"),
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
            is_vocabulary = node.op in TEXT_FILE_FILLERS and node.inputs
            is_loading = meta and place not in answering
            if is_vocabulary and is_loading and assets().is_asset(function, node.inputs[-1]):
                continue
            if has_saver and place not in served:
                own = _RESTORES if place in restoring else _SAVES | _RESTORES
                if node.op in own:
                    continue
            found = node.warning(hazard[0], f"in TensorFlow, this op would {hazard[1]}")
            yield replace(found, function=function)


def _hazard(node: Node) -> tuple[str, str] | None:
    if node.op == "PrintV2" and str(node.attrs.get("output_stream")).startswith("file://"):
        return "file-access", "write files"
    if node.op in _DEBUGGERS and node.attrs.get("debug_urls"):
        return "file-access", "write files or use the network"
    if node.op in ("CacheDataset", "CacheDatasetV2"):
        return "file-access", "write files, if it is given a file name"
    return next((found for ops, found in _HAZARDS.items() if node.op in ops), None)


def _reached(graph: Graph, tensors: Iterable[str]) -> set[Place]:
    roots = [Ref.parse(name).node for name in tensors]
    return {(function, node.name) for function, node in reached_nodes(graph, roots)}


_UNTRUSTED = """Do not load the model into TensorFlow unless you trust it. This relies on a list of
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
