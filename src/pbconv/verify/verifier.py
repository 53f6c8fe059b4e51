"""Comparing a rewritten or exported model with the original, on generated or given inputs."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np

from pbconv.base.dtypes import Array
from pbconv.base.errors import LimitError, PbconvError, UnsupportedError, printable
from pbconv.base.phrases import abridged
from pbconv.infer.forward import Inference
from pbconv.kernel.facts import Fact
from pbconv.model.parts import Part
from pbconv.runtime.feeds import dtype_of, to_tensor
from pbconv.schema.functions import Functions
from pbconv.verify.agreement import difference, is_inexact
from pbconv.verify.coverage import Coverage, Endless, Watcher
from pbconv.verify.evidence import Evidence
from pbconv.verify.excuses import Excuses, Mismatch
from pbconv.verify.runtimes import RuntimeMissing
from pbconv.verify.trials import Trial, Trials

Candidate = Callable[[dict[str, Array]], Sequence[Array]]
"""From the inputs by name to the outputs in order. It raises PbconvError if it cannot run."""

# In values read and written by one run.
_TINY, _COSTLY = 300_000, 30_000_000
# Generated values may keep a loop going, so a later run gets this many times the first one's work.
_MOST_GROWTH = 20
_MOST_ENDLESS_RUNS = 2


@dataclass(frozen=True)
class Verification:
    unverified: str | None
    """None if every output was verified, or else the reason why not."""
    tried: list[str] = field(default_factory=list)
    """The sets of inputs on which the two agreed."""
    caveats: list[str] = field(default_factory=list)
    """What was not tested."""
    error: float = 0.0
    """The largest difference in a float output, as a share of that output's largest magnitude."""


class Disagreement(PbconvError):
    feeds: dict[str, Array]
    output: str


class Unfaithful(PbconvError):
    """From a part's `reference`: the edit has changed what the graph means, whatever the input."""


def verify(
    part: Part,
    candidate: Candidate,
    feeds: Mapping[str, Any] | None = None,
    *,
    tolerance: float | None = None,
    what: str = "the rewritten graph",
) -> Verification:
    """Raise if `candidate` and the original disagree, or if neither could ever run.

    feeds: values for some of the inputs, under any of their names. The rest are generated.
    tolerance: for lossy weights, the `error` to allow. Other kinds of difference become caveats.
    """
    given = {}
    for name, value in (feeds or {}).items():
        end = part.input_named(name)
        given[end.name] = to_tensor(value, name, end.dtype or dtype_of(value, name), end.shape)
    return _Verifier(part, candidate, given, tolerance, what).run()


