"""Kinds of op that several passes ask about.

These are sets and not traits of a kernel, since they also hold ops that pbconv cannot run.
"""

from __future__ import annotations


def op_set(names: str) -> frozenset[str]:
    return frozenset(names.split())


NAMED_MUTABLE_TABLES = op_set("""
    MutableHashTable MutableHashTableV2 MutableHashTableOfTensors MutableHashTableOfTensorsV2
    MutableDenseHashTable MutableDenseHashTableV2
""")
MUTABLE_TABLES = NAMED_MUTABLE_TABLES | op_set("""
    AnonymousMutableHashTable AnonymousMutableHashTableOfTensors AnonymousMutableDenseHashTable
""")
NAMED_TABLES = NAMED_MUTABLE_TABLES | {"HashTable", "HashTableV2"}
TABLES = NAMED_TABLES | MUTABLE_TABLES | {"AnonymousHashTable"}
TABLE_FILLERS = op_set("""
    LookupTableImport LookupTableImportV2 InitializeTable InitializeTableV2
    InitializeTableFromTextFile InitializeTableFromTextFileV2 InitializeTableFromDataset
""")
TEXT_FILE_FILLERS = op_set("InitializeTableFromTextFile InitializeTableFromTextFileV2")
TABLE_READERS = op_set("""
    LookupTableFind LookupTableFindV2 LookupTableSize LookupTableSizeV2 LookupTableExport
    LookupTableExportV2
""")
LIST_MAKERS = op_set("""
    EmptyTensorList TensorListReserve TensorListFromTensor TensorListScatter TensorListScatterV2
    TensorListSplit
""")
TENSOR_ARRAY_OPS = op_set("""
    TensorArray TensorArrayV2 TensorArrayV3 TensorArrayClose TensorArrayCloseV2 TensorArrayCloseV3
    TensorArrayConcat TensorArrayConcatV2 TensorArrayConcatV3 TensorArrayGather TensorArrayGatherV2
    TensorArrayGatherV3 TensorArrayGrad TensorArrayGradV2 TensorArrayGradV3 TensorArrayGradWithShape
    TensorArrayPack TensorArrayUnpack TensorArrayRead TensorArrayReadV2 TensorArrayReadV3
    TensorArrayScatter TensorArrayScatterV2 TensorArrayScatterV3 TensorArraySize TensorArraySizeV2
    TensorArraySizeV3 TensorArraySplit TensorArraySplitV2 TensorArraySplitV3 TensorArrayWrite
    TensorArrayWriteV2 TensorArrayWriteV3
""")
CUDNN_OPS = op_set("""
    CudnnRNN CudnnRNNBackprop CudnnRNNBackpropV2 CudnnRNNBackpropV3 CudnnRNNCanonicalToParams
    CudnnRNNCanonicalToParamsV2 CudnnRNNParamsSize CudnnRNNParamsToCanonical
    CudnnRNNParamsToCanonicalV2 CudnnRNNV2 CudnnRNNV3
""")
ASSIGNMENTS = op_set("Assign AssignVariableOp")
BATCH_NORMS = op_set("FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3")
TRANSPOSED_CONVOLUTIONS = op_set("Conv2DBackpropInput Conv3DBackpropInputV2")
RESIZES = op_set("ResizeBilinear ResizeNearestNeighbor ResizeBicubic ResizeArea")
DIVISIONS = op_set("RealDiv Div DivNoNan FloorDiv TruncateDiv")
RANDOM = op_set("""
    Multinomial RandomCrop RandomGamma RandomPoisson RandomPoissonV2 RandomShuffle
    RandomStandardNormal RandomUniform RandomUniformInt TruncatedNormal
""")
