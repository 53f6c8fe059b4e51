"""The graph in a TensorBoard event file, which is a row of records that each hold an Event."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import IO

from pbconv.base.errors import PbconvError, printable
from pbconv.formats.checkpoint.sorted_table import masked_crc
from pbconv.formats.files import check_size
from pbconv.formats.wire import payloads

_HEADER = struct.Struct("<QI")
_CRC_BYTES = 4
# The field numbers that lead to a part of a message.
_GRAPH_OF_EVENT = (4,)
_META_GRAPH_OF_EVENT, _GRAPH_OF_META_GRAPH = 9, 2
_VALUES_OF_EVENT = (5, 1)
_PLUGIN_OF_VALUE = (9, 1, 1)
_STRINGS_OF_VALUE = (8, 8)
_GRAPH_OF_RUN_METADATA = (4, 2)
_TRACE_PLUGIN = b"graph_run_metadata"


def last_graph(stream: IO[bytes], name: str) -> bytes:
    """The serialized GraphDef that was logged last, or nothing."""
    graph = b""
    for event in _records(stream, name):
        for found in _graphs(event):
            graph = found or graph
    return graph


def _graphs(event: bytes) -> Iterator[bytes]:
    yield from payloads(event, *_GRAPH_OF_EVENT)
    yield from payloads(event, _META_GRAPH_OF_EVENT, _GRAPH_OF_META_GRAPH)
    if _TRACE_PLUGIN not in event:
        return
    for value in payloads(event, *_VALUES_OF_EVENT):  # As tf.summary.trace_export writes it.
        if any(plugin.startswith(_TRACE_PLUGIN) for plugin in payloads(value, *_PLUGIN_OF_VALUE)):
            yield from payloads(value, *_STRINGS_OF_VALUE, *_GRAPH_OF_RUN_METADATA)


def _records(stream: IO[bytes], name: str) -> Iterator[bytes]:
    """The last record may be cut short, since a log is read while it is being written."""
    end = stream.seek(0, 2)
    stream.seek(0)
    while len(header := stream.read(_HEADER.size)) == _HEADER.size:
        start = stream.tell() - _HEADER.size
        size, size_crc = _HEADER.unpack(header)
        if masked_crc([header[:8]]) != size_crc:
            raise _damaged(name, start)
        if stream.tell() + size + _CRC_BYTES > end:
            return
        check_size(size, f"a record of {name}")
        record = stream.read(size)
        if masked_crc([record]) != int.from_bytes(stream.read(_CRC_BYTES), "little"):
            raise _damaged(name, start)
        yield record


def _damaged(name: str, at: int) -> PbconvError:
    cause = f"the record at byte {at:,} fails its checksum"
    return PbconvError(printable(f"{name} is damaged: {cause}. Copy or download it again"))
