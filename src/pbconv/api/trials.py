"""The inputs on which a rewritten graph is tried."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from pbconv.api.parts import End, Part
from pbconv.base import dtypes, shapes
from pbconv.base.dtypes import Array
from pbconv.base.errors import UnsupportedError, printable
from pbconv.base.phrases import abridged
from pbconv.base.shapes import Shape
from pbconv.data.sampling import LARGE, NEGATIVE, SIGNED, USUAL, ZEROS, Spread, random_input

Sizes = Mapping[str, tuple[int, ...]]

# What to try for an unknown first dimension, for any other, and for an unknown rank.
_LIKELY_SIZES = (
    (1, 32, ()),
    (32, 32, ()),
    (1, 224, (1, 224, 224, 3)),
    (1, 3, (1, 300, 300, 3)),
    (1, 32, (1, 32, 32, 1)),
    (1, 1, (1,)),
)
_MOST_FLAGS_ALONE = 6


@dataclass(frozen=True)
class Trial:
    sizes: Sizes
    spread: Spread = USUAL
    raised: tuple[str, ...] = ()
    """The scalar booleans that are true."""
    feeds_optional: bool = False
    remark: str = field(default="", compare=False)

    def __str__(self) -> str:
        return self.remark or self.spread.name


class Trials:
    """Each method gives alternatives, of which the first that the original accepts is used."""

    def __init__(self, part: Part, given: Mapping[str, Array]) -> None:
        self._given = given
        self._open = [end for end in part.inputs if end.name not in given]
        self._shapes = {end.name: _declared_shape(part, end) for end in self._open}
        self._flags = [end.name for end in self._open if self._is_flag(end)]
        self._optional = [end.name for end in self._open if end.is_optional]
        self._batch = _batch_size(part, given)
        self.makes_up = any(not end.is_optional for end in self._open)

    def feeds(self, trial: Trial, seed: int) -> dict[str, Array]:
        rng = np.random.default_rng(seed)
        feeds = dict(self._given)
        for end in self._open:
            if end.is_optional and not trial.feeds_optional:
                continue
            if end.dtype is None:
                raise UnsupportedError(printable(f"the type of input {end.name} is not known"))
            if end.name in self._flags:
                feeds[end.name] = np.array(end.name in trial.raised)
            else:
                feeds[end.name] = random_input(end.dtype, trial.sizes[end.name], rng, trial.spread)
        return feeds

    def first(self) -> Iterator[Trial]:
        remark = "" if self.makes_up else "the given inputs" if self._given else "no inputs"
        tried = []
        for first, other, whole in _LIKELY_SIZES:
            sizes = {
                name: whole if shape is None else _filled(shape, self._batch or first, other)
                for name, shape in self._shapes.items()
            }
            if sizes not in tried:
                tried.append(sizes)
                yield Trial(sizes, remark=remark)

    def further(self, first: Trial, is_costly: bool, is_lossy: bool) -> Iterator[list[Trial]]:
        """A costly model gets one trial for the signs, the scale and the sizes together."""
        spreads = [SIGNED] if is_lossy else [LARGE] if is_costly else [SIGNED, LARGE]
        if self._varies:
            yield self._resized(first, spreads[0])
            for spread in spreads[1:]:
                yield [Trial(first.sizes, spread), Trial(first.sizes, spread.with_usual_ints())]
        required = [name for name in self._flags if name not in self._optional]
        groups = [required] if required else []
        if 1 < len(required) <= _MOST_FLAGS_ALONE and not is_costly:
            groups += [[name] for name in required]
        for group in groups:
            yield [Trial(first.sizes, raised=tuple(group), remark=f"{abridged(group, 3)} true")]
        if self._optional:
            fed = Trial(first.sizes, feeds_optional=True)
            yield [replace(fed, remark=f"{abridged(self._optional, 3)} fed")]
            if flags := [name for name in self._flags if name in self._optional]:
                yield [replace(fed, raised=tuple(flags), remark=f"{abridged(flags, 3)} true")]

    def for_branches(self, first: Trial) -> Iterator[list[Trial]]:
        """More values, which may take a branch that the others did not."""
        if self._varies:
            yield from ([Trial(first.sizes, spread)] for spread in (NEGATIVE, ZEROS))

    @property
    def _varies(self) -> bool:
        return any(not end.is_optional and end.name not in self._flags for end in self._open)

    def _is_flag(self, end: End) -> bool:
        return end.dtype is dtypes.BOOL and not self._shapes[end.name]

    def _resized(self, first: Trial, spread: Spread) -> list[Trial]:
        more = 0 if self._batch else 1
        choices: list[Sizes] = []
        for growth in ((more, 32), (more, 0), (0, 32), (0, 0)):
            sizes = {
                name: _grown(shape, first.sizes[name], *growth)
                for name, shape in self._shapes.items()
            }
            if sizes not in choices:
                choices.append(sizes)
        trials = []
        for sizes in choices:
            grown = [
                f"{name} {shapes.show(shape)}"
                for name, shape in sizes.items()
                if shape != first.sizes[name] and name not in self._optional
            ]
            for values in (spread, spread.with_usual_ints(), USUAL):
                remark = f"{values.name} in {abridged(grown, 2)}" if grown else ""
                trials.append(Trial(sizes, values, remark=remark))
        return trials


def _declared_shape(part: Part, end: End) -> Shape:
    """An optional input of unknown rank is tried in the shape of its default."""
    if end.is_optional and end.shape is None:
        return part.survey.fact(part.survey.graph.nodes[end.old].inputs[0]).shape
    return end.shape


def _batch_size(part: Part, given: Mapping[str, Array]) -> int | None:
    for end in part.inputs:
        if end.name in given and end.shape and end.shape[0] is None:
            return len(given[end.name])
    return None


def _filled(shape: shapes.Ranked, first: int, other: int) -> tuple[int, ...]:
    return tuple((other if axis else first) if n is None else n for axis, n in enumerate(shape))


def _grown(declared: Shape, sizes: tuple[int, ...], first: int, other: int) -> tuple[int, ...]:
    """Larger where the model leaves the size open. The channels of an image stay."""
    grown = list(sizes)
    for axis, size in enumerate(sizes):
        if declared is None or declared[axis] is None:
            grown[axis] += first if axis == 0 else other if size > 4 else 0
    return tuple(grown)
