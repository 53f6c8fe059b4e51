"""Shapes for generated inputs: small ones that the graph accepts, and that leave nothing empty."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice, product

from pbconv.base import shapes
from pbconv.base.errors import Diagnostic
from pbconv.base.shapes import Ranked, Shape
from pbconv.graph import Function, Node, Ref
from pbconv.infer.forward import Inference, Inferred
from pbconv.infer.symbolic.dims import Dims, GivenNames, infer_dims
from pbconv.infer.symbolic.expressions import lowest
from pbconv.infer.symbolic.items import batch_axes, independence
from pbconv.infer.symbolic.sizes import fitting_sizes
from pbconv.kernel.facts import Fact
from pbconv.kernel.inputs import partial_ints
from pbconv.schema.functions import Functions, Instance

Sizes = dict[str, tuple[int, ...]]

# The batch, length and channels to wish for. An op that has no axis rule may refuse the first.
_WISHES = ((1, 64, 3), (1, 64, 1), (1, 224, 3), (32, 32, 3), (1, 3, 3), (1, 1, 1))
# Only if nothing else fits, as when a sound is cut into frames.
_LONG_WISHES = ((1, 2**11, 1), (1, 2**14, 1), (1, 2**17, 1))
_RANKS = (0, 2, 4, 3, 1, 5)
_MOST_VALUES = 2**18
"""In one input, unless the graph needs more."""
_MOST_CHANNELS = 4
_FRAMES = 8
_MOST_STEPS = 150_000
"""Nodes inferred in the search for one model: a second or two."""


def with_arguments(function: Function, known: Mapping[str, Shape]) -> tuple[Function, list[Fact]]:
    """The function with these input nodes as its arguments, and a fact for each."""
    nodes, args = dict(function.body.nodes), []
    for index, (name, shape) in enumerate(known.items()):
        dtype = (nodes[name].dtypes or (None,))[0]
        nodes[name] = Node(name, "_Arg", (), {"T": dtype, "index": index}, dtypes=(dtype,))
        args.append(Fact(dtype, shape))
    return dataclasses.replace(function, body=function.body.with_nodes(nodes), args=(*known,)), args


class Sizer:
    """Symbolic inference proposes the sizes, and plain inference confirms them."""

    def __init__(
        self,
        main: Instance,
        functions: Functions,
        known: Mapping[str, Shape],
        names: GivenNames | None = None,
    ) -> None:
        """`known` and `names` are by node, and `known` has all the inputs of `main`."""
        self._main = main
        self._functions = functions
        self._known = known
        self._names = names or {}
        self._inference = Inference(functions)
        self._solved: dict[object, tuple[Dims, list[int | None]]] = {}
        self._only_square: dict[tuple[Ranked, ...], GivenNames] = {}
        """The inputs' shapes for which only a square image was found. A failed search is slow."""
        self._steps = 0

    def candidates(
        self, batch: int | None = None, hints: Mapping[str, Shape] | None = None
    ) -> Iterator[Sizes]:
        """The likeliest first, and at least one. `hints` are sizes to prefer."""
        if all(map(shapes.is_static, self._known.values())):
            yield _filled(self._known)
            return
        found: list[Sizes] = []
        for items, length, channels in (*_WISHES, *_LONG_WISHES):
            if found and (items, length, channels) in _LONG_WISHES:
                return
            for ranked in islice(self._rankings(self._known), len(_RANKS)):
                wishes = _usual(ranked, hints or {}, self._roomy(ranked, length), channels)
                sizes = self._squarest(ranked, wishes, batch or items)
                if sizes and sizes not in found and self._fits(sizes):
                    found.append(sizes)
                    yield sizes
        if not found:
            yield _filled(self._known)

    def others(self, first: Sizes, more_items: int, may_grow: bool) -> Iterator[Sizes]:
        """Sizes that differ from `first` in as many dynamic dimensions as they can, and last it."""
        known = self._known.items()
        ranked = {n: (None,) * len(first[n]) if shape is None else shape for n, shape in known}
        if all(map(shapes.is_static, ranked.values())):
            yield first
            return
        axes = dict(zip(ranked, self._dims(ranked)[1]))
        # Unequal and odd sizes show swapped axes and uneven padding.
        changes = [(0.5, 1), (0.5, 0), *([(2, 1), (2, 0)] if may_grow else []), (1, 0)]
        names = self._only_square.get(tuple(ranked.values()))
        found: list[Sizes] = []
        for extra, (factor, skew) in product((more_items, 0), changes):
            wishes = {name: list(shape) for name, shape in first.items()}
            for name, wish in wishes.items():
                for axis, size in enumerate(wish):
                    if axis == axes[name]:
                        wish[axis] += extra
                    elif size > _MOST_CHANNELS:
                        wish[axis] = int(size * factor) + skew * axis
            sizes = self._nearest(ranked, wishes, names=names)
            if sizes and sizes not in (*found, first):
                found.append(sizes)

        def unchanged(sizes: Sizes) -> int:
            return sum(n == was for name in first for n, was in zip(sizes[name], first[name]))

        yield from filter(self._fits, sorted(found, key=unchanged))
        yield first

    def mixes_items(self) -> bool:
        """Whether there is a dynamic batch, whose items are not proven independent."""
        ranked = {name: shape for name, shape in self._known.items() if shape is not None}
        if len(ranked) < len(self._known) or all(map(shapes.is_static, ranked.values())):
            return False
        axes = self._dims(ranked)[1]
        if self._main.broken or all(axis is None for axis in axes):
            return False
        function, args = with_arguments(self._main.function, ranked)
        return not independence(function, self._functions, args, axes).proven

    def problem(self, sizes: Mapping[str, Shape]) -> Diagnostic | None:
        """The first node that refuses these shapes, and takes the known ones."""
        return self._new_problem(self._inferred(sizes))

    def _dims(
        self, ranked: Mapping[str, Ranked], names: GivenNames | None = None
    ) -> tuple[Dims, list[int | None]]:
        """Also gives each input's batch axis."""
        if (key := (*ranked.values(), repr(names))) not in self._solved:
            function, args = with_arguments(self._main.function, ranked)
            nodes = function.body.nodes
            for name in self._main.broken.difference(ranked):  # The walk gives up at these.
                nodes[name] = nodes[name].replace(dtypes=None)
            dims = infer_dims(
                function, self._functions, args, names=names or self._names, usual=True
            )
            pairs = zip(batch_axes(args, dims), ranked.values())
            self._solved[key] = dims, [None if _is_image(shape) else i for i, shape in pairs]
        return self._solved[key]

    def _roomy(self, ranked: Mapping[str, Ranked], length: int) -> int:
        """The shortest sound that fits has one frame, and beside a shorter mask it has none."""
        found = self._dims(ranked)[0].input_shapes
        rows = [x[1] for x in found if x and len(x) == 2 and not isinstance(x[1], int)]
        least = max(map(lowest, rows), default=0)
        return _FRAMES * int(least) if least > length == _WISHES[0][1] else length

    def _nearest(
        self,
        ranked: Mapping[str, Ranked],
        wishes: Mapping[str, Sequence[int]],
        batch: int = 0,
        names: GivenNames | None = None,
    ) -> Sizes | None:
        """A `batch` takes the place of the wishes for it."""
        dims, axes = self._dims(ranked, names)
        wanted = [wishes[name] for name in ranked]
        found = fitting_sizes(dims, lambda i, axis: batch * (axis == axes[i]) or wanted[i][axis])
        return {name: shape or () for name, shape in zip(ranked, found)} if found else None

    def _squarest(self, ranked: Mapping[str, Ranked], wishes: Sizes, batch: int) -> Sizes | None:
        """Where an image is flattened only its area is forced, and it is most likely square."""
        sizes = self._nearest(ranked, wishes, batch)
        squares = {
            name: (None, name, name, None)
            for name, shape in ranked.items()
            if len(shape) == 4 and shape[1:3] == (None, None) and wishes[name][1] == wishes[name][2]
            if not sizes or sizes[name][1] != sizes[name][2]
            if not any(self._names.get(name, ()))
        }
        names = {**self._names, **squares}
        square = self._nearest(ranked, wishes, batch, names) if squares else None
        if square and not sizes:
            self._only_square[tuple(ranked.values())] = names
        return square or sizes

    def _rankings(self, chosen: Mapping[str, Shape]) -> Iterator[dict[str, Ranked]]:
        """Ways to give each input of unknown rank one that no node refuses."""
        name = next((name for name, shape in chosen.items() if shape is None), None)
        if name is None:
            yield {name: shape or () for name, shape in chosen.items()}
            return
        for shape in dict.fromkeys((*self._reshaped(name), *((None,) * n for n in _RANKS))):
            if self._steps < _MOST_STEPS and not self.problem({**chosen, name: shape}):
                yield from self._rankings({**chosen, name: shape})

    def _reshaped(self, name: str) -> Iterator[Ranked]:
        """An input that is reshaped at once may as well have that shape."""
        for node in self._main.function.body.nodes.values():
            is_reshaped = node.op == "Reshape" and node.inputs[:1] == (Ref(name),)
            if is_reshaped and (sizes := partial_ints(self._open[node.inputs[-1]])):
                yield tuple(n if n and n > 0 else None for n in sizes)

    def _fits(self, sizes: Sizes) -> bool:
        inferred = self._inferred(sizes)
        results = self._main.function.results
        is_emptied = any(_is_empty(inferred[ref]) > _is_empty(self._open[ref]) for ref in results)
        return not (is_emptied or self._new_problem(inferred))

    def _new_problem(self, inferred: Inferred) -> Diagnostic | None:
        new = (
            found for name, found in inferred.problems.items() if name not in self._open.problems
        )
        return next(new, None)

    def _inferred(self, sizes: Mapping[str, Shape]) -> Inferred:
        function, args = with_arguments(self._main.function, sizes)
        self._steps += len(function.body.nodes)
        return self._inference.graph(function.body, dict(zip(sizes, args)), self._main.broken)

    @cached_property
    def _open(self) -> Inferred:
        return self._inferred(self._known)


