"""The checkpoint from before TensorFlow 0.12: each file is a table that holds its own values."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path

from google.protobuf.message import DecodeError

from pbconv.base.dtypes import Array, DType
from pbconv.base.errors import LimitError, PbconvError, UnsupportedError, printable
from pbconv.base.limits import check_time
from pbconv.formats.checkpoint.sorted_table import read_table
from pbconv.formats.checkpoint.store import Store, damaged
from pbconv.formats.files import read_bytes
from pbconv.formats.folders import Fence
from pbconv.formats.tensors import StoredTensor, encode_shape
from pbconv.proto.checkpoint_pb2 import BundleEntryProto, SavedSliceMeta, SavedTensorSlices

_VERSION = 1


class V1Checkpoint(Store):
    def __init__(self, prefix: Path, files: Sequence[Path], fence: Fence) -> None:
        super().__init__(prefix, files[0])
        self._slices: dict[bytes, bytes] = {}
        count = files[0].name[-5:]
        if files[0] != prefix and count.isdecimal() and int(count) != len(files):
            found = f"{prefix} has {int(count)} shards, but {len(files)} are there"
            raise PbconvError(printable(f"{found}; copy the checkpoint again, with all its files"))
        for file in files:
            data = read_bytes(fence.file(file))
            try:
                self._add_shard(read_table(data), file)
            except (UnsupportedError, LimitError):
                raise
            except (PbconvError, DecodeError, UnicodeDecodeError) as error:
                raise damaged(file, str(error)) from None

    def _add_shard(self, table: dict[bytes, bytes], file: Path) -> None:
        header = SavedTensorSlices.FromString(table.pop(b"", b""))
        if not header.HasField("meta"):
            raise PbconvError("it has no header; if it is a checkpoint's index, call it NAME.index")
        if header.meta.versions.min_consumer > _VERSION:
            raise UnsupportedError(printable(f"{file} is in a newer format than pbconv knows"))
        for tensor in header.meta.tensor:
            self._add_tensor(tensor)
        for key, value in table.items():
            if not key.startswith(b"\0"):
                raise PbconvError("a key is not that of a slice")
            self._slices[key] = value
            self._entries[key] = BundleEntryProto()

    def _add_tensor(self, tensor: SavedSliceMeta) -> None:
        """Several shards may have slices of one tensor."""
        check_time()
        new = BundleEntryProto(dtype=tensor.type, shape=tensor.shape)
        entry = self._entries.setdefault(tensor.name.encode(), new)
        if (entry.dtype, entry.shape) != (new.dtype, new.shape):
            raise PbconvError(f"{tensor.name} has two types or shapes")
        entry.slices.extend(tensor.slice)

    def _stored(self, key: bytes, name: str, dtype: DType, shape: tuple[int, ...]) -> Array:
        check_time()
        try:
            proto = SavedTensorSlices.FromString(self._slices[key]).data.data
        except (KeyError, DecodeError, UnicodeDecodeError):
            raise self._bad_index(f"the values of {name} are missing") from None
        proto.dtype = dtype.enum  # type: ignore[assignment]
        proto.ClearField("tensor_shape")
        encode_shape(shape, proto.tensor_shape)
        values = StoredTensor(proto).stored_values()
        if len(values) != math.prod(shape):
            raise self._bad_index(f"{name} has too few values")
        return values.reshape(shape)
