"""`run_each`: a model's outputs for every item of a data set."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from pbconv.analysis.survey import Survey
from pbconv.base import dtypes
from pbconv.base.errors import PbconvError, printable
from pbconv.base.limits import Limits, applied, current
from pbconv.base.listening import progress
from pbconv.data.images import Pixels
from pbconv.data.scores import TOP_FOR_LABELS
from pbconv.data.values import ONLY_FOR_IMAGES, read_labels
from pbconv.formats.files import PathLike
from pbconv.loading.opening import Opened, open_model
from pbconv.model.model import Model, model_of
from pbconv.model.parts import listed
from pbconv.runtime.feeds import dtype_of, to_tensor
from pbconv.runtime.session import Options

if TYPE_CHECKING:
    from pbconv.batch.chunks import Block, Part
    from pbconv.batch.intake import Intake
    from pbconv.batch.jobs import Ranking
    from pbconv.batch.sources import File

_FEWEST_ROWS_IN_A_CHUNK = 8
# Rows that come in such batches are small, and take less time to read several batches at once.
_LARGE_BATCH, _FEWEST_SMALL_ROWS = 1024, 4096
_STEPS = 1000


@dataclass(frozen=True)
class Scored:
    """The result of `run_each`."""

    rows: int
    columns: list[str]
    failed: int
    """How many of the rows have an error in place of results."""
    first_error: str | None


def run_each(
    source: Any,
    data: PathLike | Sequence[PathLike],
    path: PathLike,
    *,
    outputs: Sequence[str] | None = None,
    feeds: Mapping[str, Any] | None = None,
    columns: Mapping[str, str] | None = None,
    keep: Sequence[str] | None = None,
    batch: int | None = None,
    skip_bad: bool = False,
    top: int | None = None,
    labels: PathLike | Sequence[str] | None = None,
    softmax: bool = False,
    mean: float | Sequence[float] | None = None,
    scale: float | Sequence[float] | None = None,
    bgr: bool = False,
    crop: bool = False,
    pixel_range: tuple[float, float] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    input_shapes: Mapping[str, Sequence[int | None]] | None = None,
    signature: str | None = None,
    tags: Sequence[str] | None = None,
    checkpoint: PathLike | None = None,
    moving_averages: bool = False,
    optimize: bool = True,
    threads: int | None = None,
    seed: int | None = None,
    limits: Limits | None = None,
) -> Scored:
    """Run a model on each item of `data`, and write a row for each to `path`, in order.

    data: a file, a folder or a pattern, or a list of these.
    feeds: the inputs that are the same for every item.
    columns: the column for an input or a feature, where their names differ.
    keep: columns to copy to the results.
    skip_bad: record an item's failure in its row, and go on.
    top, labels, softmax: write the best classes in place of all scores.
    mean, scale, bgr, crop: how an image becomes an input.
    pixel_range: the values of black and of white in an image output.
    workers, scheduler: spread the work over that many local processes, or over a Dask cluster.
    The rest are as for `load`.
    """
    from pbconv.batch import dask
    from pbconv.batch.intake import Intake
    from pbconv.batch.jobs import Job
    from pbconv.batch.sources import MEDIA, find_files
    from pbconv.batch.writing import Form, Target, writing

    _check_counts(batch=batch, top=top, workers=workers)
    if workers and scheduler:
        raise PbconvError("give --workers or --scheduler, not both: a cluster has its own workers")
    pixels = Pixels.of(mean, scale, bgr, crop)
    sources = _paths(data)
    target = Target(os.fspath(path))
    with applied(limits), ExitStack() as held:
        ranking = _ranking(top, labels, softmax)
        files = find_files(sources, target.holds)
        opened = source
        if isinstance(source, Model):
            raise PbconvError("run_each loads the model itself: give it what `load` was given")
        if not isinstance(opened, Opened):
            opened = open_model(
                source,
                signature=signature,
                tags=tags,
                checkpoint=checkpoint,
                moving_averages=moving_averages,
            )
        survey = _survey(opened, input_shapes or {})
        fetches = listed(outputs) or list(survey.outputs)
        if not fetches:
            raise PbconvError("the graph has no likely outputs; name the tensors to fetch with -o")
        constants = {name: _constant(survey, name, x) for name, x in (feeds or {}).items()}
        intake = Intake(survey, list(constants), fetches, files[0].kind)
        batch = intake.batch(batch)
        parts = _parts(files, intake, batch, listed(keep), columns or {}, pixels)
        if workers and not threads:
            threads = dask.threads_for(workers)
        job = Job(
            model=model_of(survey.opened, Options(optimize, threads), seed),
            inputs=intake.inputs,
            constants=constants,
            fetches=fetches,
            batch=batch,
            unbatched=intake.unbatched,
            is_fixed=intake.fixed_batch is not None,
            whole_outputs=intake.whole_outputs,
            ranking=ranking,
            skips_bad=skip_bad,
            limits=current(),
        )
        names_files = files[0].kind in MEDIA or [file.name for file in files] != sources[:1]
        form = Form(names_files, skip_bad, intake.singles, pixels, pixel_range)
        results = held.enter_context(writing(target, form))
        done: Iterable[tuple[Sequence[Part], Iterable[Block]]]
        if workers or scheduler:
            client = held.enter_context(dask.connected(workers, scheduler))
            done = dask.spread(client, job, parts)
        else:
            done = (([part], job.blocks(part)) for part in parts)
        for block in _followed(done):
            results.add(block)
    return Scored(results.rows, results.columns, results.failed, results.first_error)


def _check_counts(**counts: int | None) -> None:
    for name, count in counts.items():
        if count is not None and (type(count) is not int or count < 1):
            raise PbconvError(f"{name} must be a positive int or None, not {count!r}")


def _paths(data: Any) -> list[str]:
    paths = data if isinstance(data, list | tuple) else [data]
    if not paths or not all(isinstance(path, str | os.PathLike) for path in paths):
        raise PbconvError("the data must be a path or a list of paths; `Model.run` takes arrays")
    return [os.path.expanduser(path) for path in paths]


def _ranking(top: int | None, labels: Any, softmax: bool) -> Ranking | None:
    from pbconv.batch.jobs import Ranking

    if isinstance(labels, str | os.PathLike):
        labels = read_labels(os.fspath(labels))
    if top or labels is not None:
        return Ranking(top or TOP_FOR_LABELS, None if labels is None else list(labels), softmax)
    if softmax:
        raise PbconvError("--softmax applies to the scores of --top, so give that too")
    return None


def _survey(opened: Opened, input_shapes: Mapping[str, Sequence[int | None]]) -> Survey:
    from pbconv.model.input_shapes import with_input_shapes
    from pbconv.model.parts import checked_shape

    if opened.signatures and not opened.signature:
        keys = printable(", ".join(opened.signatures))
        raise PbconvError(f"the model has no default signature; choose one of {keys}")
    sized = {name: checked_shape(name, shape) for name, shape in input_shapes.items()}
    return Survey(with_input_shapes(opened, sized), sized)


def _constant(survey: Survey, name: str, value: Any) -> Any:
    fact = survey.fact(survey.ref(name))
    return to_tensor(value, name, fact.dtype or dtype_of(value, name), fact.shape)


def _parts(
    files: Sequence[File],
    intake: Intake,
    batch: int,
    keep: Sequence[str],
    renamed: Mapping[str, str],
    pixels: Pixels | None,
) -> Iterator[Part]:
    from pbconv.batch.matching import Wanted
    from pbconv.batch.media import MediaReader
    from pbconv.batch.reading import table_parts
    from pbconv.batch.sources import MEDIA

    kind, field = files[0].kind, intake.inputs[0]
    if pixels and kind != "image":
        raise PbconvError(ONLY_FOR_IMAGES)
    if kind not in MEDIA:
        fewest = _FEWEST_SMALL_ROWS if batch >= _LARGE_BATCH else _FEWEST_ROWS_IN_A_CHUNK
        size = batch * max(fewest // batch, 1)
        return table_parts(files, Wanted(intake.inputs, intake.features, keep, renamed), size)
    if keep or renamed:
        raise PbconvError(f"--keep and --column need columns, which {kind} files do not have")
    if pixels and field.dtype is dtypes.STRING:
        hint = "--bgr, --crop, --mean and --scale do not apply"
        raise PbconvError(f"the model decodes its images itself, so {hint}")
    is_batched = field.name not in intake.unbatched
    reader = MediaReader(field, kind, is_batched, pixels or Pixels(), intake.takes_base64(field))
    return reader.parts(files, batch)


def _followed(done: Iterable[tuple[Sequence[Part], Iterable[Block]]]) -> Iterator[Block]:
    """The blocks, while a bar shows how much of the data they cover."""
    steps = iter(progress(range(_STEPS), "Running"))
    shown, before = next(steps), 0.0
    for parts, blocks in done:
        rows, total, after = 0, sum(part.rows for part in parts), parts[-1].progress
        for block in blocks:
            yield block
            rows += len(block)
            while shown < min(int((before + (after - before) * rows / total) * _STEPS), _STEPS - 1):
                shown = next(steps)
        before = after
    for _ in steps:
        pass
