"""TFRecord files: rows of records, each with its length and two checksums."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import IO

from google_crc32c import value as crc32c

from pbconv.base.errors import PbconvError, printable
from pbconv.formats.checkpoint.sorted_table import masked
from pbconv.formats.files import check_size

_HEADER = struct.Struct("<QI")
HEADER_BYTES = _HEADER.size
_CRC_BYTES = 4
_SMALL = 2**16


def record_size(header: bytes) -> int | None:
    """None if these bytes do not start a record."""
    if len(header) != HEADER_BYTES:
        return None
    size, crc = _HEADER.unpack(header)
    return size if masked(crc32c(header[:8])) == crc else None


def records(stream: IO[bytes], name: str, *, may_be_cut: bool = False) -> Iterator[bytes]:
    """With `may_be_cut`, a last record that is not whole is left out."""
    start = 0
    small_sizes: dict[bytes, int] = {}
    while header := stream.read(HEADER_BYTES):
        if (size := small_sizes.get(header)) is None:
            if len(header) < HEADER_BYTES:
                break
            if (size := record_size(header)) is None:
                raise _damaged(name, start, "fails its checksum")
            check_size(size, f"a record of {name}")
            if size < _SMALL:
                small_sizes[header] = size
        record, crc = stream.read(size), stream.read(_CRC_BYTES)
        if len(crc) < _CRC_BYTES:
            break
        if masked(crc32c(record)) != int.from_bytes(crc, "little"):
            raise _damaged(name, start, "fails its checksum")
        yield record
        start += HEADER_BYTES + size + _CRC_BYTES
    if header and not may_be_cut:
        raise _damaged(name, start, "is cut short")


def _damaged(name: str, at: int, fault: str) -> PbconvError:
    cause = f"the record at byte {at:,} {fault}"
    return PbconvError(printable(f"{name} is damaged: {cause}. Copy or download it again"))
