"""Sizes for the inputs that leave some open, found by asking inference."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

from pbconv.base import shapes
from pbconv.base.shapes import Ranked, Shape
from pbconv.graph import Ref
from pbconv.infer.forward import Inference, Inferred
from pbconv.kernel.facts import Fact
from pbconv.schema.functions import Functions, Instance

Sizes = dict[str, tuple[int, ...]]

_USUAL = 64
_LENGTHS = (_USUAL, 224, 32, 28, 128, 256, 299, 300, 96, 48, 112, 160, 192, 227, 416, 512, 1024)
_RANKS = (0, 2, 4, 3, 1, 5)
_NEAR_NODES = 60
_MOST_HINTS = 24
_LARGEST_HINT = 2**20
_MOST_STEPS = 150_000
"""Nodes inferred in one search: a second or two."""


class _GaveUp(Exception):
    pass


def likely_sizes(main: Instance, functions: Functions, known: Mapping[str, Shape]) -> Sizes:
    """`known` is by node: all the inputs of `main`. Where nothing fits, the sizes are the usual."""
    usual = {name: _usual(shape) for name, shape in known.items()}
    if all(map(shapes.is_static, known.values())):
        return usual
    try:
        return _Search(main, functions, known).run(usual) or usual
    except _GaveUp:
        return usual


def _usual(shape: Shape) -> tuple[int, ...]:
    if shape is None:
        return ()
    return tuple(_first_choice(shape, axis) if n is None else n for axis, n in enumerate(shape))


def _first_choice(shape: Ranked, axis: int) -> int:
    is_image = len(shape) == 3 and shape[2] == 3
    if axis == 0 and not is_image:
        return 1
    return 3 if axis == 3 and len(shape) == 4 and shape[1] not in (1, 3) else _USUAL


class _Search:
    """It settles one input after the other, with the later ones left open."""

    def __init__(self, main: Instance, functions: Functions, known: Mapping[str, Shape]) -> None:
        self._main = main
        self._nodes = main.function.body.nodes
        self._inference = Inference(functions)
        self._known = known
        self._steps = 0

    def run(self, usual: Sizes) -> Sizes | None:
        if self._fits(usual):
            return usual
        chosen: dict[str, Shape] = dict(self._known)
        for name in sorted(chosen, key=lambda name: chosen[name] is None):
            found = next(self._shapes(name, chosen), None)
            if found is None:
                return None
            chosen[name] = found
        return {name: _usual(shape) for name, shape in chosen.items()}

    def _shapes(self, name: str, chosen: Mapping[str, Shape]) -> Iterator[Ranked]:
        if (shape := chosen[name]) is not None:
            starts = [shape]
        else:
            starts = [*self._reshaped(name), *((None,) * rank for rank in _RANKS)]
        settled = [n for other in chosen.values() if shapes.is_static(other) for n in other[1:]]
        related = [n * factor for n in settled if n > 4 for factor in (1, 2, 3, 4, 8)]
        related += [n // 2 for n in settled if n > 4]
        for start in starts:
            if self._fits({**chosen, name: start}):
                yield from self._filled(name, start, chosen, [*related, *self._hints(name)])

    def _filled(
        self, name: str, shape: Ranked, chosen: Mapping[str, Shape], hints: Sequence[int]
    ) -> Iterator[Ranked]:
        """First the batch, then the channels, and last the sizes between, which may be equal."""
        open_axes = [axis for axis, size in enumerate(shape) if size is None]
        if not open_axes:
            yield shape
            return
        if open_axes[0] == 0 and _first_choice(shape, 0) == 1:
            groups, sizes = [[0]], [1, *hints, 32]
        elif open_axes[-1] == len(shape) - 1 and len(shape) > 2:
            groups, sizes = [open_axes[-1:]], [_first_choice(shape, len(shape) - 1), 1, *hints]
        else:
            groups, sizes = [open_axes, open_axes[:1]], [_USUAL, *hints, *_LENGTHS, 3, 1]
        for axes in groups[: len(open_axes)]:
            for size in dict.fromkeys(sizes):
                trial = tuple(size if axis in axes else n for axis, n in enumerate(shape))
                if self._fits({**chosen, name: trial}):
                    yield from self._filled(name, trial, chosen, hints)

    def _fits(self, trial: Mapping[str, Shape]) -> bool:
        inferred = Inferred()
        for name, node in self._nodes.items():
            self._steps += 1
            if self._steps > _MOST_STEPS:
                raise _GaveUp
            if name in trial or name in self._main.broken:
                inferred.facts[name] = tuple(Fact(t, trial.get(name)) for t in node.dtypes or ())
                continue
            self._inference.update(node, inferred)
            if name in inferred.problems and name not in self._open.problems:
                return False
        results = self._main.function.results
        return not any(_is_empty(inferred[ref]) > _is_empty(self._open[ref]) for ref in results)

    @cached_property
    def _open(self) -> Inferred:
        given = {
            name: Fact((self._nodes[name].dtypes or (None,))[0], shape)
            for name, shape in self._known.items()
        }
        return self._inference.graph(self._main.function.body, given, self._main.broken)

    def _near(self, name: str) -> Iterator[Ref]:
        """The other operands of the first nodes that an input flows into."""
        reached = {name}
        for node in self._nodes.values():
            if len(reached) < _NEAR_NODES and any(ref.node in reached for ref in node.inputs):
                reached.add(node.name)
                yield from (ref for ref in node.inputs if ref.node not in reached)

    def _hints(self, name: str) -> list[int]:
        """The sizes of the weights that it meets, and of the shapes that it is given."""
        found: list[int] = []
        for ref in self._near(name):
            fact = self._open[ref]
            if numbers := [n for n in _integers(fact) if n and n > 0]:
                found += [*numbers, math.prod(numbers)]
            else:
                found += [n for n in reversed(fact.shape or ()) if n]
        return [n for n in dict.fromkeys(found) if n <= _LARGEST_HINT][:_MOST_HINTS]

    def _reshaped(self, name: str) -> Iterator[Ranked]:
        """An input that is reshaped at once may as well have that shape."""
        for node in self._nodes.values():
            is_reshaped = node.op == "Reshape" and node.inputs[:1] == (Ref(name),)
            if is_reshaped and (sizes := _integers(self._open[node.inputs[-1]])):
                yield tuple(n if n and n > 0 else None for n in sizes)


def _integers(fact: Fact) -> Sequence[int | None]:
    """The values of a short vector of sizes."""
    if not fact.dtype or fact.dtype.name not in ("int32", "int64") or len(fact.shape or ()) != 1:
        return ()
    value = fact.value
    return value.tolist() if value is not None and value.size <= 8 else fact.items or ()


def _is_empty(fact: Fact) -> bool:
    return 0 in (fact.shape or ())
