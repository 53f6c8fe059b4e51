"""Holding a rewritten or exported model to the original's results."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pbconv.base.dtypes import Array
from pbconv.base.errors import LimitError, PbconvError, UnsupportedError, printable
from pbconv.base.phrases import abridged
from pbconv.graph import Node
from pbconv.model.parts import Part
from pbconv.runtime.feeds import dtype_of, to_tensor
from pbconv.verify.agreement import Difference, allowance, difference, is_inexact
from pbconv.verify.coverage import Coverage, Watcher, independent_results, is_random
from pbconv.verify.trials import Trial, Trials

Candidate = Callable[[dict[str, Array]], Sequence[Array]]
"""From the inputs by name to the outputs in order. It raises PbconvError if it cannot run."""

# In values read and written by one run.
_COSTLY = 30_000_000
# Made-up values may keep a loop going, so a later run gets only so many times the first one's work.
_MOST_GROWTH = 20
# A made-up input that moves by this share stands for another order of rounding.
_NUDGE = 1e-5
_NUDGES, _NUDGES_IF_RANDOM = 2, 12


@dataclass(frozen=True)
class Verification:
    unverified: str | None
    """Why some output could not be compared; None if all were, and agree."""
    tried: list[str] = field(default_factory=list)
    """The sets of inputs on which the two agreed."""
    caveats: list[str] = field(default_factory=list)
    """What the agreement does not show."""
    error: float = 0.0
    """The largest difference in a float output, as a share of that output's largest magnitude."""


class Disagreement(PbconvError):
    feeds: dict[str, Array]
    output: str


