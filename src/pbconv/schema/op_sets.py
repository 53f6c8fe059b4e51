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
NAMED_TABLES = NAMED_MUTABLE_TABLES | {"HashTable", "HashTableV2"}
TABLES = NAMED_TABLES | _ops("""
    AnonymousHashTable AnonymousMutableHashTable AnonymousMutableHashTableOfTensors
    AnonymousMutableDenseHashTable
""")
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
RANDOM = _ops("""
    Multinomial RandomCrop RandomGamma RandomPoisson RandomPoissonV2 RandomShuffle
    RandomStandardNormal RandomUniform RandomUniformInt TruncatedNormal
""")
