"""TensorProto to and from arrays, read as TensorFlow's Const kernel reads it."""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from pbconv.base import dtypes, limits, shapes
from pbconv.base.dtypes import Array, DType
from pbconv.base.errors import PbconvError, UnsupportedError
from pbconv.base.shapes import Shape
from pbconv.formats.wire import read_varints
from pbconv.graph.attrs import Tensor, read_only
from pbconv.proto.tensor_pb2 import TensorProto, TensorShapeProto

# The repeated field for each type, and the type of its items. Other types use int_val.
_VALUE_FIELDS = {
    dtypes.FLOAT32: ("float_val", "float32"),
    dtypes.FLOAT64: ("double_val", "float64"),
    dtypes.FLOAT16: ("half_val", "int32"),
    dtypes.BFLOAT16: ("half_val", "int32"),
    dtypes.COMPLEX64: ("scomplex_val", "float32"),
    dtypes.COMPLEX128: ("dcomplex_val", "float64"),
    dtypes.INT64: ("int64_val", "int64"),
    dtypes.UINT32: ("uint32_val", "uint32"),
    dtypes.UINT64: ("uint64_val", "uint64"),
    dtypes.BOOL: ("bool_val", "bool"),
    dtypes.STRING: ("string_val", "object"),
}


class StoredTensor(Tensor):
    """A TensorProto, decoded on first use."""

    def __init__(self, proto: TensorProto) -> None:
        self.proto = proto
        self.dtype = dtypes.from_enum(proto.dtype)
        self.shape = tuple([dim.size for dim in proto.tensor_shape.dim])
        self._decoded: Callable[[], Array | None] = _nothing

    def array(self) -> Array:
        array = self._decoded()
        if array is None:
            array = self.decode()
            # Weights that a plan has folded into others need not stay in memory as well.
            self._decoded = (lambda: array) if self.is_at_hand else weakref.ref(array)
        return array

    def decode(self) -> Array:
        """The values, not kept."""
        stored = self.stored_values()
        limits.check_tensor(self.shape, self.dtype.itemsize)
        flat = repeat_last(stored, math.prod(self.shape))
        try:
            return read_only(flat.reshape(self.shape))
        except ValueError as error:
            raise UnsupportedError(f"NumPy cannot hold a {self}: {error}") from None

    def stored_values(self) -> Array:
        content = self.proto.tensor_content
        if fault := self._fault(content):
            raise PbconvError(f"malformed tensor: {fault}")
        if self.dtype.kind == "handle":
            raise UnsupportedError(f"pbconv cannot read a constant of type {self.dtype}")
        count = math.prod(self.shape)
        if content and count:
            return _from_content(content, self.dtype, count)
        return _listed_values(self.proto, self.dtype)[:count]

    @property
    def is_at_hand(self) -> bool:
        return math.prod(self.shape) <= 2**16

    def fault(self) -> str | None:
        return self._fault(self.proto.tensor_content)

    def _fault(self, content: bytes) -> str | None:
        if self.dtype.kind == "bad":
            return f"its dtype is {self.dtype}"
        if len(self.shape) > shapes.MAX_RANK:
            return f"it has {len(self.shape)} dimensions, and the most is {shapes.MAX_RANK}"
        count = math.prod(self.shape)
        if min(self.shape, default=0) < 0 or count >= 2**63:
            return f"{shapes.show(self.shape)} is not the shape of a tensor"
        if not content or not count or self.dtype.kind == "handle":
            return None
        if self.dtype is dtypes.STRING:
            if _split_strings(content, count) is None:
                return f"tensor_content does not hold {count} strings"
        elif len(content) != count * self.dtype.itemsize:
            expected = count * self.dtype.itemsize
            return f"{self} takes {expected} bytes, but tensor_content has {len(content)}"
        return None

    def __reduce__(self) -> tuple[Any, ...]:
        return StoredTensor, (self.proto,)


def _nothing() -> None:
    return None


def _from_content(content: bytes, dtype: DType, count: int) -> Array:
    if dtype is dtypes.STRING:
        return np.array(_split_strings(content, count), object)
    if dtype is dtypes.BOOL:
        return np.frombuffer(content, np.uint8).astype(bool)
    return np.frombuffer(content, dtype.numpy)


def _split_strings(content: bytes, count: int) -> list[bytes] | None:
    """Decode `count` varint lengths followed by the strings, or None if that is not what it is."""
    try:
        lengths, position = read_varints(content, 0, count)
    except PbconvError:
        return None
    if position + sum(lengths) != len(content):
        return None
    return [content[start:end] for start, end in pairwise(accumulate(lengths, initial=position))]


def _listed_values(proto: TensorProto, dtype: DType) -> Array:
    if dtype.kind == "float" and dtype.itemsize == 1:
        return np.frombuffer(proto.float8_val, dtype.numpy)
    field, item = _VALUE_FIELDS.get(dtype, ("int_val", "int32"))
    values = np.array(getattr(proto, field)[:], item)
    if field == "half_val":
        return values.astype(np.uint16).view(dtype.numpy)
    if dtype.kind == "complex":
        return values[: len(values) // 2 * 2].view(dtype.numpy)
    return values.astype(dtype.numpy, copy=False)


def repeat_last(values: Array, count: int) -> Array:
    """`count` values: these, and then the last again and again, or zeros if there are none."""
    if len(values) >= count:
        return values[:count]
    if not len(values) and values.dtype != object:
        return np.zeros(count, values.dtype)
    result = np.empty(count, values.dtype)
    result[: len(values)] = values
    result[len(values) :] = values[-1:] if len(values) else np.array([b""], object)
    return result


def encode_tensor(tensor: Tensor, proto: TensorProto) -> None:
    """Fill `proto`. A tensor that came from a file keeps its encoding."""
    if isinstance(tensor, StoredTensor):
        proto.CopyFrom(tensor.proto)
        return
    if tensor.dtype.kind == "handle":
        raise PbconvError(f"a {tensor.dtype} cannot be written as a constant")
    array = tensor.array()
    proto.dtype = tensor.dtype.enum  # type: ignore[assignment]
    encode_shape(tensor.shape, proto.tensor_shape)
    if tensor.dtype is dtypes.STRING:
        proto.string_val.extend(array.ravel())
    elif array.size == 1 and tensor.dtype.name in ("float32", "int32", "int64", "bool"):
        getattr(proto, _VALUE_FIELDS.get(tensor.dtype, ("int_val",))[0]).append(array.item())
    else:
        proto.tensor_content = array.tobytes()


def decode_shape(proto: TensorShapeProto) -> Shape:
    if proto.unknown_rank:
        return None
    return tuple([None if dim.size == -1 else dim.size for dim in proto.dim])


def encode_shape(shape: Sequence[int | None] | None, proto: TensorShapeProto) -> None:
    proto.SetInParent()
    proto.unknown_rank = shape is None
    for dim in shape or ():
        proto.dim.add(size=-1 if dim is None else dim)