def verify(
    part: Part,
    candidate: Candidate,
    feeds: Mapping[str, Any] | None = None,
    *,
    tolerance: float | None = None,
    what: str = "the rewritten graph",
) -> Verification:
    """Raise if `candidate` and the original disagree, or if neither could ever run.

    feeds: values for some of the inputs, under any of their names. The rest are made up.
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
        self._failures: list[PbconvError] = []
        self._tried: list[str] = []
        self._caveats: list[str] = []
        self._error = 0.0
        self._agreed: set[int] = set()
        self._first_results: list[Array] = []
        self._varied: set[int] = set()
        self._runs = 0
        self._values = 0

    def run(self) -> Verification:
        first = self._try(self._trials.first())
        if first is None:
            return Verification(self._why_not_run())
        is_costly = self._values > _COSTLY
        for choices in self._trials.further(first, is_costly, self._tolerance is not None):
            if not self._try(choices):
                self._caveats.append(f"the original does not run with {choices[0]}")
        for choices in self._trials.for_branches(first):
            if self._coverage.unreached() and not is_costly:
                self._try(choices)

        unverified = None
        if unsteady := self._names(set(range(len(self._part.outputs))) - self._agreed):
            unverified = printable(
                f"{unsteady} changes from run to run or with the least change of the inputs: "
                "it is random, stateful or ill-conditioned"
            )
        caveats = [
            *self._uninformative_outputs(),
            *self._trials.caveats(),
            *self._caveats,
            *self._unreached_branches(),
        ]
        return Verification(unverified, self._tried, list(dict.fromkeys(caveats)), self._error)

    def _try(self, choices: Iterable[Trial]) -> Trial | None:
        """Compare on the first of these that the original accepts."""
        for trial in choices:
            watcher = Watcher(_MOST_GROWTH * self._values + _COSTLY if self._runs else math.inf)
            try:
                made = self._trials.feeds(trial, seed=self._runs)
                feeds = {end.name: made[end.name] for end in self._part.inputs if end.name in made}
                expected = self._part.expected(feeds, watcher)
            except PbconvError as error:
                self._failures.append(error)
                continue
            if not self._runs:
                self._values = watcher.values
                self._trials.keep_settings(feeds)
            self._runs += 1
            if self._compare(trial, feeds, expected):
                self._tried.append(str(trial))
                self._coverage.add(watcher)
            return trial
        return None

    def _compare(self, trial: Trial, feeds: dict[str, Array], expected: list[Array]) -> bool:
        """Whether every output could be compared."""
        try:
            results = self._candidate(feeds)
        except PbconvError as error:
            message = f"{self._what} does not run (with {trial}), so it is refused: {error}"
            raise PbconvError(message) from None
        self._first_results = self._first_results or expected
        apart = {}
        for index, (found, wanted) in enumerate(zip(results, expected, strict=True)):
            if difference(wanted, self._first_results[index]).size:
                self._varied.add(index)
            gap = difference(np.asarray(found), wanted)
            if self._accepts(index, gap, np.asarray(found), wanted):
                self._agreed.add(index)
            else:
                apart[index] = gap
        if not apart:
            return True
        for index in self._unexplained(apart, feeds, expected):
            raise self._refusal(trial, feeds, index, apart[index])
        self._caveats.append(f"{self._names(apart)} is too unsteady to compare with {trial}")
        return False

    def _accepts(self, index: int, gap: Difference, found: Array, wanted: Array) -> bool:
        is_measured = is_inexact(wanted) and found.shape == wanted.shape
        if self._tolerance is None or is_measured:
            is_near = gap.size <= max(allowance(wanted), self._tolerance or 0)
            if is_near and is_measured:
                self._error = max(self._error, gap.size)
            return is_near and gap.size < math.inf
        # Lossy weights may change a label, or how many boxes are found.
        is_alike = (found.dtype, found.ndim) == (wanted.dtype, wanted.ndim)
        if is_alike and gap.size:
            self._caveats.append(f"{self._names([index])} {gap.text}")
        return is_alike

    def _unexplained(
        self, apart: Mapping[int, Difference], feeds: Mapping[str, Array], expected: list[Array]
    ) -> list[int]:
        """The outputs whose difference is larger than the original's own unsteadiness."""
        left = list(apart)
        rng = np.random.default_rng(0)
        watcher = _NanWatcher()
        for _ in range(_NUDGES_IF_RANDOM if is_random(self._part.function) else _NUDGES):
            nudged = {name: _nudged(value, rng) for name, value in feeds.items()}
            try:
                again = self._part.expected(nudged, watcher)
            except PbconvError:
                break
            if watcher.has_seen and self._trials.makes_up:
                return []  # Outside the model's domain, where runtimes treat NaN as they like.
            for index in list(left):
                own = difference(again[index], expected[index]).size
                if 4 * own >= apart[index].size:
                    left.remove(index)
            if not left:
                break
        return left

    def _refusal(
        self, trial: Trial, feeds: dict[str, Array], index: int, gap: Difference
    ) -> Disagreement:
        name = self._part.outputs[index].name
        error = Disagreement(
            printable(f"{self._what} is refused: output {name} {gap.text} (with {trial}). ")
            + "If that is only rounding, verify with real inputs (--feed)"
        )
        error.feeds, error.output = feeds, name
        return error

    def _why_not_run(self) -> str:
        error = self._failures[0]
        if self._trials.makes_up:
            is_our_gap = isinstance(error, UnsupportedError)
            return f"the original does not run{'' if is_our_gap else ' on random inputs'}: {error}"
        if isinstance(error, UnsupportedError | LimitError):
            return f"the original does not run: {error}"
        raise PbconvError(f"the original does not run, so nothing is written: {error}")

    def _uninformative_outputs(self) -> Iterable[str]:
        inputs = [end.new.node for end in self._part.inputs]
        constant = independent_results(self._part.function, inputs)
        if constant:
            yield f"{self._names(constant)} depends on no input"
        if self._runs > 1 and (same := self._agreed - self._varied - constant):
            yield f"{self._names(same)} was the same for every input that was tried"

    def _unreached_branches(self) -> Iterable[str]:
        if unreached := self._coverage.unreached():
            yield f"no input reached {abridged(unreached, 3)}"

    def _names(self, outputs: Iterable[int]) -> str:
        return abridged([self._part.outputs[index].name for index in sorted(outputs)], 5)


class _NanWatcher:
    has_seen = False

    def __call__(self, _node: Node, _inputs: object, outputs: Sequence[Array], *_: object) -> None:
        for value in outputs:
            if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "fcV":
                self.has_seen |= bool((value != value).any())


def _nudged(value: Array, rng: np.random.Generator) -> Array:
    if not is_inexact(value):
        return value
    step = _NUDGE if value.dtype.itemsize >= 4 else 1e-3
    return np.asarray(value * (1 + step * rng.uniform(-1, 1, value.shape))).astype(value.dtype)
