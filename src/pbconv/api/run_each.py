"""`run_each`: a model's outputs for every item of a data set."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from pbconv.analysis.survey import Survey
from pbconv.base.errors import PbconvError, printable
from pbconv.base.limits import Limits, applied, current
from pbconv.base.listening import note, progress, without_repeats
from pbconv.data.images import Pixels
from pbconv.data.scores import TOP_FOR_LABELS
from pbconv.data.values import read_labels
from pbconv.formats.files import PathLike
from pbconv.formats.overwriting import protecting_inputs
from pbconv.loading.opening import Opened, open_model
from pbconv.model.model import Model, model_of
from pbconv.model.parts import listed
from pbconv.runtime.feeds import dtype_of, to_tensor
from pbconv.runtime.session import Options

if TYPE_CHECKING:
    from pbconv.batch.chunks import ScoredChunk
    from pbconv.batch.jobs import Ranking

_STEPS = 1000


@dataclass(frozen=True)
class Scored:
    """The result of `run_each`."""

    rows: int
    columns: list[str]
    failed: int
    """How many of the rows have an error in place of results."""
    first_error: str | None
    left_out: dict[str, int] = field(default_factory=dict, repr=False)
    """How many rows and files of the data got no row of results, by the reason."""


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
    engine: str = "numpy",
    provider: str | None = None,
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
    from pbconv.batch.feeds import DataSet
    from pbconv.batch.independence import StartAgain, batching_for
    from pbconv.batch.intake import Intake
    from pbconv.batch.jobs import Job
    from pbconv.batch.sources import MEDIA, find_files
    from pbconv.batch.writing import Form, Target, writing

    check_counts(batch=batch, top=top, workers=workers)
    if workers and scheduler:
        raise PbconvError("give --workers or --scheduler, not both: a cluster has its own workers")
    pixels = Pixels.of(mean, scale, bgr, crop)
    sources = data_paths(data)
    target = Target(os.fspath(path))
    left_out: Counter[str] = Counter()
    with applied(limits), protecting_inputs(), without_repeats(), ExitStack() as held:
        ranking = _ranking(top, labels, softmax)
        files = find_files(sources, left_out, target.results_among)
        target.check()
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
        intake = Intake(survey, list(constants), fetches, files)
        rows = DataSet(files, intake, batch, listed(keep), columns, pixels)
        batching, client = batching_for(intake, constants), None
        if (workers or scheduler) and not batching.is_sequential:
            threads = threads or (dask.threads_for(workers) if workers else None)
            client = held.enter_context(dask.connected(workers, scheduler, threads or 1))
        names_files = files[0].kind in MEDIA or [file.name for file in files] != sources[:1]
        while True:
            job = Job(
                model=model_of(survey.opened, Options(optimize, threads, engine, provider), seed),
                constants=constants,
                fetches=fetches,
                batch=rows.batch,
                batcher=rows.batcher,
                batching=batching,
                ranking=ranking,
                skips_bad=skip_bad,
                limits=current(),
            )
            form = Form(names_files, skip_bad, intake.singles(batching.axes), pixels, pixel_range)
            parts = rows.parts()
            done = dask.spread(client, job, parts) if client else map(job.score, parts)
            try:
                with writing(target, form) as results:
                    for chunk in _followed(done):
                        results.add(chunk)
            except StartAgain as again:
                if not batching.is_alone:
                    note(f"The rows run one at a time, because {again.args[1]}")
                batching = again.args[0]
            else:
                counts = dict(left_out + rows.left_out)
                return Scored(
                    results.rows, results.columns, results.failed, results.first_error, counts
                )


def check_counts(**counts: int | None) -> None:
    for name, count in counts.items():
        if count is not None and (type(count) is not int or count < 1):
            raise PbconvError(f"{name} must be a positive int or None, not {count!r}")


def data_paths(data: Any) -> list[str]:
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


def _followed(chunks: Iterable[ScoredChunk]) -> Iterator[ScoredChunk]:
    """The chunks, while a bar shows how much of the data they cover."""
    steps = iter(progress(range(_STEPS), "Running"))
    shown = next(steps)
    for chunk in chunks:
        yield chunk
        while shown < min(int(chunk.progress * _STEPS), _STEPS - 1):
            shown = next(steps)
    for _ in steps:
        pass
