"""Dense and sparse tensors as serialized TensorProtos, or in variants."""

from __future__ import annotations

from itertools import pairwise

import numpy as np
from google.protobuf.message import DecodeError

from pbconv.base import dtypes, limits, shapes
from pbconv.base.dtypes import Array, DType
from pbconv.base.errors import PbconvError, UnsupportedError
from pbconv.base.shapes import Shape
from pbconv.formats.tensors import StoredTensor, encode_shape
from pbconv.formats.wire import varint
from pbconv.graph import Tensor
from pbconv.kernel.handles import Handle, box, unbox
from pbconv.kernel.inputs import PartialInts, Vector
from pbconv.kernel.registry import op
from pbconv.kernel.rules import scalar
from pbconv.ops.sparse.tensors import check_ordered, check_within, count_and_rank, length_shape
from pbconv.proto.tensor_pb2 import TensorProto


class BoxedTensor(Handle):
    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor


def _serialized(x: Array, dtype: DType, listed_strings: bool = False) -> bytes:
    if dtype.kind == "handle":
        raise UnsupportedError(f"serializing a {dtype} is not supported")
    proto = TensorProto(dtype=dtype.enum)  # type: ignore[arg-type]
    encode_shape(x.shape, proto.tensor_shape)
    if dtype is not dtypes.STRING:
        proto.tensor_content = x.tobytes()
    elif listed_strings:
        proto.string_val.extend(x.ravel())
    else:
        proto.tensor_content = b"".join([*map(varint, map(len, x.ravel())), *x.ravel()])
    return proto.SerializeToString(deterministic=True)


def _parsed(item: bytes | Handle, dtype: DType) -> Array:
    if isinstance(item, bytes):
        try:
            tensor: Tensor = StoredTensor(TensorProto.FromString(item))
        except DecodeError:
            raise PbconvError("the string is not a serialized TensorProto") from None
    else:
        tensor = unbox(box(item), BoxedTensor).tensor
    if tensor.dtype is not dtype:
        raise PbconvError(f"the serialized tensor must be {dtype}, but is {tensor.dtype}")
    return tensor.array()


@op("SerializeTensor", shape=scalar)
def serialize_tensor(x: Array, *, T: DType) -> bytes:
    return _serialized(x, T, listed_strings=True)


def _any_shape(serialized: Shape) -> Shape:
    shapes.with_rank(serialized, 0, "serialized")
    return None


@op("ParseTensor", shape=_any_shape)
def parse_tensor(serialized: bytes, *, out_type: DType) -> Array:
    return _parsed(serialized, out_type)


def _triple(indices: Shape, values: Shape, shape: Shape) -> Shape:
    shapes.with_rank(indices, 2, "the sparse indices")
    shapes.with_rank(values, 1, "the sparse values")
    shapes.with_rank(shape, 1, "the dense shape")
    return (3,)


@op("SerializeSparse", shape=_triple)
def serialize_sparse(
    indices: Array, values: Array, shape: Array, *, T: DType, out_type: DType
) -> Array:
    parts = zip((indices, values, shape), (dtypes.INT64, T, dtypes.INT64))
    if out_type is dtypes.STRING:
        return np.array([_serialized(*part) for part in parts], object)
    return np.array([BoxedTensor(Tensor(x.copy(), dtype)) for x, dtype in parts], object)


def _triples(indices: Shape, values: Shape, shape: PartialInts) -> Shape:
    _, rank = count_and_rank(indices, values, length_shape(shape))
    if rank is not None and rank < 2:
        raise PbconvError(f"the sparse tensor must have rank 2 or more, but has rank {rank}")
    return shapes.non_negative((shape[0] if shape else None, 3), "the result's shape")


@op("SerializeManySparse", shape=_triples)
def serialize_many_sparse(
    indices: Array, values: Array, shape: Vector, *, T: DType, out_type: DType
) -> Array:
    check_within(indices, shape)
    check_ordered(indices)
    splits = indices[:, 0].searchsorted(np.arange(shape[0] + 1))
    rest = np.array(shape[1:], np.int64)
    rows = [
        serialize_sparse(indices[start:stop, 1:], values[start:stop], rest, T=T, out_type=out_type)
        for start, stop in pairwise(splits)
    ]
    return np.array(rows, object).reshape(-1, 3)


def _sparse_parts(serialized: Shape) -> list[Shape]:
    shapes.min_rank(serialized, 1, "serialized_sparse")
    if serialized:
        shapes.same_dim(serialized[-1], 3, "the last dimension of serialized_sparse and 3")
    if shapes.size(serialized) == 0:
        raise PbconvError("serialized_sparse must hold at least one tensor")
    return [(None, None), (None,), (None,)]


def _many_sparse_parts(serialized: Shape) -> list[Shape]:
    return _sparse_parts(shapes.with_rank(serialized, 2, "serialized_sparse"))


@op("DeserializeSparse", shape=_sparse_parts)
@op("DeserializeManySparse", shape=_many_sparse_parts)
def deserialize_sparse(serialized: Array, *, dtype: DType) -> list[Array]:
    outer = serialized.shape[:-1]
    indices, values, dims = [], [], []
    count = 0
    for place, triple in zip(np.ndindex(outer), serialized.reshape(-1, 3)):
        own, data, shape = map(_parsed, triple, (dtypes.INT64, dtype, dtypes.INT64))
        count_and_rank(own.shape, data.shape, shape.shape)
        count += len(own)
        limits.check_tensor([count, len(outer) + len(shape)], 8)
        indices.append(np.hstack([np.full((len(own), len(outer)), place, np.int64), own]))
        values.append(data)
        dims.append(shape)
        shapes.same_dim(len(shape), len(dims[0]), "the ranks of the sparse tensors")
    return [np.concatenate(indices), np.concatenate(values), np.array([*outer, *np.max(dims, 0)])]
