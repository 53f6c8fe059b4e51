"""The graph in a TensorBoard event file, which is a row of records that each hold an Event."""

from __future__ import annotations

from collections.abc import Iterator
from typing import IO

from pbconv.formats.records import records
from pbconv.formats.wire import payloads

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
    stream.seek(0)
    for event in records(stream, name, may_be_cut=True):  # It may still be being written.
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
