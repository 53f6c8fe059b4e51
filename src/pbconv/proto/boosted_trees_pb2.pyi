from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Tree(_message.Message):
    __slots__ = ("nodes",)
    class Leaf(_message.Message):
        __slots__ = ("vector", "scalar")
        class Vector(_message.Message):
            __slots__ = ("value",)
            VALUE_FIELD_NUMBER: _ClassVar[int]
            value: _containers.RepeatedScalarFieldContainer[float]
            def __init__(self, value: _Optional[_Iterable[float]] = ...) -> None: ...
        VECTOR_FIELD_NUMBER: _ClassVar[int]
        SCALAR_FIELD_NUMBER: _ClassVar[int]
        vector: Tree.Leaf.Vector
        scalar: float
        def __init__(self, vector: _Optional[_Union[Tree.Leaf.Vector, _Mapping]] = ..., scalar: _Optional[float] = ...) -> None: ...
    class BucketizedSplit(_message.Message):
        __slots__ = ("feature_id", "threshold", "left_id", "right_id", "dimension_id")
        FEATURE_ID_FIELD_NUMBER: _ClassVar[int]
        THRESHOLD_FIELD_NUMBER: _ClassVar[int]
        LEFT_ID_FIELD_NUMBER: _ClassVar[int]
        RIGHT_ID_FIELD_NUMBER: _ClassVar[int]
        DIMENSION_ID_FIELD_NUMBER: _ClassVar[int]
        feature_id: int
        threshold: int
        left_id: int
        right_id: int
        dimension_id: int
        def __init__(self, feature_id: _Optional[int] = ..., threshold: _Optional[int] = ..., left_id: _Optional[int] = ..., right_id: _Optional[int] = ..., dimension_id: _Optional[int] = ...) -> None: ...
    class CategoricalSplit(_message.Message):
        __slots__ = ("feature_id", "value", "left_id", "right_id", "dimension_id")
        FEATURE_ID_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        LEFT_ID_FIELD_NUMBER: _ClassVar[int]
        RIGHT_ID_FIELD_NUMBER: _ClassVar[int]
        DIMENSION_ID_FIELD_NUMBER: _ClassVar[int]
        feature_id: int
        value: int
        left_id: int
        right_id: int
        dimension_id: int
        def __init__(self, feature_id: _Optional[int] = ..., value: _Optional[int] = ..., left_id: _Optional[int] = ..., right_id: _Optional[int] = ..., dimension_id: _Optional[int] = ...) -> None: ...
    class Node(_message.Message):
        __slots__ = ("leaf", "bucketized_split", "categorical_split")
        LEAF_FIELD_NUMBER: _ClassVar[int]
        BUCKETIZED_SPLIT_FIELD_NUMBER: _ClassVar[int]
        CATEGORICAL_SPLIT_FIELD_NUMBER: _ClassVar[int]
        leaf: Tree.Leaf
        bucketized_split: Tree.BucketizedSplit
        categorical_split: Tree.CategoricalSplit
        def __init__(self, leaf: _Optional[_Union[Tree.Leaf, _Mapping]] = ..., bucketized_split: _Optional[_Union[Tree.BucketizedSplit, _Mapping]] = ..., categorical_split: _Optional[_Union[Tree.CategoricalSplit, _Mapping]] = ...) -> None: ...
    NODES_FIELD_NUMBER: _ClassVar[int]
    nodes: _containers.RepeatedCompositeFieldContainer[Tree.Node]
    def __init__(self, nodes: _Optional[_Iterable[_Union[Tree.Node, _Mapping]]] = ...) -> None: ...

class TreeEnsemble(_message.Message):
    __slots__ = ("trees", "tree_weights")
    TREES_FIELD_NUMBER: _ClassVar[int]
    TREE_WEIGHTS_FIELD_NUMBER: _ClassVar[int]
    trees: _containers.RepeatedCompositeFieldContainer[Tree]
    tree_weights: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, trees: _Optional[_Iterable[_Union[Tree, _Mapping]]] = ..., tree_weights: _Optional[_Iterable[float]] = ...) -> None: ...
