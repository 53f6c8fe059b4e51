"""Running two models on the same feeds, whatever their names, layouts and quantization."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np

from pbconv.base import dtypes, shapes
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError, printable
from pbconv.base.phrases import abridged
from pbconv.base.shapes import Shape
from pbconv.data.random_values import SIGNED
from pbconv.model.parts import End, Part
from pbconv.runtime.feeds import to_tensor
from pbconv.verify.loaders import Port
from pbconv.verify.pairing import (
    Axes,
    dequantized,
    layouts,
    paired,
    permuted,
    quantized,
    real_range,
)
from pbconv.verify.sides import Side, blaming
from pbconv.verify.tally import OutputDifference, Tally
from pbconv.verify.trials import Trial, Trials

_RUNS_OF_A_TRIAL = 4
_PAIR_HINT = "say which is which with --pair A_NAME=B_NAME"


class Comparison:
    """A gives the expected results. Feeds have the names and layout of `lead`, which is A or B."""

    def __init__(
        self,
        a: Side,
        b: Side,
        lead: Side,
        pairs: Mapping[str, str],
        given: Collection[str],
        chosen: Sequence[Port],
    ) -> None:
        """`given` names the inputs that the user feeds, and `chosen` are outputs of A."""
        outputs = chosen or a.outputs
        self._a, self._b, self._lead = a, b, lead
        self._other = other = b if lead is a else a
        self._notes: dict[str, None] = {}
        self._clipped: Counter[tuple[Side, Port]] = Counter()
        self._fed: Counter[tuple[Side, Port]] = Counter()
        self._ranges: dict[str, str] = {}
        self.tried: list[str] = []
        self.runs = 0

        spare = [*a.optional, *b.optional, *(port for port in lead.inputs if port.name in given)]
        inputs = self._paired("input", a.inputs, b.inputs, pairs, spare)
        self._outputs = self._paired("output", outputs, b.outputs, pairs, ())
        known = {(x.name, y.name) for x, y in (inputs | self._outputs).items()}
        for pair in pairs.items() - known:
            message = "--pair {}={} names neither two inputs nor two outputs".format(*pair)
            raise PbconvError(printable(message))
        self._inputs = inputs if lead is a else {y: x for x, y in inputs.items()}
        lacking = set(other.inputs) - {*self._inputs.values(), *other.optional}
        self._refuse("input", other, lacking, lead, lead.inputs, _PAIR_HINT)
        lacking = set(outputs) - set(self._outputs)
        self._refuse("output", a, lacking, b, b.outputs, f"choose with -o, or {_PAIR_HINT}")
        if not chosen:
            for port in b.outputs:
                if port not in self._outputs.values():
                    self._note(f"output {port.name} is only in {b.label}, and was not compared")
        self._axes = {x: self._input_axes(x, y) for x, y in self._inputs.items()}
        self._tallies = {port: Tally(port.name) for port in outputs}
        self.part = self._narrowed(lead.part, given)
        """Its inputs are those to feed, in shapes that both models take."""

    def _note(self, text: str) -> None:
        self._notes[printable(text)] = None

    def _paired(
        self,
        kind: str,
        ours: Sequence[Port],
        theirs: Sequence[Port],
        chosen: Mapping[str, str],
        spare: Collection[Port],
    ) -> dict[Port, Port]:
        pairs, by_order = paired(ours, theirs, chosen, spare)
        for port in by_order:
            self._note(f"{kind} {port.name} is matched with {pairs[port].name} by order")
        return pairs

    @staticmethod
    def _refuse(
        kind: str, side: Side, lacking: set[Port], other: Side, present: Sequence[Port], hint: str
    ) -> None:
        if lacking:
            names = abridged(sorted(port.name for port in lacking), 10)
            has = abridged([port.name for port in present], 10) or "none"
            message = f"{kind} {names} of {side.label} has no match in {other.label}"
            raise PbconvError(printable(f"{message}, which has {has}; {hint}"))

    def _input_axes(self, ours: Port, theirs: Port) -> Axes:
        if not (found := layouts(ours.shape, theirs.shape)):
            raise PbconvError(
                printable(
                    f"input {ours.name} of {self._lead.label} has shape {shapes.show(ours.shape)}, "
                    f"but {theirs.name} of {self._other.label} has {shapes.show(theirs.shape)}; "
                    f"if they are different inputs, {_PAIR_HINT}"
                )
            )
        if found[0]:
            self._note_layout(f"input {theirs.name} of {self._other.label}", found[0][1] != 2)
        return found[0]

    def _note_layout(self, what: str, is_first: bool) -> None:
        layout = "first (NCHW)" if is_first else "last (NHWC)"
        self._note(f"{what} seems to have its channels {layout}, so it is transposed")

    def _narrowed(self, part: Part, given: Collection[str]) -> Part:
        ends: list[End] = []
        for port, end in zip(self._lead.inputs, part.inputs):
            theirs = self._inputs.get(port)
            is_needed = theirs is not None and theirs not in self._other.optional
            if end.is_optional and not is_needed and end.name not in given:
                continue
            shape: Shape = end.shape
            if theirs:
                back = tuple(map(int, np.argsort(self._axes[port])))
                shape = shapes.merge(shape, permuted(theirs.shape, back))
            else:
                self._note(f"input {port.name} is only in {self._lead.label}")
            ends.append(dataclasses.replace(end, shape=shape, is_optional=False))
        return dataclasses.replace(part, inputs=ends)

    def add(self, feeds: Mapping[str, Array], rows: int | None = None) -> None:
        """`rows` is how many items count, where a fixed batch has been filled up."""
        self._add(feeds, self._run(self._lead, feeds), rows)

    def add_generated(self, given: Mapping[str, Array]) -> None:
        """Values from 0 to 1, and then of both signs in other sizes, as verifying begins with."""
        trials = Trials(self.part, given)
        first = self._try(trials, trials.first(), given, is_optional=False)
        if first and trials.varies:
            self._try(trials, trials.resized(first, SIGNED, False), given, is_optional=True)
        if self._ranges:
            is_all = len(self._ranges) + len(given) == len(self.part.inputs)
            self.tried = [*self._ranges.values(), *([] if is_all else self.tried)]
        for caveat in trials.caveats():
            self._note(caveat)

    def _try(
        self, trials: Trials, choices: Iterator[Trial], given: Collection[str], is_optional: bool
    ) -> Trial | None:
        """Compare on the first of these that the lead accepts."""
        failure = ""
        for trial in choices:
            runs = self.runs
            for _ in range(_RUNS_OF_A_TRIAL if trials.varies else 1):
                try:
                    feeds = self._in_range(trials.feeds(trial, seed=self.runs), given)
                    results = self._run(self._lead, feeds)
                except PbconvError as error:
                    failure = failure or str(error)
                    break
                try:
                    self._add(feeds, results, None)
                except PbconvError as error:
                    raise PbconvError(f"{error}\n{_advice(trials, trial)}") from None
            if self.runs > runs:
                self.tried.append(str(trial))
                return trial
        if not is_optional:
            raise PbconvError(f"{failure}\n{_advice(trials, trial)}")
        return None

    def _in_range(self, feeds: dict[str, Array], given: Collection[str]) -> dict[str, Array]:
        """A quantized input says what values the model is meant for."""
        rng = np.random.default_rng(self.runs)
        for ours, theirs in self._inputs.items():
            ranges = [real_range(port) for port in (ours, theirs) if port.scale]
            value = feeds.get(ours.name)
            if ranges and ours.name not in given and value is not None and value.dtype.kind == "f":
                low, high = max(low for low, _ in ranges), min(high for _, high in ranges)
                feeds[ours.name] = np.asarray(rng.uniform(low, high, value.shape), value.dtype)
                self._ranges[ours.name] = f"{ours.name} from {low:.3g} to {high:.3g}"
        return feeds

    def _run(self, side: Side, feeds: Mapping[str, Array]) -> dict[Port, Array]:
        values = {port: feeds[port.name] for port in self._lead.inputs if port.name in feeds}
        if side is not self._lead:
            values = {
                theirs: values[ours].transpose(self._axes[ours] or range(values[ours].ndim))
                for ours, theirs in self._inputs.items()
                if ours in values
            }
        return side.run({port: self._typed(side, port, x) for port, x in values.items()})

    def _typed(self, side: Side, port: Port, value: Array) -> Array:
        """Integers of a quantized input's own type, such as pixels, go in as they are."""
        if port.scale and value.dtype.name != port.dtype and value.dtype != object:
            value, clipped = quantized(value, port)
            self._clipped[side, port] += clipped
            self._fed[side, port] += value.size
            self._note_scale("input", side, port)
        dtype = dtypes.BY_NAME.get(port.dtype or "") or dtypes.from_numpy(value.dtype)
        with blaming(side.label):
            return to_tensor(value, port.name, dtype, port.shape)

    def _note_scale(self, kind: str, side: Side, port: Port) -> None:
        how = f"scale {port.scale:.6g} and zero point {port.zero_point}"
        self._note(f"{kind} {port.name} of {side.label} is {port.dtype}, with {how}")

    def _add(self, feeds: Mapping[str, Array], led: Mapping[Port, Array], rows: int | None) -> None:
        followed = self._run(self._other, feeds)
        of_a, of_b = (led, followed) if self._lead is self._a else (followed, led)
        for ours, theirs in self._outputs.items():
            expected = self._real(self._a, ours, of_a[ours], theirs)
            found = self._real(self._b, theirs, of_b[theirs], ours)
            found = self._aligned(theirs, found, expected.shape)
            if rows is not None and found.shape == expected.shape:
                batch = max(len(x) for x in feeds.values() if x.ndim) if expected.ndim else 0
                if expected.shape[:1] == (batch,):
                    found, expected = found[:rows], expected[:rows]
            self._tallies[ours].add(found, expected)
        self.runs += 1

    def _real(self, side: Side, port: Port, value: Array, partner: Port) -> Array:
        if not port.scale or (partner.dtype == port.dtype and not partner.scale):
            return value
        self._note_scale("output", side, port)
        return dequantized(value, port)

    def _aligned(self, port: Port, found: Array, shape: tuple[int, ...]) -> Array:
        what = f"output {port.name} of {self._b.label}"
        fitting = layouts(found.shape, shape)
        if fitting and fitting[0]:
            self._note_layout(what, fitting[0][1] == 2)
            return found.transpose(fitting[0])
        if len(fitting) > 1 and max(shape[1:]) > 1 and any(self._axes.values()):
            self._note(f"the sizes of {what} do not show its layout, so it is not transposed")
        if not fitting and found.squeeze().shape == tuple(size for size in shape if size != 1):
            self._note(f"{what} has other dimensions of size 1, so it is reshaped")
            return found.reshape(shape)
        return found

    def outputs(self) -> list[OutputDifference]:
        return [tally.result() for tally in self._tallies.values()]

    def notes(self) -> list[str]:
        """Everything that was assumed, and what weakens the result."""
        for (side, port), count in (+self._clipped).items():
            low, high = real_range(port)
            self._note(
                f"{count / self._fed[side, port]:.2%} of the values for {port.name} lie outside "
                f"{low:.3g} to {high:.3g}, and were clipped for {side.label}"
            )
        for output in self.outputs():
            if output.is_blank:
                self._note(f"output {output.name} of {self._a.label} was always empty, 0 or NaN")
        return list(self._notes)


def _advice(trials: Trials, trial: Trial) -> str:
    if not trials.generates:
        return "No input was generated"
    sizes = ", or sizes with --input-shape" if trials.has_dynamic_shapes else ""
    return printable(
        f"The inputs were generated ({trial}). Give real ones with -i or --each{sizes}"
    )
