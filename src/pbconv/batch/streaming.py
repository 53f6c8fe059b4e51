"""Feeds for a part of a model, batch by batch, from whatever `run --each` takes."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from pbconv.analysis.survey import Survey
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError
from pbconv.base.listening import note
from pbconv.batch.feeds import DataSet
from pbconv.batch.intake import Intake
from pbconv.batch.sources import find_files
from pbconv.data.batches import Batch
from pbconv.data.images import Pixels
from pbconv.loading.opening import Signature
from pbconv.model.parts import Part


def stream_feeds(
    part: Part,
    sources: Sequence[str],
    constants: Mapping[str, Array],
    *,
    pixels: Pixels | None = None,
    columns: Mapping[str, str] | None = None,
    batch: int | None = None,
) -> Iterator[Batch]:
    """One pass over the data. `constants` are the inputs that are the same for every item."""
    opened = part.survey.opened
    ends = [end for end in part.inputs if not end.is_optional or end.name in constants]
    inputs = {end.name: end.old for end in ends}
    key = opened.signature.key if opened.signature else ""
    # Fetching the inputs too keeps one that no output reads.
    outputs = {end.name: end.old for end in part.outputs} | inputs
    sized = {
        end.name: end.shape
        for end in ends
        if end.shape is not None and end.shape != part.survey.fact(part.survey.ref(end.name)).shape
    }
    survey = Survey(dataclasses.replace(opened, signature=Signature(key, inputs, outputs)), sized)
    left_out: Counter[str] = Counter()
    files = find_files(sources, left_out)
    intake = Intake(survey, list(constants), list(outputs), files)
    data, total = DataSet(files, intake, batch, (), columns, pixels), 0
    for rows, feeds in data.feeds():
        total += rows
        feeds |= constants
        yield Batch({name: feeds[name] for name in inputs}, rows, rows < (intake.fixed_batch or 0))
    for reason, count in (left_out + data.left_out).items():
        note(f"Left out: {reason} ({count:,})")
    if not total:
        raise PbconvError("the data has no rows")
