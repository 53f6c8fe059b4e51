"""The sorted table of keys and values that a checkpoint's index is, in LevelDB's layout."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import google_crc32c

from pbconv.base import extras
from pbconv.base.errors import PbconvError
from pbconv.base.limits import check_time
from pbconv.formats.detect import TABLE_MAGIC
from pbconv.formats.wire import read_varints

_FOOTER_BYTES = 48
_TRAILER_BYTES = 5
_PLAIN, _SNAPPY = 0, 1
# Snappy expands by less than this. Keys that share a start could expand without bound.
_MOST_GROWTH = 32
_ALWAYS_ALLOWED_KEY_BYTES = 2**24


def masked_crc(chunks: Iterable[bytes]) -> int:
    """CRC32C, scrambled as LevelDB stores it."""
    crc: int = 0
    for chunk in chunks:
        check_time()
        crc = google_crc32c.extend(crc, chunk)
    return masked(crc)


def masked(crc: int) -> int:
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def read_table(data: bytes) -> dict[bytes, bytes]:
    """All the entries, in time and memory that are linear in the size of `data`."""
    if len(data) < _FOOTER_BYTES or not data.endswith(TABLE_MAGIC):
        raise PbconvError("it is cut off, or is not a checkpoint's index")
    footer = data[-_FOOTER_BYTES : -len(TABLE_MAGIC)]
    (_, _, offset, size), _ = read_varints(footer, 0, 4)  # The index block's place comes second.
    reader = _Reader(data)
    table: dict[bytes, bytes] = {}
    last_key, end = None, 0
    for _, handle in reader.entries(offset, size):
        (offset, size), _ = read_varints(handle, 0, 2)
        if offset < end:
            raise PbconvError(f"the block at byte {offset} overlaps the one before")
        end = offset + size + _TRAILER_BYTES
        for key, value in reader.entries(offset, size):
            if last_key is not None and key <= last_key:
                raise PbconvError(f"the keys of the block at byte {offset} are out of order")
            table[key] = value
            last_key = key
    return table


class _Reader:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self._key_bytes_left = _ALWAYS_ALLOWED_KEY_BYTES + _MOST_GROWTH * len(data)

    def entries(self, offset: int, size: int) -> Iterator[tuple[bytes, bytes]]:
        block = self._block(offset, size)
        end = len(block) - 4 - 4 * int.from_bytes(block[-4:], "little")
        if end < 0:
            raise PbconvError(f"the block at byte {offset} is too short for its restart points")
        key, position = b"", 0
        while position < end:
            check_time()
            (shared, unshared, length), position = read_varints(block, position, 3)
            start = position + unshared
            self._key_bytes_left -= shared + unshared
            if shared > len(key) or start + length > end or self._key_bytes_left < 0:
                raise PbconvError(f"an entry of the block at byte {offset} has impossible lengths")
            key = key[:shared] + block[position:start]
            position = start + length
            yield key, block[start:position]

    def _block(self, offset: int, size: int) -> bytes:
        data, end = self._data, offset + size
        if end + _TRAILER_BYTES > len(data) - _FOOTER_BYTES:
            raise PbconvError(f"the block at byte {offset} runs past the end of the file")
        stored = int.from_bytes(data[end + 1 : end + _TRAILER_BYTES], "little")
        if masked_crc([data[offset : end + 1]]) != stored:
            raise PbconvError(f"the block at byte {offset} fails its checksum")
        if data[end] not in (_PLAIN, _SNAPPY):
            raise PbconvError(f"the block at byte {offset} has unknown compression {data[end]}")
        return data[offset:end] if data[end] == _PLAIN else _decompressed(data[offset:end])


def _decompressed(block: bytes) -> bytes:
    cramjam = extras.require("cramjam", package="cramjam", extra="snappy")
    (size,), _ = read_varints(block, 0, 1)
    if size > _MOST_GROWTH * len(block):
        raise PbconvError("a Snappy block claims an impossible size")
    try:
        return bytes(cramjam.snappy.decompress_raw(block))
    except cramjam.DecompressionError as error:
        raise PbconvError(f"a Snappy block does not decompress: {error}") from None
