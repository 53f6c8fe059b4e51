"""`export` with `int8`: calibrating, writing the quantized file, and measuring what it loses."""

from __future__ import annotations

import dataclasses
import importlib
import math
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pbconv.api.calibration import Calibration, given_feeds, refuse_bad_data
from pbconv.base import limits
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError, UnsupportedError, printable
from pbconv.base.listening import progress, without_repeats
from pbconv.base.phrases import abridged
from pbconv.data.batches import Batch
from pbconv.data.random_values import SIGNED
from pbconv.exporters.int8 import planning
from pbconv.exporters.int8.grids import Grid
from pbconv.exporters.int8.network import Kind, Network, Plan
from pbconv.exporters.preparing import Needs
from pbconv.exporters.program import NO_RANGES, Options, Program
from pbconv.kernel.state import State
from pbconv.model.model import WatchedModel
from pbconv.model.parts import Part
from pbconv.passes import pipelines
from pbconv.passes.learned_ranges import is_fake_quantizing, mark_learned_ranges
from pbconv.rewrite.editor import as_identity
from pbconv.runtime import session
from pbconv.verify.tally import OutputDifference, Tally
from pbconv.verify.trials import Trials
from pbconv.verify.verifier import Candidate

_GENERATED_RUNS = 8
# Comparing every inner tensor is slow, so it is done on the first batches, and on a sample.
_BATCHES_FOR_LAYERS, _MOST_SAMPLED = 8, 2**15
_WORST_LAYERS = 5
_LEAST_LOSS = 1e-3
_MUCH = 0.25


@dataclass(frozen=True)
class FloatOp:
    name: str
    op: str
    reason: str


@dataclass(frozen=True)
class LayerLoss:
    name: str
    op: str
    before: float
    """The typical relative error of the layer's worst input."""
    after: float
    """That of its output."""


@dataclass(frozen=True)
class Quantized:
    """What `export` with `int8` has done, and what that has cost."""

    int8_ops: int
    float_ops: list[FloatOp]
    input_scales: dict[str, Grid]
    output_scales: dict[str, Grid]
    """With `int8_io`, these two have the `scale` and `zero_point` of each int8 tensor."""
    rows: int | None = None
    """How many items of calibration data there were."""
    outputs: list[OutputDifference] = field(default_factory=list)
    """How far the results are from the float model's, on that data or on generated inputs."""
    worst_layers: list[LayerLoss] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


class Files(NamedTuple):
    """How the target's files are written and run."""

    target: str
    write: Callable[[Program, Path, Options], Any]
    running: Callable[..., AbstractContextManager[Candidate]]
    """It takes a path, and the `options` that the file is run by."""


def keeping_learned_ranges(needs: Needs) -> Needs:
    """Loops and branches stay float, so their fake quantizing is decomposed as ever."""

    def pipeline(rewriter: Any, objection: Any) -> dict[str, str]:
        if not rewriter.function.name:
            pipelines.canonicalize(rewriter)
            rewriter.run(mark_learned_ranges)
        return needs.pipeline(rewriter, objection)

    return dataclasses.replace(needs, pipeline=pipeline)


def without_rounding(part: Part) -> Part:
    """The part with no fake quantizing, as its own reference.

    In a deep network a last bit sooner or later tips a rounding, and that tips others. So no other
    runtime gives quite the same results, unless both leave the rounding out.
    """
    body = part.function.body
    nodes = {
        name: as_identity(node, node.inputs[:1]) if is_fake_quantizing(node) else node
        for name, node in body.nodes.items()
    }
    function = dataclasses.replace(part.function, body=body.with_nodes(nodes))
    model = WatchedModel(function.body, State(), session.Options(optimize=False), limits.current())
    fetches = [str(end.new) for end in part.outputs]

    def reference(feeds: Mapping[str, Any], observer: Any) -> list[Array]:
        given = {end.new.node: feeds[end.name] for end in part.inputs}
        results = model.run_watched(given, fetches, observer)
        return [results[name] for name in fetches]

    return dataclasses.replace(part, function=function, reference=reference)


