"""Exactly these of TensorFlow's ops are reported, whatever their attrs."""

from collections import defaultdict

import pbconv
from pbconv.proto.graph_pb2 import GraphDef
from pbconv.schema import opdefs

REPORTED = {
    "call Python code": """
        EagerPyFunc PyFunc PyFuncStateless
    """,
    "write files": """
        CalibrationStatisticsSaver CreateSummaryDbWriter CreateSummaryFileWriter DatasetToTFRecord
        DumpTensor ExperimentalDatasetToTFRecord FileSystemSetConfiguration MergeV2Checkpoints Save
        SaveDataset SaveDatasetV2 SaveSlices SaveV2 SnapshotChunkDataset SnapshotDataset
        SnapshotDatasetReader SnapshotDatasetV2 SnapshotNestedDatasetReader WriteFile
    """,
    "read files": """
        CSVDataset CSVDatasetV2 DTensorRestoreV2 ExperimentalCSVDataset ExperimentalLMDBDataset
        ExperimentalMatchingFilesDataset ExperimentalSqlDataset FixedLengthRecordDataset
        FixedLengthRecordDatasetV2 FixedLengthRecordReader FixedLengthRecordReaderV2
        GenerateVocabRemapping ImmutableConst InitializeTableFromTextFile
        InitializeTableFromTextFileV2 LMDBDataset LMDBReader ListSnapshotChunksDataset
        LoadAndRemapMatrix LoadDataset MatchingFiles MatchingFilesDataset ReadFile RecordInput
        Restore RestoreSlice RestoreV2 SqlDataset TFRecordDataset TFRecordDatasetV2 TFRecordReader
        TFRecordReaderV2 TextLineDataset TextLineReader TextLineReaderV2 WholeFileReader
        WholeFileReaderV2
    """,
    "use the network": """
        DataServiceDataset DataServiceDatasetV2 DataServiceDatasetV3 DataServiceDatasetV4
        DistributedSave RegisterDataset RegisterDatasetV2 RpcClient RpcServer
    """,
    "write files, if it is given a file name": "CacheDataset CacheDatasetV2",
}
DEBUGGERS = "DebugIdentity DebugIdentityV2 DebugIdentityV3 DebugNanCount DebugNumericSummary"


def hazards(ops, debug_urls=()):
    graph = GraphDef()
    for op in ops:
        node = graph.node.add(name=f"{op}_node".lstrip("_"), op=op)
        if debug_urls:
            node.attr["debug_urls"].list.s.extend(debug_urls)
    found = defaultdict(set)
    for problem in pbconv.check(graph):
        if problem.code in ("file-access", "network-access", "runs-python"):
            found[problem.message.partition("would ")[2]].add(problem.node.removesuffix("_node"))
    return found


def test_the_ops_that_reach_outside_the_model():
    assert hazards(opdefs.names()) == {what: set(ops.split()) for what, ops in REPORTED.items()}


def test_a_debugger_is_a_hazard_with_a_url():
    ops = set(DEBUGGERS.split())
    assert hazards(ops, [b"file:///tmp/dump"]) == {"write files or use the network": ops}
