"""Kinds of op that several passes ask about.

These are sets and not traits of a kernel, since they also hold ops that pbconv cannot run.
"""

from __future__ import annotations


def _ops(names: str) -> frozenset[str]:
    return frozenset(names.split())


NAMED_MUTABLE_TABLES = _ops("""
    MutableHashTable MutableHashTableV2 MutableHashTableOfTensors MutableHashTableOfTensorsV2
    MutableDenseHashTable MutableDenseHashTableV2
""")
MUTABLE_TABLES = NAMED_MUTABLE_TABLES | _ops("""
    AnonymousMutableHashTable AnonymousMutableHashTableOfTensors AnonymousMutableDenseHashTable
""")
NAMED_TABLES = NAMED_MUTABLE_TABLES | {"HashTable", "HashTableV2"}
TABLES = NAMED_TABLES | MUTABLE_TABLES | {"AnonymousHashTable"}
TABLE_FILLERS = _ops("""
    LookupTableImport LookupTableImportV2 InitializeTable InitializeTableV2
    InitializeTableFromTextFile InitializeTableFromTextFileV2 InitializeTableFromDataset
""")
TABLE_READERS = _ops("""
    LookupTableFind LookupTableFindV2 LookupTableSize LookupTableSizeV2 LookupTableExport
    LookupTableExportV2
""")
LIST_MAKERS = _ops("""
    EmptyTensorList TensorListReserve TensorListFromTensor TensorListScatter TensorListScatterV2
    TensorListSplit
""")
TENSOR_ARRAY_OPS = _ops("""
    TensorArray TensorArrayV2 TensorArrayV3 TensorArrayClose TensorArrayCloseV2 TensorArrayCloseV3
    TensorArrayConcat TensorArrayConcatV2 TensorArrayConcatV3 TensorArrayGather TensorArrayGatherV2
    TensorArrayGatherV3 TensorArrayGrad TensorArrayGradV2 TensorArrayGradV3 TensorArrayGradWithShape
    TensorArrayPack TensorArrayUnpack TensorArrayRead TensorArrayReadV2 TensorArrayReadV3
    TensorArrayScatter TensorArrayScatterV2 TensorArrayScatterV3 TensorArraySize TensorArraySizeV2
    TensorArraySizeV3 TensorArraySplit TensorArraySplitV2 TensorArraySplitV3 TensorArrayWrite
    TensorArrayWriteV2 TensorArrayWriteV3
""")
ASSIGNMENTS = _ops("Assign AssignVariableOp")
BATCH_NORMS = _ops("FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3")
TRANSPOSED_CONVOLUTIONS = _ops("Conv2DBackpropInput Conv3DBackpropInputV2")
RESIZES = _ops("ResizeBilinear ResizeNearestNeighbor ResizeBicubic ResizeArea")
DIVISIONS = _ops("RealDiv Div DivNoNan FloorDiv TruncateDiv")
RANDOM = _ops("""
    Multinomial RandomCrop RandomGamma RandomPoisson RandomPoissonV2 RandomShuffle
    RandomStandardNormal RandomUniform RandomUniformInt TruncatedNormal
""")