def _usual(
    ranked: Mapping[str, Ranked], hints: Mapping[str, Shape], length: int, channels: int
) -> Sizes:
    """The length is halved while an input, such as a decoder's cache, would be large."""

    def filled(shape: Ranked, hint: Shape, length: int) -> tuple[int, ...]:
        if shapes.compatible(shape, hint):
            shape = shapes.merge(shape, hint) or ()
        usual = {} if _is_image(shape) else {0: 1}
        if len(shape) == 4 and shape[1] not in (1, 3):
            usual[3] = channels
        return tuple(usual.get(i, length) if size is None else size for i, size in enumerate(shape))

    while True:
        sizes = {name: filled(shape, hints.get(name), length) for name, shape in ranked.items()}
        dynamic = [math.prod(sizes[name]) for name, shape in ranked.items() if None in shape[1:]]
        if length <= 2 * _MOST_CHANNELS or max(dynamic, default=0) <= _MOST_VALUES:
            return sizes
        length //= 2


def _filled(known: Mapping[str, Shape]) -> Sizes:
    return _usual({name: shape or () for name, shape in known.items()}, {}, *_WISHES[0][1:])


def _is_image(shape: Ranked) -> bool:
    """One image, as [height, width, 3], has no batch."""
    return len(shape) == 3 and shape[2] == 3 and shape[:2] == (None, None)


def _is_empty(fact: Fact) -> bool:
    return 0 in (fact.shape or ())
