"""The weights manifest: groups of files that, joined, hold one tensor after another."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from pbconv.base import dtypes, limits, shapes
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError, UnsupportedError, printable
from pbconv.formats.files import check_size, read_bytes
from pbconv.formats.folders import Fence, named_within
from pbconv.formats.tensors import encode_tensor
from pbconv.formats.tfjs.fields import field, items
from pbconv.graph import Tensor
from pbconv.proto.graph_pb2 import NodeDef

_PLAIN = {"float32": "<f4", "int32": "<i4", "bool": "u1", "complex64": "<c8"}
_QUANTIZED = {"uint8": "u1", "uint16": "<u2", "float16": "<f2"}
_LENGTH_BYTES = 4
_MOST_RANK = 32
_DESCRIPTION = ("dtype", "tensor_shape", "version_number")


def read_weights(groups: list[dict[str, Any]], folder: Path, fence: Fence) -> dict[str, Array]:
    weights, total = {}, 0
    for group in groups:
        shards = []
        names = items(group, "paths", str)
        for name in names:
            shards.append(read_bytes(fence.file(named_within(folder, name))))
            total += len(shards[-1])
            check_size(total, "the set of weight files")
        reader = _Group(b"".join(shards), ", ".join(names[:3]))
        for entry in items(group, "weights", dict):
            weights[field(entry, "name", str)] = reader.next_weight(entry)
        reader.check_end()
    return weights


def fill_constants(nodes: Iterable[NodeDef], weights: Mapping[str, Array]) -> None:
    """Give each Const the weight of its name, in the type that the node declares."""
    filled = set()
    for node in nodes:
        if node.op != "Const":
            continue
        proto = node.attr["value"].tensor
        if node.name not in weights:
            has_values = any(found.name not in _DESCRIPTION for found, _ in proto.ListFields())
            if not has_values and all(dim.size for dim in proto.tensor_shape.dim):
                raise PbconvError(f"weightsManifest has no weight for the constant {node.name}")
            continue
        if node.name in filled:
            raise PbconvError(f"two constants are named {node.name}")
        filled.add(node.name)
        values = weights[node.name]
        declared = node.attr["dtype"].type or proto.dtype
        dtype = dtypes.from_enum(declared) if declared else dtypes.from_numpy(values.dtype)
        if dtype.kind in ("handle", "bad") or not _can_hold(dtype.numpy, values):
            raise PbconvError(f"the constant {node.name} is {dtype}, but its weight is not")
        proto.Clear()
        with np.errstate(all="ignore"):
            encode_tensor(Tensor(values.astype(dtype.numpy, copy=False), dtype), proto)
        node.attr["dtype"].type = proto.dtype


def _can_hold(dtype: np.dtype[Any], values: Array) -> bool:
    kinds = {dtype.kind, values.dtype.kind}
    return len(kinds) == 1 or not kinds & {"O", "c"}


class _Group:
    def __init__(self, data: bytes, files: str) -> None:
        self._data = memoryview(data)
        self._files = files
        self._at = 0

    def next_weight(self, entry: dict[str, Any]) -> Array:
        name, dtype = field(entry, "name", str), field(entry, "dtype", str)
        shape = items(entry, "shape", int)
        is_sound = len(shape) <= _MOST_RANK and min(shape, default=0) >= 0
        if not is_sound or math.prod(filter(None, shape)) >= 2**56:
            raise PbconvError(f"weight {name} cannot have the shape {shapes.show(tuple(shape))}")
        count = math.prod(shape)
        if dtype == "string":
            values = np.array([self._string(name) for _ in range(count)], object)
        elif dtype not in _PLAIN:
            raise UnsupportedError(printable(f"weight {name} has the unknown dtype {dtype}"))
        elif quantization := field(entry, "quantization", dict, {}):
            values = self._dequantized(name, count, dtype, quantization)
        else:
            values = self._numbers(name, count, _PLAIN[dtype])
        return values.reshape(shape)

    def check_end(self) -> None:
        if self._at < len(self._data):
            raise self._misfit(f"the weights take only {self._at:,}")

    def _dequantized(self, name: str, count: int, dtype: str, scheme: dict[str, Any]) -> Array:
        stored = field(scheme, "dtype", str)
        if stored not in _QUANTIZED or dtype not in ("float32", "int32"):
            raise UnsupportedError(printable(f"weight {name} is {dtype} stored as {stored}"))
        values = self._numbers(name, count, _QUANTIZED[stored])
        limits.check_tensor([count], 8)
        with np.errstate(all="ignore"):
            if stored != "float16":
                scale, least = field(scheme, "scale", float), field(scheme, "min", float)
                values = values.astype(np.float64) * scale + least
            if dtype == "int32":
                values = np.floor(values + 0.5)
            return values.astype(dtype)

    def _numbers(self, name: str, count: int, dtype: str) -> Array:
        return np.frombuffer(self._take(name, count * np.dtype(dtype).itemsize), dtype)

    def _string(self, name: str) -> bytes:
        length = int.from_bytes(self._take(name, _LENGTH_BYTES), "little")
        return bytes(self._take(name, length))

    def _take(self, name: str, size: int) -> memoryview:
        start, self._at = self._at, self._at + size
        if self._at > len(self._data):
            if bytes(self._data[:30]).startswith(b"version https://git-lfs"):
                raise PbconvError(f"{self._files} is a Git LFS pointer; run `git lfs pull`")
            raise self._misfit(f"weight {name} ends at byte {self._at:,}")
        return self._data[start : self._at]

    def _misfit(self, cause: str) -> PbconvError:
        advice = "download the model again, with all its files"
        return PbconvError(
            f"there are {len(self._data):,} bytes in {self._files}, but {cause}; {advice}"
        )
