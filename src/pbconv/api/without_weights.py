"""`without_weights`: what `convert --no-weights` writes."""

from __future__ import annotations

from typing import Any

from pbconv.base.limits import Limits, applied
from pbconv.formats.reading import read_document
from pbconv.formats.weightless import remove_weights


def without_weights(source: Any, *, limits: Limits | None = None) -> Any:
    """The GraphDef, MetaGraphDef or SavedModel, with each large constant made a placeholder."""
    with applied(limits):
        document = read_document(source)
        for graph_def in document.graphs():
            remove_weights(graph_def)
        return document.message
