"""TensorFlow's checkpoint, the tensor bundle: an index, and shards that hold the values."""

from __future__ import annotations

import math
import mmap
import os
from itertools import accumulate, pairwise
from pathlib import Path

import numpy as np
from google.protobuf.message import DecodeError

from pbconv.base import dtypes
from pbconv.base.dtypes import Array, DType
from pbconv.base.errors import LimitError, PbconvError, UnsupportedError, printable
from pbconv.base.limits import check_time
from pbconv.formats.checkpoint.sorted_table import masked_crc, read_table
from pbconv.formats.checkpoint.store import Store, damaged
from pbconv.formats.files import os_errors_explained, read_bytes
from pbconv.formats.folders import Fence
from pbconv.formats.wire import read_varints
from pbconv.proto.checkpoint_pb2 import BundleEntryProto, BundleHeaderProto

_VERSION = 1
_CHUNK_BYTES = 2**20
# Smaller tensors are copied, so that most models do not keep their files open.
_LEAST_MAPPED_BYTES = 2**24
_CAN_DELETE_MAPPED_FILES = os.name != "nt"


class Bundle(Store):
    def __init__(self, prefix: Path, fence: Fence) -> None:
        index = Path(f"{prefix}.index")
        super().__init__(prefix, index)
        self._fence = fence
        self._shards: dict[int, memoryview] = {}
        data = read_bytes(fence.file(index))
        try:
            table = read_table(data)
            if b"" not in table:
                raise PbconvError("it has no header")
            self._header = BundleHeaderProto.FromString(table.pop(b""))
            for key, value in table.items():
                check_time()
                self._entries[key] = BundleEntryProto.FromString(value)
        except (UnsupportedError, LimitError):
            raise
        except (PbconvError, DecodeError) as error:
            raise damaged(index, str(error)) from None
        if self._header.endianness != BundleHeaderProto.LITTLE:
            raise UnsupportedError(printable(f"{index} was written on a big-endian machine"))
        if self._header.version.min_consumer > _VERSION:
            raise UnsupportedError(printable(f"{index} is in a newer format than pbconv knows"))

    def _stored(self, key: bytes, name: str, dtype: DType, shape: tuple[int, ...]) -> Array:
        entry, count = self._entries[key], math.prod(shape)
        if dtype is dtypes.STRING:
            fits = entry.size > count
        else:
            fits = entry.size == count * dtype.itemsize
        if not fits or entry.offset < 0 or not 0 <= entry.shard_id < self._header.num_shards:
            raise self._bad_index(f"the size or place of {name} is impossible")
        path = Path(f"{self.prefix}.data-{entry.shard_id:05}-of-{self._header.num_shards:05}")
        if entry.shard_id not in self._shards:
            self._shards[entry.shard_id] = _mapped(self._fence.file(path))
        shard, end = self._shards[entry.shard_id], entry.offset + entry.size
        if end > len(shard):
            cause = f"it has {len(shard):,} bytes, but {name} ends at byte {end:,}"
            is_pointer = bytes(shard[:30]).startswith(b"version https://git-lfs")
            raise damaged(path, "it is a Git LFS pointer" if is_pointer else cause)
        data = shard[entry.offset : end]
        values, crc = _strings(data, count) if dtype is dtypes.STRING else _numbers(data, dtype)
        if crc != entry.crc32c:
            raise damaged(path, f"{name} fails its checksum")
        if values.flags.owndata and entry.size >= mmap.PAGESIZE:
            _release(shard, entry.offset, end)
        return values.reshape(shape)


def _mapped(path: Path) -> memoryview:
    with os_errors_explained("read", path):
        if not os.path.getsize(path):
            return memoryview(b"")
        if not _CAN_DELETE_MAPPED_FILES:
            from pbconv.formats.archives import is_unpacked

            if is_unpacked(path):
                return memoryview(path.read_bytes())
        with open(path, "rb") as file:
            return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


def _release(shard: memoryview, start: int, end: int) -> None:
    """Let pages that have been copied stop counting as the process's memory."""
    if hasattr(mmap, "MADV_DONTNEED") and isinstance(shard.obj, mmap.mmap):
        start -= start % mmap.PAGESIZE
        shard.obj.madvise(mmap.MADV_DONTNEED, start, end - start)


def _numbers(data: memoryview, dtype: DType) -> tuple[Array, int]:
    starts = range(0, len(data), _CHUNK_BYTES)
    crc = masked_crc(bytes(data[start : start + _CHUNK_BYTES]) for start in starts)
    if dtype is dtypes.BOOL:
        return np.frombuffer(data, np.uint8).astype(bool), crc
    values = np.frombuffer(data, dtype.numpy)
    # NumPy would copy an unaligned array at every use.
    stays_mapped = len(data) >= _LEAST_MAPPED_BYTES and values.flags.aligned
    return values if stays_mapped else values.copy(), crc


def _strings(data: memoryview, count: int) -> tuple[Array, int | None]:
    """Lengths, their checksum, and the strings. Checksums take each length as 4 or 8 bytes."""
    try:
        lengths, position = read_varints(data, 0, count)
    except PbconvError:
        return np.empty(0), None
    rest = bytes(data[position:])
    if 4 + sum(lengths) != len(rest):
        return np.empty(0), None
    fixed = b"".join(length.to_bytes(4 if length < 2**32 else 8, "little") for length in lengths)
    values = [rest[start:end] for start, end in pairwise(accumulate(lengths, initial=4))]
    return np.array(values, object), masked_crc([fixed, rest])