class Quantizer:
    """Ranges come from a float file whose inner tensors are outputs, run by the target's runtime.

    Each write lowers the program anew, so tensors are known by their place in the network.
    """

    def __init__(
        self,
        part: Part,
        program: Program,
        options: Options,
        files: Files,
        data: Calibration | None,
        feeds: Mapping[str, Any] | None,
    ) -> None:
        self._writer = importlib.import_module(f"pbconv.exporters.int8.{files.target}").Writer
        self._part, self._program, self._options, self._files = part, program, options, files
        self._data, self._given = data, given_feeds(part, feeds)
        self._ranges: list[planning.Range] = []
        self._rows: int | None = None
        self._network, self._plan = Network([], []), Plan()

    def write(self, draft: Path, is_measured: bool) -> tuple[Any, Quantized]:
        """Replace the float file `draft`. Also gives what the back end's `write` does."""
        with tempfile.TemporaryDirectory(dir=draft.parent) as folder, without_repeats():
            exact, floats, ints = (Path(folder, name + draft.suffix) for name in "abc")
            for file in filter(Path.is_file, draft.parent.iterdir()):
                file.rename(exact if file == draft else exact.with_name(file.name))
            if self._data or is_measured:
                self._write(floats, is_float=True, is_probe=True)
            if self._data:
                self._calibrate(floats)
            version = self._write(draft)
            done = self._summary()
            if not is_measured:
                return version, done
            outputs = self._output_errors(exact, draft, done)
            self._write(ints, is_probe=True)
            worst = self._worst_layers(floats, ints, done)
        warnings = [*done.warnings, *_large_errors(outputs)]
        return version, dataclasses.replace(
            done, outputs=outputs, worst_layers=worst, warnings=warnings
        )

    def _write(self, path: Path, is_float: bool = False, is_probe: bool = False) -> Any:
        def rewrite(tape: Any) -> None:
            writer = self._writer(tape)
            network = self._network = writer.network
            ranges = dict(zip(network.tensors(), self._ranges))
            if is_float:
                self._plan = planning.float_plan(network)
            else:
                self._plan = planning.plan(network, ranges, self._options.int8_io)
                self._check()
            writer.write(self._plan, network.tensors() if is_probe else ())

        program = self._program
        program = dataclasses.replace(program, outputs=[*program.outputs], rewrite=rewrite)
        options = dataclasses.replace(self._options, weights=None) if is_probe else self._options
        version = self._files.write(program, path, options)
        if not is_probe:
            self._program.outputs = program.outputs
        return version

    def _running(self, path: Path, is_final: bool = False) -> AbstractContextManager[Candidate]:
        return self._files.running(path, options=dataclasses.replace(self._options, int8=is_final))

    def _calibrate(self, probe: Path) -> None:
        tensors, count = self._network.tensors(), len(self._part.outputs)
        products = (layer for layer in self._network.layers if layer.rule.kind is Kind.PRODUCT)
        multiplied = {x for layer in products for x in layer.inputs}
        is_vital = np.array([x in multiplied or x in self._network.outputs for x in tensors], bool)
        lows, highs = np.zeros((2, len(tensors)))
        self._rows = 0
        with self._running(probe) as run:
            for batch in progress(self._batches(), "Calibrating"):
                values = run(batch.feeds)[count:]
                lows = np.minimum(lows, [x.min(initial=0) for x in values])
                highs = np.maximum(highs, [x.max(initial=0) for x in values])
                if not np.isfinite([lows, highs])[:, is_vital].all():
                    refuse_bad_data(batch, self._rows)
                self._rows += batch.rows
        self._ranges = list(zip(lows.tolist(), highs.tolist()))

    def _check(self) -> None:
        plan, network = self._plan, self._network
        if not self._data and not any(layer.rule.kind is Kind.MARK for layer in network.layers):
            raise PbconvError(NO_RANGES)
        if not self._options.int8_io:
            return
        lines = list(float_op_lines(self._float_ops()))
        names = [end.name for end in (*self._part.inputs, *self._part.outputs)]
        for name, x in zip(names, (*network.inputs, *network.outputs)):
            if x and x not in plan.grids and not lines:
                lines.append(f"  {name}: {planning.NO_RANGE}")
        if lines:
            raise UnsupportedError(
                "\n".join(
                    [
                        "--int8-io needs every op in int8, and these would stay float:",
                        *map(printable, lines),
                        "Cut them off with -i and -o, or leave out --int8-io",
                    ]
                )
            )

    def _float_ops(self) -> list[FloatOp]:
        reasons = self._plan.reasons
        layers = filter(reasons.__contains__, self._network.layers)
        return [FloatOp(layer.name, layer.op, reasons[layer]) for layer in layers]

    def _summary(self) -> Quantized:
        plan, network = self._plan, self._network
        ends = (self._program.inputs, network.inputs), (self._program.outputs, network.outputs)
        inputs, outputs = (
            {name: plan.grids[x] for name, x in zip(*side) if x and plan.has_int8_ends}
            for side in ends
        )
        layers = [layer for layer in plan.layers if layer.rule.kind is not Kind.MARK]
        ranges = dict(zip(network.tensors(), self._ranges))
        fed = [name for name, x in zip(*ends[0]) if ranges.get(x) == (0, 0)]
        made = [x.name for x in layers if x.outputs and ranges.get(x.outputs[0]) == (0, 0)]
        warnings = []
        if blank := [*fed, *made]:
            warnings.append(
                f"the calibration data gives only zeros in {abridged(blank, 3)}, "
                "so other inputs may be clipped there"
            )
        if not any(layer.rule.kind is Kind.PRODUCT for layer in layers):
            warnings.append("no convolution or matrix product became int8")
        float_ops = self._float_ops()
        return Quantized(len(layers), float_ops, inputs, outputs, self._rows, warnings=warnings)

    def _batches(self) -> Iterator[Batch]:
        """The calibration data. Without any, inputs are generated within their learned ranges."""
        if self._data:
            is_flat = all(len(x.shape or ()) <= 2 for x in self._network.tensors())
            yield from self._data.batches(self._part, self._given, is_costly=not is_flat)
            return
        learned = {
            x: grid
            for layer, made in reversed(self._plan.layers.items())
            for x, grid in zip(layer.inputs, made.inputs)
        }
        grids = dict(zip((end.name for end in self._part.inputs), self._network.inputs))
        trials, rng = Trials(self._part, self._given), np.random.default_rng(0)
        trial = dataclasses.replace(next(trials.first()), spread=SIGNED)
        for seed in range(_GENERATED_RUNS if trials.generates else 1):
            made = trials.feeds(trial, seed)
            for name in grids.keys() - self._given.keys():
                if grid := learned.get(grids[name]):
                    values = rng.uniform(grid.low, grid.high, made[name].shape)
                    made[name] = np.asarray(values, np.float32)
            yield Batch({name: made[name] for name in grids}, 0, False)

    def _encoded(self, feeds: Mapping[str, Array], done: Quantized) -> dict[str, Array]:
        grids = map(done.input_scales.get, self._program.inputs)
        return {name: g.levels(x) if g else x for (name, x), g in zip(feeds.items(), grids)}

    def _output_errors(self, exact: Path, draft: Path, done: Quantized) -> list[OutputDifference]:
        tallies = [Tally(name) for name in self._program.outputs]
        grids = list(map(done.output_scales.get, self._program.outputs))
        with self._running(exact) as run_exact, self._running(draft, True) as run_int8:
            for feeds, rows, is_filled_up in progress(self._batches(), "Measuring"):
                results = zip(run_int8(self._encoded(feeds, done)), run_exact(feeds))
                for tally, grid, (found, expected) in zip(tallies, grids, results):
                    if grid:
                        found = (found.astype(float) - grid.zero_point) * grid.scale
                    batch = max(len(x) for x in feeds.values() if x.ndim) if is_filled_up else None
                    if found.shape[:1] == expected.shape[:1] == (batch,):
                        found, expected = found[:rows], expected[:rows]
                    tally.add(found, expected)
        return [tally.result() for tally in tallies]

    def _worst_layers(self, floats: Path, ints: Path, done: Quantized) -> list[LayerLoss]:
        tensors, count = self._network.tensors(), len(self._part.outputs)
        tallies, grids = [Tally("") for _ in tensors], list(map(self._plan.grids.get, tensors))
        with self._running(floats) as run_float, self._running(ints) as run_int8:
            for batch in islice(self._batches(), _BATCHES_FOR_LAYERS):
                found = list(map(_sample, run_int8(self._encoded(batch.feeds, done))[count:]))
                expected = map(_sample, run_float(batch.feeds)[count:])
                for tally, grid, x, y in zip(tallies, grids, found, expected):
                    # A grid is narrower than the values only where what follows would clip them.
                    tally.add(x, y.clip(grid.low, grid.high) if grid else y)
        errors = {x: tally.result().typical_error or 0.0 for x, tally in zip(tensors, tallies)}
        for layer in reversed(self._network.layers):  # The original rounds there too.
            if layer.rule.kind is Kind.MARK:
                errors[layer.inputs[0]] = errors[layer.outputs[0]]
        losses = [
            LayerLoss(
                layer.name,
                layer.op,
                max((errors.get(x, 0.0) for x in layer.inputs), default=0.0),
                max(errors[y] for y in layer.outputs),
            )
            for layer in self._plan.layers
            if layer.outputs and layer.rule.kind is not Kind.MARK
        ]
        losses = [loss for loss in losses if _LEAST_LOSS < loss.after - loss.before < math.inf]
        return sorted(losses, key=lambda loss: loss.before - loss.after)[:_WORST_LAYERS]


def _sample(x: Array) -> Array:
    if x.size <= _MOST_SAMPLED:
        return x.ravel()
    return np.asarray(x.ravel()[np.random.default_rng(0).integers(x.size, size=_MOST_SAMPLED)])


def _large_errors(outputs: Sequence[OutputDifference]) -> Iterator[str]:
    for output in outputs:
        error = output.error if output.typical_error is None else output.typical_error
        if output.problem:
            yield f"in int8, output {output.name} {output.problem}"
        elif error > _MUCH:
            yield f"in int8, output {output.name} is typically off by {error:.0%}"


def float_op_lines(ops: Sequence[FloatOp]) -> Iterator[str]:
    """One for each op and reason."""
    groups: dict[tuple[str, str], list[str]] = {}
    for found in ops:
        groups.setdefault((found.op, found.reason), []).append(found.name)
    for (op, reason), names in groups.items():
        yield f"  {op} ({abridged([*filter(None, names)] or ['unnamed'], 2)}): {reason}"
