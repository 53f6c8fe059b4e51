"""Hashing strings into buckets."""

from __future__ import annotations

import math
import struct
from collections.abc import Sequence

import numpy as np

from pbconv.base import extras, shapes
from pbconv.base.dtypes import Array, DType
from pbconv.base.errors import PbconvError
from pbconv.base.shapes import Shape
from pbconv.kernel.registry import op
from pbconv.kernel.rules import same
from pbconv.ops.text.fingerprints import fingerprints
from pbconv.ops.text.strings import each, quoted

_MULTIPLIER = 0xC6A4A7935BD1E995
_SEED = 0xDECAFCAFFE
_MASK = 2**64 - 1


def _murmur64(data: bytes) -> int:
    """MurmurHash64A, with TensorFlow's seed."""
    whole = len(data) - len(data) % 8
    state = _SEED ^ (len(data) * _MULTIPLIER & _MASK)
    for (word,) in struct.iter_unpack("<Q", data[:whole]):
        word = word * _MULTIPLIER & _MASK
        state = (state ^ (word ^ word >> 47) * _MULTIPLIER) * _MULTIPLIER & _MASK
    if rest := data[whole:]:
        state = (state ^ int.from_bytes(rest, "little")) * _MULTIPLIER & _MASK
    state = (state ^ state >> 47) * _MULTIPLIER & _MASK
    return state ^ state >> 47


@op("StringToHashBucket", shape=same)
def to_bucket(x: Array, *, num_buckets: int) -> Array:
    return each(lambda text: _murmur64(text) % num_buckets, x, np.int64)


@op("StringToHashBucketFast", shape=same)
def to_bucket_fast(x: Array, *, num_buckets: int) -> Array:
    return fingerprints(x.ravel().tolist()).reshape(x.shape) % np.uint64(num_buckets)


def _keyed(x: Shape, *, key: tuple[int, ...]) -> Shape:
    if len(key) != 2:
        raise PbconvError(f"attr key must have 2 elements, but has {len(key)}")
    return x


@op("StringToHashBucketStrong", shape=_keyed)
def to_bucket_strong(x: Array, *, num_buckets: int, key: tuple[int, ...]) -> Array:
    return keyed_hashes(x, key) % np.uint64(num_buckets)


def keyed_hashes(x: Array, key: Sequence[int]) -> Array:
    siphash = extras.require("siphash24", package="siphash24", extra="strings").siphash24
    secret = struct.pack("<2q", *key)
    return each(
        lambda text: int.from_bytes(siphash(text, key=secret).digest(), "little"), x, np.uint64
    )


def _eight_bytes_a_row(data: Shape, method: Shape) -> Shape:
    shapes.min_rank(data, 1, "data")
    shapes.with_rank(method, 0, "method")
    return data[0] if data else None, 8


@op("Fingerprint", shape=_eight_bytes_a_row)
def fingerprint(data: Array, method: bytes, *, T: DType) -> Array:
    """A row of several strings is hashed as the row of their hashes."""
    if method != b"farmhash64":
        raise PbconvError(f"method must be 'farmhash64', but is {quoted(method)}")
    if T.kind == "handle":
        raise PbconvError(f"a {T} has no fingerprint")
    rows = data.reshape(len(data), math.prod(data.shape[1:]))
    if T.kind == "string":
        rows = fingerprints(rows.ravel().tolist()).reshape(rows.shape)
    if T.kind != "string" or rows.shape[1] != 1:
        rows = fingerprints([row.tobytes() for row in rows])
    return rows.astype("<u8").reshape(-1, 1).view(np.uint8)
