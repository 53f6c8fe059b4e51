"""`inspect`, `draw` and `load_image`: what commands show and read, for programs and notebooks."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from typing import Any

from pbconv.analysis.dataflow import dataflow
from pbconv.analysis.signatures import likely_signature
from pbconv.analysis.survey import Survey
from pbconv.api.model import Model, TensorSpec, image_input
from pbconv.api.parts import checked_shape
from pbconv.base import dtypes
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError, printable
from pbconv.base.limits import Limits, applied, current
from pbconv.data.images import Pixels, read_image
from pbconv.formats.files import PathLike
from pbconv.kernel.facts import Fact
from pbconv.loading.opening import open_model
from pbconv.report.dot import to_dot
from pbconv.report.encoding import to_json
from pbconv.report.html import html_lines
from pbconv.report.pictures import Drawing
from pbconv.report.run_line import run_line
from pbconv.report.scopes import gather
from pbconv.report.summary import summarize, summary_lines
from pbconv.runtime.feeds import to_tensor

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


def load_image(
    path: PathLike,
    spec: TensorSpec | Model,
    *,
    mean: float | Sequence[float] = 0,
    scale: float | Sequence[float] = 1,
    bgr: bool = False,
    crop: bool = False,
) -> Array:
    """An image file as `pbconv run` feeds it to the input `spec`: (pixel - mean) * scale.

    A model stands for its only input, with the number of channels that its graph needs.
    """
    if isinstance(spec, Model):
        spec = image_input(spec)
    if not isinstance(spec, TensorSpec):
        raise PbconvError(f"expected one of a model's inputs, but got {type(spec).__name__}")
    dtype = dtypes.FLOAT32 if spec.dtype is None else dtypes.from_numpy(spec.dtype)
    pixels = Pixels.of(mean, scale, bgr, crop) or Pixels()
    values, _ = read_image(os.fspath(path), spec.name, Fact(dtype, spec.shape), pixels)
    return to_tensor(values, spec.name, dtype, spec.shape).copy()
