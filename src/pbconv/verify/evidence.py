"""Whether the comparisons that were made are enough to say "Verified"."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator

import numpy as np

from pbconv.base.dtypes import Array
from pbconv.base.errors import printable
from pbconv.base.phrases import abridged
from pbconv.model.parts import Part
from pbconv.verify.agreement import is_inexact, mismatches
from pbconv.verify.coverage import dependent_results
from pbconv.verify.excuses import RANDOM, Mismatch


class Evidence:
    """Each output must have been compared. If the inputs' values decide it, it must have varied.

    It has varied once a model that always gave the same result would have been caught. Given
    inputs make one run, so an output that they decide need only hold something other than zeros.
    """

    def __init__(self, part: Part, given: Collection[str]) -> None:
        def decided_by(names: Collection[str], by_size: bool = False) -> set[int]:
            nodes = [end.new.node for end in part.inputs if end.name in names]
            return dependent_results(part.function, nodes, by_size)

        inputs = {end.name for end in part.inputs}
        self._part = part
        self._all = set(range(len(part.outputs)))
        self._constant = self._all - decided_by(inputs, by_size=True)
        self._must_vary = decided_by(inputs)
        self._from_given = decided_by(given)
        self._compared: set[int] = set()
        self._varied: set[int] = set()
        self._excuses: dict[int, str] = {}
        self._first: dict[int, tuple[Array, Array]] = {}

    def add(self, index: int, output: Mismatch) -> None:
        """Of an output that agreed, as far as it was compared."""
        values = output.expected
        is_telling = np.broadcast_to(~output.skipped, values.shape)
        if output.reason and 2 * np.count_nonzero(is_telling) <= values.size:
            self._excuses[index] = output.reason
        else:
            self._compared.add(index)
        if is_inexact(values):
            is_telling = is_telling & (values == values)
        if index in self._varied or not is_telling.any():
            return
        first, was_telling = self._first.setdefault(index, (values, is_telling))
        # Repeating the first result is how a constant would meet a larger batch.
        is_other = mismatches(np.resize(first, values.shape), values)
        is_other = is_other & is_telling & np.resize(was_telling, values.shape)
        is_real = index in self._from_given and (values.size == 1 or any(values[is_telling]))
        if is_real or is_other.any():
            self._varied.add(index)
            del self._first[index]

    def unvaried(self) -> set[int]:
        return (self._must_vary & self._compared) - self._varied

    def shortfall(self) -> str | None:
        """Why the result is not verified, if it is not."""
        if missed := self._all - self._compared:
            reason = self._excuses[min(missed)]
            hint = ". If an input turns training on, set it with --bind" if reason == RANDOM else ""
            return f"{self._names(missed)} could not be compared: {reason}{hint}"
        if same := self.unvaried() - self._from_given:
            return (
                f"{self._names(same)} was the same, or empty, for every input that was tried. "
                "Give real inputs with --feed"
            )
        if zeros := self.unvaried():
            return (
                f"{self._names(zeros)} is empty or all zeros for the given inputs. "
                "Give others with --feed"
            )
        if self._part.inputs and self._constant == self._all:
            return "no output depends on an input, so the graph may hold a stub for the real model"
        return None

    def caveats(self) -> Iterator[str]:
        if self._constant:
            yield f"{self._names(self._constant)} depends on no input"

    def _names(self, outputs: Iterable[int]) -> str:
        return printable(abridged([self._part.outputs[index].name for index in sorted(outputs)], 5))