class _Verifier:
    def __init__(
        self,
        part: Part,
        candidate: Candidate,
        given: Mapping[str, Array],
        tolerance: float | None,
        what: str,
    ) -> None:
        self._part = part
        self._candidate = candidate
        self._tolerance = tolerance
        self._what = what
        self._trials = Trials(part, given)
        self._coverage = Coverage(part.function)
        self._evidence = Evidence(part, given)
        self._failure: tuple[type[PbconvError], str] | None = None
        self._tried: list[str] = []
        self._caveats: list[str] = []
        self._error = 0.0
        self._runs = 0
        self._values = 0

    def run(self) -> Verification:
        first = self._try(self._trials.first())
        if first is None:
            return Verification(self._why_not_run())
        is_costly = self._values > _COSTLY
        is_lossy, is_tiny = self._tolerance is not None, self._values < _TINY
        for choices in self._trials.further(first, is_costly, is_lossy, is_tiny):
            best = next(rest := iter(choices))
            if not self._try(chain([best], rest)):
                self._caveats.append(f"the original does not run with {best}")
        for choices in self._trials.last_resorts(first, is_costly):
            if self._evidence.unvaried() or (self._coverage.unreached() and not is_costly):
                self._try(choices)

        caveats = [*self._evidence.caveats(), *self._trials.caveats(), *self._caveats]
        if unreached := self._coverage.unreached():
            caveats.append(f"no input reached {abridged(unreached, 3)}")
        caveats = list(dict.fromkeys(caveats))
        return Verification(
            self._evidence.shortfall(), list(dict.fromkeys(self._tried)), caveats, self._error
        )

    def _try(self, choices: Iterable[Trial]) -> Trial | None:
        """Compare on the first of these that the original accepts."""
        endless = 0
        for trial in choices:
            most = _MOST_GROWTH * self._values + _COSTLY if self._runs else math.inf
            try:
                made = self._trials.feeds(trial, seed=self._runs)
                feeds = {end.name: made[end.name] for end in self._part.inputs if end.name in made}
                watcher = Watcher(most, feeds if self._trials.generates else None)
                expected = self._part.expected(feeds, watcher)
            except Unfaithful:
                raise
            except PbconvError as error:
                # The error's traceback would keep all the run's tensors alive.
                self._failure = self._failure or (type(error), str(error))
                endless += isinstance(error, Endless | LimitError)
                if endless == _MOST_ENDLESS_RUNS:
                    break
                continue
            if not self._runs:
                self._values = watcher.values
                self._trials.keep_settings(feeds)
            self._runs += 1
            if self._compare(trial, feeds, expected, watcher.has_drawn):
                self._tried.append(str(trial))
                self._coverage.add(watcher)
            return trial
        return None

    def _compare(
        self, trial: Trial, feeds: dict[str, Array], expected: list[Array], has_drawn: bool
    ) -> bool:
        """Whether every value of every output could be compared."""
        try:
            results = list(map(np.asarray, self._candidate(feeds)))
        except RuntimeMissing as error:
            raise UnsupportedError(f"{error}, or skip verification with --no-verify") from None
        except PbconvError as error:
            message = printable(f"{self._what} does not run (with {trial}), so it is refused: ")
            raise PbconvError(f"{message}{error}\n{self._trials.advice(feeds)}") from None
        outputs = list(map(Mismatch.of, results, expected))
        if self._tolerance is not None:
            self._allow_loss(outputs, feeds, self._tolerance)
        excuses = Excuses(self._part, feeds, dict(enumerate(outputs)))
        excuses.for_randomness(has_drawn)
        if self._trials.generates:
            excuses.for_nan()
        excuses.for_rounding()
        for index, (end, output) in enumerate(zip(self._part.outputs, outputs, strict=True)):
            gap = difference(output.found, output.expected)
            if output.wrong.any():
                message = f"{self._what} is refused: output {end.name} {gap.text} (with {trial})"
                refusal = Disagreement(f"{printable(message)}\n{self._trials.advice(feeds)}")
                refusal.feeds, refusal.output = feeds, end.name
                raise refusal
            self._evidence.add(index, output)
            if output.reason:
                share = "" if output.skipped.all() else "part of "
                left_out = f"{share}{end.name} was not compared with {trial}"
                self._caveats.append(f"{left_out}: {output.reason}")
            elif is_inexact(output.expected) and gap.size < math.inf:
                self._error = max(self._error, gap.size)
        return not any(output.reason for output in outputs)

    def _allow_loss(self, outputs: list[Mismatch], feeds: Mapping[str, Array], most: float) -> None:
        """Lossy weights may also change a label, or a size that values decide."""
        for index, (end, output) in enumerate(zip(self._part.outputs, outputs)):
            found, expected = output.found, output.expected
            gap = difference(found, expected)
            if (found.dtype, found.ndim) != (expected.dtype, expected.ndim):
                continue
            if found.shape == expected.shape and is_inexact(expected):
                is_allowed = gap.size <= most and gap.size < math.inf
            else:
                is_allowed = found.shape == expected.shape or not self._has_fixed_size(index, feeds)
                if is_allowed and gap.size:
                    self._caveats.append(f"{end.name} {gap.text}")
            if is_allowed:
                output.wrong = np.zeros_like(output.wrong)

    def _has_fixed_size(self, output: int, feeds: Mapping[str, Array]) -> bool:
        ends = [end for end in self._part.inputs if end.name in feeds]
        given = {end.new.node: Fact(end.dtype, feeds[end.name].shape) for end in ends}
        body = self._part.function.body
        inferred = Inference(Functions(body.functions)).graph(body, given)
        shape = inferred[self._part.outputs[output].new].shape
        return shape is not None and None not in shape

    def _why_not_run(self) -> str:
        assert self._failure
        kind, error = self._failure
        if issubclass(kind, UnsupportedError):
            return f"the original does not run: {error}"
        if self._trials.generates:
            return f"the original does not run on generated inputs: {error}. {self._trials.remedy}"
        if issubclass(kind, LimitError):
            return f"the original does not run: {error}"
        raise PbconvError(f"the original does not run, so nothing is written: {error}")
