"""The values of `dense<...>` and the like, as TensorProtos."""

from __future__ import annotations

import binascii
import math
import re
from collections.abc import Sequence

import numpy as np

from pbconv.base import dtypes, limits, shapes
from pbconv.base.dtypes import Array, DType
from pbconv.base.errors import LimitError, PbconvError
from pbconv.formats.mlir.scanning import QUOTED, Inexpressible, Scanner, unquoted
from pbconv.formats.mlir.types import Type
from pbconv.formats.tensors import StoredTensor, encode_shape, encode_tensor
from pbconv.formats.text.faults import Fault
from pbconv.formats.text.reader import parse_text
from pbconv.graph import Tensor
from pbconv.proto.tensor_pb2 import TensorProto

ELIDED = b"__elided__"
_PIECE = re.compile(QUOTED + rb'|//[^\r\n]*|[^">/]+')
_ITEM = re.compile(rb"(" + QUOTED + rb'|[^\s\[\](),"]+)')
_BLOB = re.compile(rb'"0x([0-9A-Fa-f]*)"')
_FLOAT = re.compile(rb"-?\d+(\.\d*)?([eE][-+]?\d+)?")
# A sparse constant is stored in full, so a few bytes of text could take gigabytes.
_SMALL_SPARSE_BYTES, _SPARSE_GROWTH = 2**22, 1000
_TRUTHS = {b"true": 1, b"false": 0}
_SPLAT_FIELDS = {
    "float32": "float_val",
    "float64": "double_val",
    "complex64": "scomplex_val",
    "complex128": "dcomplex_val",
    "int64": "int64_val",
    "uint32": "uint32_val",
    "uint64": "uint64_val",
    "bool": "bool_val",
    "string": "string_val",
}


def read_literal(scanner: Scanner) -> bytes:
    """The text from the cursor to the closing angle bracket, less its comments."""
    pieces, at = [], scanner.at
    while piece := _PIECE.match(scanner.text, at):
        if not piece[0].startswith(b"//"):
            pieces.append(piece[0])
        at = piece.end()
    scanner.move(at)
    scanner.need(b">")
    return b"".join(pieces).strip()


def dense(literal: bytes, declared: Type, at: int) -> Tensor:
    dtype, shape = _static(declared, at)
    count = math.prod(shape)
    if dtype is not dtypes.STRING and (blob := _BLOB.fullmatch(literal)):
        return from_bytes(from_hex(blob[1], at), declared, at)
    values, outline = _values(literal, dtype, at)
    if outline == b"0":
        return _tensor(values, dtype, shape)
    if len(values) != count:
        raise Fault(at, f"{declared} has {count:,} values, but {len(values):,} are given")
    if count and not _is_outline_of(outline, shape):
        raise Fault(at, f"the brackets do not give the values the shape of {declared}")
    return _tensor(values, dtype, shape)


def sparse(literal: bytes, declared: Type, at: int) -> StoredTensor:
    """The indices, and then the values at them."""
    dtype, shape = _static(declared, at)
    limits.check_tensor(shape, dtype.itemsize)
    count = math.prod(shape) if literal else 1
    if count * dtype.itemsize > max(_SMALL_SPARSE_BYTES, _SPARSE_GROWTH * len(literal)):
        size = f"{count * dtype.itemsize:,} bytes"
        cause = f"a GraphDef has no sparse constants, and this {declared} would take {size}"
        raise Inexpressible(at, f"{cause}; compute it with tf.SparseToDense")
    flat = np.full(count, b"" if dtype is dtypes.STRING else 0, dtype.numpy)
    if literal:
        first = re.match(rb"\d+|\[[^\]\[]*\]|\[[^\]]*\](?:\s*,\s*\[[^\]]*\])*\s*\]", literal)
        rest = literal[first.end() :].strip() if first else b""
        if not first or not rest.startswith(b","):
            raise Fault(at, "a sparse constant is its indices, a comma and its values")
        indices, outline = _values(first[0], dtypes.INT64, at)
        if outline == b"0":
            indices = indices.repeat(len(shape))
        values, _ = _values(rest[1:], dtype, at)
        try:
            flat[np.ravel_multi_index(tuple(indices.reshape(-1, len(shape)).T), shape)] = values
        except (ValueError, TypeError):
            raise Fault(at, f"the indices do not fit the values and {declared}") from None
    return _tensor(flat, dtype, shape)


def from_hex(digits: bytes, at: int) -> bytes:
    try:
        return binascii.unhexlify(digits)
    except binascii.Error:
        raise Fault(at, "expected pairs of hex digits after 0x") from None


def from_bytes(data: bytes, declared: Type, at: int) -> Tensor:
    """All the values, or one for all, as they lie in memory."""
    dtype, shape = _static(declared, at)
    count = math.prod(shape)
    if dtype is dtypes.BOOL:
        bits = np.frombuffer(data, np.uint8)
        if len(data) == (count + 7) // 8 != count:
            bits = np.unpackbits(bits, count=count, bitorder="little")
        data = (bits != 0).tobytes()
    if dtype is dtypes.STRING or len(data) not in (dtype.itemsize, count * dtype.itemsize):
        size = count * dtype.itemsize
        raise Fault(at, f"{declared} takes {size:,} bytes, but {len(data):,} are given")
    return _tensor(np.frombuffer(data, dtype.numpy), dtype, shape)


