"""Which differences from the original are not the new model's fault.

Each excuse is found by running the original again, and covers only the values that it reaches.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from pbconv.base import dtypes
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError, TimeUpError
from pbconv.graph import Node
from pbconv.graph.order import reached_nodes
from pbconv.model.parts import Part
from pbconv.passes.learned_ranges import is_fake_quantizing
from pbconv.runtime.run import Observer
from pbconv.verify.agreement import allowance, gaps, is_inexact, largest, mismatches

RANDOM = "it changes from run to run, so it is random or stateful"
NAN = "the original computes NaN on the way"
UNSTABLE = "the original itself changes as much when its inputs change by rounding"

_RERUNS_IF_RANDOM = 12
_NAN_STAND_INS = (1e4, -1e4, 1.0)
# An input that moves by this share stands for another order of rounding.
_NUDGE, _HALF_NUDGE = 1e-5, 1e-3
_MOST_NUDGES, _MOST_IDLE_NUDGES = 32, 6
_MARGIN = 4
_LAST_BITS = {dtypes.FLOAT16: 2**-10, dtypes.BFLOAT16: 2**-7}
_LAST_BITS_OF_FLOAT32 = 2**-22
_SUPPRESSIONS = (
    *(f"NonMaxSuppression{version}" for version in ("", "V2", "V3", "V4", "V5")),
    *("CombinedNonMaxSuppression", "TFLite_Detection_PostProcess"),
)


@dataclass
class Mismatch:
    """One output that differs. If the shapes do, the masks are scalars that stand for all of it."""

    found: Array
    expected: Array
    wrong: Array
    """The values that differ, and have no excuse so far."""
    skipped: Array
    """The values that an excuse has left out of the comparison."""
    reason: str = ""

    @classmethod
    def of(cls, found: Array, expected: Array) -> Mismatch:
        wrong = mismatches(found, expected)
        return cls(found, expected, wrong, np.zeros_like(wrong))

    def excuse(self, values: Array, reason: str) -> None:
        if (self.wrong & values).any():
            self.wrong, self.skipped = self.wrong & ~values, self.skipped | values
            self.reason = reason

    def changed_in(self, other: Array) -> Array:
        """Where another result of the original differs. Only another shape excuses a shape."""
        if other.shape != self.expected.shape or self.found.shape != self.expected.shape:
            return np.array(other.shape != self.expected.shape)
        return np.asarray(gaps(other, self.expected) > 0)


class Excuses:
    """`apart` is by the output's position."""

    def __init__(self, part: Part, feeds: Mapping[str, Array], apart: Mapping[int, Mismatch]):
        self._part = part
        self._feeds = feeds
        self._apart = {
            index: m
            for index, m in apart.items()
            if (m.found.dtype, m.found.ndim) == (m.expected.dtype, m.expected.ndim)
        }

    def for_randomness(self, has_drawn: bool) -> None:
        """A few runs cannot show all that chance reaches, so such an output is left out whole."""
        varying: set[int] = set()
        for run in range(_RERUNS_IF_RANDOM if has_drawn else 1):
            # An output that agrees may do so by chance, so it is in doubt too.
            doubted = {
                index: m
                for index, m in self._apart.items()
                if m.wrong.any() or (has_drawn and not m.reason and (run < 2 or index in varying))
            }
            for index, mismatch, again in self._rerun(self._feeds, outputs=doubted):
                if mismatch.changed_in(again).any():
                    varying.add(index)
                    mismatch.wrong = mismatch.wrong | mismatches(again, mismatch.expected)
                    mismatch.excuse(np.array(True), RANDOM)

    def for_nan(self) -> None:
        """Outside an op's domain, runtimes treat NaN as they like.

        A value is reached if it changes when numbers take the place of the NaNs that ops make.
        """
        for stand_in in _NAN_STAND_INS:
            replacer = _NanReplacer(stand_in)
            for _index, mismatch, again in self._rerun(self._feeds, replacer):
                mismatch.excuse(mismatch.changed_in(again), NAN)
            if not replacer.has_replaced:
                return

    def for_rounding(self) -> None:
        """A value may differ by a few times as much as other roundings would move it."""
        if not self._left():
            return
        nodes = reached_nodes(self._part.function.body, self._part.end_nodes)
        rounder = _Rounder([node for _, node in nodes])
        moves = {index: np.zeros(m.wrong.shape) for index, m in self._apart.items()}
        idle = 0
        for nudged in _nudges(self._feeds):
            idle += 1
            for index, mismatch, again in self._rerun(nudged, rounder):
                before = np.count_nonzero(mismatch.wrong)
                if again.shape == mismatch.found.shape == mismatch.expected.shape:
                    moves[index] = np.maximum(moves[index], gaps(again, mismatch.expected))
                    _excuse_moved(mismatch, moves[index], rounder.allowance)
                else:
                    mismatch.excuse(mismatch.changed_in(again), UNSTABLE)
                if np.count_nonzero(mismatch.wrong) < before:
                    idle = 0
            can_move = rounder.allowance or any(map(is_inexact, nudged.values()))
            if idle == _MOST_IDLE_NUDGES or not (can_move and self._left()):
                return

    def _left(self) -> dict[int, Mismatch]:
        return {index: m for index, m in self._apart.items() if m.wrong.any()}

    def _rerun(
        self,
        feeds: Mapping[str, Array],
        observer: Observer | None = None,
        outputs: Mapping[int, Mismatch] | None = None,
    ) -> list[tuple[int, Mismatch, Array]]:
        """`outputs`, or those that are still wrong, with the original's results for `feeds`."""
        left = self._left() if outputs is None else outputs
        try:
            results = self._part.expected(feeds, observer) if left else []
        except TimeUpError:
            raise
        except PbconvError:
            return []
        return [(index, mismatch, results[index]) for index, mismatch in left.items()]


