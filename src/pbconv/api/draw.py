"""`draw`: a picture of a model."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pbconv.analysis.dataflow import dataflow
from pbconv.api.inspect import Shapes, survey_of
from pbconv.base.errors import PbconvError, printable
from pbconv.base.limits import Limits, applied
from pbconv.formats.files import PathLike
from pbconv.report.dot import to_dot
from pbconv.report.pictures import Drawing
from pbconv.report.scopes import gather


def draw(
    source: Any,
    *,
    depth: int | None = None,
    around: str | None = None,
    signature: str | None = None,
    tags: Sequence[str] | None = None,
    checkpoint: PathLike | None = None,
    input_shapes: Shapes | None = None,
    limits: Limits | None = None,
) -> Drawing:
    """A picture of a model, with `depth` levels of name scopes, or only `around` one node."""
    if depth is not None and (type(depth) is not int or depth < 1):
        raise PbconvError(f"depth must be a positive int or None, not {depth!r}")
    with applied(limits):
        survey, _ = survey_of(source, signature, tags, checkpoint, input_shapes)
        if survey.opened.document.form == "checkpoint":
            name = survey.opened.document.name
            raise PbconvError(printable(f"{name} is a checkpoint without a graph to draw"))
        flow = dataflow(survey, around)
        boxes = gather(flow, depth)
        return Drawing(to_dot(flow, boxes), len(flow.nodes), len(boxes))