def mangled(text: bytes, at: int) -> Tensor:
    """A TensorProto in text format, which is how the dialect holds what MLIR has no type for."""
    try:
        proto = parse_text(text.removeprefix(b"tftensor$"), TensorProto, "tensor_proto")
    except LimitError:
        raise
    except PbconvError as error:
        raise Fault(at, f"this is no TensorProto: {str(error).splitlines()[0]}") from None
    return StoredTensor(proto)


def elided(declared: Type, at: int) -> Tensor:
    """A constant whose values were not printed. Its content cannot pass for values."""
    dtype, shape = _static(declared, at)
    proto = _empty_proto(dtype, shape)
    fits = math.prod(shape) * dtype.itemsize == len(ELIDED)
    proto.tensor_content = ELIDED + b"_" if fits else ELIDED
    return StoredTensor(proto)


def is_elided(value: object) -> bool:
    if not isinstance(value, StoredTensor) or value.fault() is None:
        return False
    return value.proto.tensor_content.startswith(ELIDED)


def number(literal: bytes, dtype: DType, at: int) -> Array:
    """A vector of one value."""
    return _numbers([literal], dtype, at)


def _static(declared: Type, at: int) -> tuple[DType, tuple[int, ...]]:
    if declared.dtype is None or declared.dtype.kind == "handle":
        raise Inexpressible(at, f"TensorFlow has no constants of type {declared.element}")
    if not shapes.is_static(declared.shape) or math.prod(declared.shape) >= 2**63:
        raise Fault(at, f"{declared} is not a type that a constant can have")
    return declared.dtype, declared.shape


def _values(literal: bytes, dtype: DType, at: int) -> tuple[Array, bytes]:
    """The flat values, and the text with 0 for each."""
    pieces = _ITEM.split(literal)
    items = pieces[1::2]
    outline = b"0".join(pieces[::2]).translate(None, b" \t\r\n")
    if dtype is dtypes.STRING:
        if not all(item.startswith(b'"') for item in items):
            raise Fault(at, "expected strings in quotes")
        return np.array([unquoted(item, at) for item in items], object), outline
    if dtype.kind != "complex":
        return _numbers(items, dtype, at), outline
    if 2 * outline.count(b"(0,0)") != len(items):
        raise Fault(at, "a complex number is written (real, imaginary)")
    part = dtypes.FLOAT32 if dtype is dtypes.COMPLEX64 else dtypes.FLOAT64
    return _numbers(items, part, at).view(dtype.numpy), outline.replace(b"(0,0)", b"0")


def _is_outline_of(outline: bytes, shape: Sequence[int]) -> bool:
    expected = b"0"
    for size in reversed(shape):
        if size * len(expected) > len(outline):
            return False
        expected = b"[" + b",".join([expected] * size) + b"]"
    return outline == expected


def _numbers(items: Sequence[bytes], dtype: DType, at: int) -> Array:
    if dtype.kind != "float":
        return _integers(items, dtype.numpy, dtype.name, at)
    patterns = [index for index, item in enumerate(items) if not _FLOAT.fullmatch(item)]
    decimals = list(items)
    for index in patterns:
        if not items[index].startswith(b"0x"):
            raise _no_value(items[index], dtype.name, at)
        decimals[index] = b"0"
    with np.errstate(over="ignore", invalid="ignore"):
        values = np.array(list(map(float, decimals))).astype(dtype.numpy)
    bits = np.dtype(f"u{dtype.itemsize}")
    values.view(bits)[patterns] = _integers([items[i] for i in patterns], bits, dtype.name, at)
    return values


def _integers(items: Sequence[bytes], kind: np.dtype[np.generic], name: str, at: int) -> Array:
    """MLIR's plain integers have no sign, so 255 is an i8 too."""
    width = int(digits[0]) if (digits := re.search(r"\d+", kind.name)) else 1
    least = 0 if kind.name.startswith("u") else -(2 ** (width - 1))
    values = []
    for item in items:
        try:
            value = _TRUTHS[item] if item in _TRUTHS else int(item[:40], 16 if b"x" in item else 10)
        except ValueError:
            raise _no_value(item, name, at) from None
        if not least <= value < 2**width or len(item) > 40:
            raise _no_value(item, name, at)
        values.append(value - 2**width if least and value >= -least else value)
    return np.array(values, np.int64 if least else np.uint64).astype(kind)


def _no_value(item: bytes, name: str, at: int) -> Fault:
    return Fault(at, f"{item[:40].decode(errors='replace')} is no value of type {name}")


def _empty_proto(dtype: DType, shape: Sequence[int]) -> TensorProto:
    proto = TensorProto(dtype=dtype.enum)  # type: ignore[arg-type]
    encode_shape(shape, proto.tensor_shape)
    return proto


def _tensor(values: Array, dtype: DType, shape: tuple[int, ...]) -> StoredTensor:
    """One value that stands for many is stored once."""
    proto = _empty_proto(dtype, shape)
    count = math.prod(shape)
    if len(values) == count and count:
        encode_tensor(Tensor(values, dtype), proto)
        proto.ClearField("tensor_shape")
        encode_shape(shape, proto.tensor_shape)
    elif count and dtype.is_narrow_float:
        if dtype.itemsize == 1:
            proto.float8_val = values.tobytes()
        else:
            proto.half_val.extend(values.view(np.uint16).tolist())
    elif count:
        if dtype.kind == "complex":
            values = values.view(values.real.dtype)
        field = getattr(proto, _SPLAT_FIELDS.get(dtype.name, "int_val"))
        field.extend(dtypes.in_numpy_type(values).tolist())
    return StoredTensor(proto)
