"""`compare`: how far apart two models' results are, on the same inputs."""

from __future__ import annotations

import dataclasses
import math
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from pbconv.analysis.names import Names
from pbconv.base import shapes
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError, printable
from pbconv.base.limits import Limits, applied
from pbconv.base.listening import without_repeats
from pbconv.data.images import Pixels
from pbconv.formats.files import PathLike
from pbconv.loading.opening import Opened, open_model
from pbconv.model.parts import Part, checked_shape, listed
from pbconv.runtime.feeds import dtype_of, to_tensor
from pbconv.verify.comparison import Comparison
from pbconv.verify.loaders import Port
from pbconv.verify.pairing import paired
from pbconv.verify.sides import FileSide, GraphSide, Side, file_model
from pbconv.verify.tally import OutputDifference


@dataclass(frozen=True)
class Compared:
    """The result of `compare`."""

    agrees: bool
    """Whether no output's `error` is over the tolerance."""
    error: float
    """The largest of those."""
    outputs: list[OutputDifference]
    runs: int
    rows: int | None
    """How many items of the data were used, if there is data."""
    tried: list[str]
    """The kinds of input that were used otherwise."""
    notes: list[str]
    """What was assumed in matching the two, and what weakens the result."""


def compare(
    a: Any,
    b: Any,
    data: PathLike | Sequence[PathLike] | None = None,
    *,
    feeds: Mapping[str, Any] | Callable[[Part], Mapping[str, Any]] | None = None,
    outputs: Sequence[str] | None = None,
    pairs: Mapping[str, str] | None = None,
    tolerance: float = 1e-3,
    input_shapes: Mapping[str, Sequence[int | None]] | None = None,
    columns: Mapping[str, str] | None = None,
    batch: int | None = None,
    mean: float | Sequence[float] | None = None,
    scale: float | Sequence[float] | None = None,
    bgr: bool = False,
    crop: bool = False,
    signature: str | None = None,
    tags: Sequence[str] | None = None,
    limits: Limits | None = None,
) -> Compared:
    """Run two models on the same inputs, and measure how far the results of `b` are from `a`'s.

    a, b: whatever `load` takes, or the path of an .onnx or .tflite file.
    data, columns, batch, mean, scale, bgr, crop: as for `run_each`.
    feeds: inputs that are the same for every run. Without `data`, the others are generated.
    outputs: those of `a` to compare.
    pairs: names in `b` by those in `a`, of the inputs and outputs that would be matched wrongly.
    tolerance: relative to an output's largest value. For integers, the share that may differ.
    signature, tags: for whichever of the two has signatures or tags.
    """
    if not isinstance(tolerance, int | float) or not 0 <= tolerance < math.inf:
        raise PbconvError(f"tolerance must be a number from 0 up, not {tolerance!r}")
    if data is None and (columns or batch):
        raise PbconvError("--column and --batch need --each")
    pixels = Pixels.of(mean, scale, bgr, crop)
    with applied(limits), without_repeats(), ExitStack() as held:
        first, second = _sides((a, b), listed(outputs), pairs or {}, signature, tags, held)
        lead = second if isinstance(first, FileSide) and isinstance(second, GraphSide) else first
        _set_shapes(lead.part, input_shapes or {})
        given = _given(lead.part, feeds(lead.part) if callable(feeds) else feeds or {})
        wanted = _wanted(first, listed(outputs))
        comparison = Comparison(first, second, lead, pairs or {}, given, wanted)
        rows = None
        if data is None:
            comparison.add_generated(given)
        else:
            from pbconv.api.run_each import check_counts, data_paths
            from pbconv.batch.streaming import stream_feeds

            check_counts(batch=batch)
            rows = 0
            for found in stream_feeds(
                comparison.part,
                data_paths(data),
                given,
                pixels=pixels,
                columns=columns,
                batch=batch,
            ):
                comparison.add(found.feeds, found.rows if found.is_filled_up else None)
                rows += found.rows
    results = comparison.outputs()
    error = max(output.error for output in results)
    rest = comparison.runs, rows, comparison.tried, comparison.notes()
    return Compared(error <= tolerance, error, results, *rest)


def _sides(
    sources: Sequence[Any],
    outputs: Sequence[str],
    pairs: Mapping[str, str],
    signature: str | None,
    tags: Sequence[str] | None,
    held: ExitStack,
) -> list[Side]:
    labels = [
        os.fspath(source) if isinstance(source, str | os.PathLike) else letter
        for source, letter in zip(sources, "AB")
    ]
    files = [
        FileSide(label, held.enter_context(model)) if (model := file_model(x, signature)) else None
        for x, label in zip(sources, labels)
    ]
    sides: list[Side] = []
    for index, (source, label, file) in enumerate(zip(sources, labels, files)):
        if file:
            sides.append(file)
            continue
        opened = open_model(source, tags=tags)
        if signature and opened.meta_graph:
            opened = open_model(source, tags=tags, signature=signature)
        fed, fetched = _cut_like(opened, files[1 - index])
        if outputs:
            names = [pairs.get(name, name) for name in outputs] if index else outputs
            fetched = names if not index or _has_all(opened, names, True) else fetched
        sides.append(GraphSide(label, opened, fed, fetched))
    if signature and not any(side.may_have_signatures for side in sides):
        raise PbconvError("--signature is for a SavedModel or a .tflite file, and neither is one")
    return sides


def _cut_like(opened: Opened, file: FileSide | None) -> list[Sequence[str]]:
    """A converter may have cut a frozen graph elsewhere than at its likely inputs and outputs."""
    if opened.signature or not file:
        return [[], []]
    ends = [[port.name.removesuffix(":0") for port in side] for side in (file.inputs, file.outputs)]
    return [names if _has_all(opened, names, bool(i)) else [] for i, names in enumerate(ends)]


def _has_all(opened: Opened, names: Sequence[str], is_output: bool) -> bool:
    known = Names(opened.graph, opened.signature)
    return all(known.find(name, is_output=is_output) for name in names)


def _wanted(side: Side, names: Sequence[str]) -> list[Port]:
    asked = [Port(name, None, None) for name in dict.fromkeys(names)]
    found, by_order = paired(asked, side.outputs, {}, ())
    for port in asked:
        if port not in found or port in by_order:
            has = [output.name for output in side.outputs]
            raise PbconvError(printable(f"{side.label} has no output {port.name}, only {has}"))
    return list(found.values())


def _set_shapes(part: Part, given: Mapping[str, Sequence[int | None]]) -> None:
    for name, sizes in given.items():
        end = part.input_named(name or part.survey.only_input("the shape"))
        if not shapes.compatible(end.shape, shape := checked_shape(end.name, sizes)):
            message = f"input {end.name} has shape {shapes.show(end.shape)}, so it cannot be"
            raise PbconvError(printable(f"{message} {shapes.show(shape)}"))
        sized = dataclasses.replace(end, shape=shapes.merge(end.shape, shape))
        part.inputs[part.inputs.index(end)] = sized


def _given(part: Part, feeds: Mapping[str, Any]) -> dict[str, Array]:
    ends = {name: part.input_named(name) for name in feeds}
    return {
        end.name: to_tensor(feeds[name], name, end.dtype or dtype_of(feeds[name], name), end.shape)
        for name, end in ends.items()
    }