def _excuse_moved(mismatch: Mismatch, moves: Array, least_allowance: float) -> None:
    expected = mismatch.expected
    share = max(allowance(expected), least_allowance)
    rounding = share * largest(expected) if is_inexact(expected) else 0
    apart = gaps(mismatch.found, expected)
    is_chaos = 2 * np.count_nonzero(moves > rounding) > moves.size
    unexplained = np.count_nonzero(mismatch.wrong & (apart > _MARGIN * moves))
    if is_chaos and _MARGIN * unexplained <= np.count_nonzero(mismatch.wrong | mismatch.skipped):
        # A few values that have not moved yet are no steadier than the many that have.
        moves = np.maximum(moves, np.median(moves))
    is_explained = apart <= _MARGIN * moves
    # A small value that is what remains of large ones has their rounding errors. It does agree.
    mismatch.wrong = mismatch.wrong & ~(is_explained & (apart <= rounding))
    mismatch.excuse(mismatch.wrong & is_explained, UNSTABLE)


def _nudges(feeds: Mapping[str, Array]) -> Iterator[dict[str, Array]]:
    """In opposite pairs, so that one of the two crosses a threshold that is near."""
    rng = np.random.default_rng(0)
    floats = {name: x for name, x in feeds.items() if is_inexact(x)}
    for _ in range(_MOST_NUDGES // 2):
        steps = {
            name: rng.uniform(-1, 1, x.shape) * (_NUDGE if x.itemsize >= 4 else _HALF_NUDGE)
            for name, x in floats.items()
        }
        for sign in (1, -1):
            # An input of only zeros makes ties everywhere, which rounding decides.
            nudged = {n: x + sign * steps[n] * (x if x.any() else 10) for n, x in floats.items()}
            yield {**feeds, **{n: np.asarray(x).astype(feeds[n].dtype) for n, x in nudged.items()}}


class _Rounder:
    """An observer that moves each 16-bit float result by a bit or so, as a wider sum would.

    In a detector it moves the scores too. Near 1 their last bits rank the boxes, and no small
    change of the input reaches those. Nor does it get past a FakeQuant, so there it moves products.
    """

    def __init__(self, nodes: Sequence[Node]) -> None:
        self._moved: set[str] = set()
        if any(node.op in _SUPPRESSIONS for node in nodes):
            self._moved |= {"Sigmoid", "Softmax"}
        if any(map(is_fake_quantizing, nodes)):
            self._moved |= {"Conv2D", "DepthwiseConv2dNative", "MatMul", "BatchMatMulV2"}
        self._rng = np.random.default_rng(0)
        self.allowance = 0.0
        """Of the narrowest type that it has met."""

    def __call__(self, node: Node, _: object, outputs: list[Array], *__: object) -> None:
        for port, (value, dtype) in enumerate(zip(outputs, node.dtypes or ())):
            is_half = isinstance(value, np.ndarray | np.generic) and value.dtype.itemsize == 2
            if is_half and dtype and dtype in _LAST_BITS and node.op != "Identity":
                steps = self._rng.uniform(-1, 1, value.shape) * _LAST_BITS[dtype]
                outputs[port] = np.asarray(value.astype(float) * (1 + steps)).astype(value.dtype)
                self.allowance = max(self.allowance, allowance(value))
            elif node.op in self._moved and dtype is dtypes.FLOAT32:
                steps = self._rng.uniform(-1, 1, value.shape) * _LAST_BITS_OF_FLOAT32
                outputs[port] = np.asarray(value * (1 + steps)).astype(value.dtype)


class _NanReplacer:
    """An observer that puts numbers where an op makes NaN. A constant's NaN is meant, and stays."""

    def __init__(self, stand_in: float) -> None:
        self._stand_in = stand_in
        self._rng = np.random.default_rng(0)
        self.has_replaced = False

    def __call__(self, _: Node, inputs: Sequence[Array], outputs: list[Array], *__: object) -> None:
        for port, value in enumerate(outputs):
            if inputs and _has_nan(value) and not any(map(_has_nan, inputs)):
                numbers = np.asarray(self._stand_in * self._rng.uniform(0.5, 1, value.shape))
                outputs[port] = np.where(value != value, numbers.astype(value.dtype), value)
                self.has_replaced = True


def _has_nan(value: object) -> bool:
    if not isinstance(value, np.ndarray | np.generic) or value.dtype.kind not in "fcV":
        return False
    return bool((value != value).any())
