"""`inspect`: what a model holds, for programs and notebooks."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from typing import Any

from pbconv.analysis.signatures import likely_signature
from pbconv.analysis.survey import Survey
from pbconv.base.errors import printable
from pbconv.base.limits import Limits, applied, current
from pbconv.formats.files import PathLike
from pbconv.loading.opening import open_model
from pbconv.model.parts import checked_shape
from pbconv.report.encoding import to_json
from pbconv.report.html import html_lines
from pbconv.report.run_line import run_line
from pbconv.report.summary import summarize, summary_lines

Shapes = Mapping[str, Sequence[int | None]]


class Summary(dict[str, Any]):
    """The result of `inspect`: what `pbconv inspect --json` prints. It shows as the text does."""

    def __repr__(self) -> str:
        return "\n".join(map(printable, summary_lines(self)))

    def _repr_html_(self) -> str:
        return html_lines(summary_lines(self))

    def _repr_pretty_(self, printer: Any, _cycle: bool) -> None:
        printer.text(repr(self))


def inspect(
    source: Any,
    *,
    signature: str | None = None,
    tags: Sequence[str] | None = None,
    checkpoint: PathLike | None = None,
    input_shapes: Shapes | None = None,
    limits: Limits | None = None,
) -> Summary:
    """A model's inputs, outputs, ops and size. It takes what `load` takes, however broken."""
    with applied(limits):
        survey, flags = survey_of(source, signature, tags, checkpoint, input_shapes)
        path = os.fspath(source) if isinstance(source, str | os.PathLike) else None
        if path and path.startswith("-") and path != "-":
            path = f"./{path}"
        run = run_line(survey, [path, *flags]) if path else None
        return Summary(json.loads(to_json(summarize(survey) | {"run": run})))


def survey_of(
    source: Any,
    signature: str | None,
    tags: Sequence[str] | None,
    checkpoint: PathLike | None,
    input_shapes: Shapes | None,
) -> tuple[Survey, list[str]]:
    """Also gives the flags with which a command would open the model alike."""
    opened = open_model(
        source, signature=signature, tags=tags, checkpoint=checkpoint, or_checkpoint=True
    )
    if opened.signatures and not opened.signature:
        signature = likely_signature(opened)
        opened.signature = opened.signatures[signature]
    chosen = {
        "--signature": signature,
        "--tags": tags if isinstance(tags, str) else ",".join(tags or ()),
        "--checkpoint": checkpoint and os.fspath(checkpoint),
    }
    flags = [word for flag, value in chosen.items() if value for word in (flag, value)]
    if current().follow_links:
        flags.append("--follow-links")
    sized = {name: checked_shape(name, shape) for name, shape in (input_shapes or {}).items()}
    return Survey(opened, sized), flags
