"""The inputs on which a rewritten graph is tried."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np

from pbconv.analysis.consumers import Consumers, Place
from pbconv.analysis.needs import hinted_shape
from pbconv.analysis.sizing import Sizer, Sizes
from pbconv.base import dtypes, shapes
from pbconv.base.dtypes import Array
from pbconv.base.errors import UnsupportedError, printable
from pbconv.base.phrases import abridged
from pbconv.base.shapes import Shape
from pbconv.data.generated_inputs import InputGenerator, idle_dropout
from pbconv.data.random_values import (
    LARGE,
    NEGATIVE,
    POSITIVE,
    SIGNED,
    USUAL,
    ZEROS,
    Spread,
    random_input,
)
from pbconv.graph import Ref
from pbconv.model.parts import End, Part
from pbconv.schema.functions import Functions, Instance
from pbconv.verify.coverage import has_loop

_MOST_FIRST_SIZES = 8
_MOST_FLAGS_ALONE = 6
_MANY_ITEMS = 18


@dataclass(frozen=True)
class Trial:
    sizes: Sizes
    """By the input's node."""
    spread: Spread = USUAL
    raised: tuple[str, ...] = ()
    """The scalar booleans that are true."""
    feeds_optional: bool = False
    is_informed: bool = True
    """Whether the values are of the kind that their consumers ask for."""
    remark: str = field(default="", compare=False)

    def __str__(self) -> str:
        return self.remark or self.spread.name


class Trials:
    """Each method gives alternatives, of which the first that the original accepts is used."""

    def __init__(self, part: Part, given: Mapping[str, Array]) -> None:
        self._part = part
        self._given = given
        self._open = [end for end in part.inputs if end.name not in given]
        self._shapes = {end.name: _declared_shape(part, end) for end in self._open}
        self._flags = [end.name for end in self._open if self._is_flag(end)]
        self._optional = [end.name for end in self._open if end.is_optional]
        self._batch = _batch_size(part, given)
        main = Instance(part.function, [], set())
        self._consumers = Consumers(main, Functions(part.function.body.functions))
        self._places = {end.name: Place(main, end.new) for end in self._open}
        self._sizer = Sizer(
            main,
            self._consumers.functions,
            {end.new.node: self._known_shape(end) for end in part.inputs},
            {end.new.node: end.dim_names for end in part.inputs},
        )
        self._settings: dict[str, Array] = {}
        self.has_dynamic_shapes = not all(map(shapes.is_static, self._shapes.values()))
        self.generates = any(not end.is_optional for end in self._open)

    def feeds(self, trial: Trial, seed: int) -> dict[str, Array]:
        types = {}
        for end in self._open:
            if end.dtype is None:
                raise UnsupportedError(printable(f"the type of input {end.name} is not known"))
            if trial.feeds_optional or not end.is_optional:
                types[end.name] = end.dtype
        rng = np.random.default_rng(seed)
        sizes = {end.name: trial.sizes[end.new.node] for end in self._part.inputs}
        if trial.is_informed:
            spread = replace(trial.spread, is_uneven=True)
            generator = InputGenerator(self._consumers, lambda: self._part.state, rng, spread)
            made = generator.inputs(self._places, types, sizes)
        else:
            made = {n: random_input(t, sizes[n], rng, trial.spread) for n, t in types.items()}
        flags = {name: np.array(name in trial.raised) for name in self._flags if name in types}
        return {**made, **self._settings, **flags, **self._given}

    def keep_settings(self, feeds: Mapping[str, Array]) -> None:
        """Scalars beside the data may steer a loop, which other values could keep going."""
        floats = {name: x for name, x in feeds.items() if x.dtype.kind == "f"}
        if any(x.ndim for x in floats.values()) and has_loop(self._part.function):
            self._settings = {name: x for name, x in floats.items() if not x.ndim}

    def caveats(self) -> Iterator[str]:
        for end in self._open:
            is_float = end.dtype and end.dtype.kind == "float" and not end.shape
            if is_float and idle_dropout(self._consumers, self._places[end.name]) is not None:
                yield f"{end.name} was set so that nothing is dropped out"

    def first(self) -> Iterator[Trial]:
        remark = ""
        if not self.generates:
            remark = "the defaults" if self._optional else "no inputs"
            remark = "the given inputs" if self._given else remark
        elif all(end.dtype is dtypes.STRING for end in self._open):
            remark = "generated strings"
        hints = {end.new.node: self._hint(end) for end in self._open}
        candidates = self._sizer.candidates(self._batch or self._part.telling_batch, hints)
        yield Trial(sizes := next(candidates), remark=remark)
        if self.generates:
            yield Trial(sizes, is_informed=False, remark=remark)
            yield from (Trial(s, remark=remark) for s in islice(candidates, _MOST_FIRST_SIZES))

    def further(
        self, first: Trial, is_costly: bool, is_lossy: bool, is_tiny: bool
    ) -> Iterator[Iterable[Trial]]:
        """A costly model gets one trial for the signs, the scale and the sizes together."""
        plain = replace(first, remark="")
        if self.varies:
            yield self.resized(first, LARGE if is_costly and not is_lossy else SIGNED, is_costly)
            if not (is_costly or is_lossy or first.remark):
                yield [replace(plain, spread=s) for s in (LARGE, LARGE.with_usual_ints())]
            # Two boxes do not test a suppression, nor two rows a sort.
            if is_tiny and not self._batch and self._sizer.mixes_items():
                yield self.resized(first, SIGNED, is_costly=True, more_items=_MANY_ITEMS)
        required = [name for name in self._flags if name not in self._optional]
        groups = [required] if required else []
        if 1 < len(required) <= _MOST_FLAGS_ALONE and not is_costly:
            groups += [[name] for name in required]
        for group in groups:
            yield [replace(plain, raised=tuple(group), remark=f"{abridged(group, 3)} true")]
        if self._optional:
            fed = replace(plain, feeds_optional=True)
            yield [replace(fed, remark=f"{abridged(self._optional, 3)} fed")]
            if not self.varies and len(self._optional) > len(self._flags):
                yield [replace(fed, spread=LARGE)]
            if flags := [name for name in self._flags if name in self._optional]:
                yield [replace(fed, raised=tuple(flags), remark=f"{abridged(flags, 3)} true")]

    def last_resorts(self, first: Trial, is_costly: bool) -> Iterator[Iterable[Trial]]:
        """More values, which may take a branch or move an output where the others did not."""
        if self.varies:
            for spread in (NEGATIVE, SIGNED) if is_costly else (NEGATIVE, ZEROS, SIGNED, POSITIVE):
                yield self.resized(first, spread, is_costly=True)
            if first.remark:
                yield [replace(first, is_informed=False, remark="random letters")]

    @property
    def remedy(self) -> str:
        """What to do if generated inputs do not suit the model."""
        sizes = ", or fix their dynamic dimensions with --input-shape"
        return f"Give real inputs with --feed{sizes if self.has_dynamic_shapes else ''}"

    def advice(self, feeds: Mapping[str, Array]) -> str:
        """Whether other inputs could avert a refusal."""
        made = [f"{n} {shapes.show(x.shape)}" for n, x in feeds.items() if n not in self._given]
        if not made:
            return "No input was generated, so neither --feed nor --input-shape would help"
        return printable(
            f"Generated inputs: {abridged(made, 5)}. Is the model not meant for such inputs? "
            + self.remedy
        )

    @property
    def varies(self) -> bool:
        return any(not end.is_optional and end.name not in self._flags for end in self._open)

    def _is_flag(self, end: End) -> bool:
        return end.dtype is dtypes.BOOL and not self._shapes[end.name]

    def _known_shape(self, end: End) -> Shape:
        if end.name in self._given:
            return self._given[end.name].shape
        shape, hint = self._shapes[end.name], self._hint(end)
        if end.name in self._flags:
            return ()
        return (None,) * len(hint) if shape is None and hint is not None else shape

    def _hint(self, end: End) -> Shape:
        if not end.variable:
            return hinted_shape(self._part.survey, Ref.parse(end.old))
        saved = self._part.initial_state.get(end.name)
        return None if saved is None else saved.shape

    def resized(
        self, first: Trial, spread: Spread, is_costly: bool, more_items: int = 1
    ) -> Iterator[Trial]:
        """Other sizes matter more than other values, so the first sizes come last."""
        spreads = [spread, spread.with_usual_ints(), USUAL]
        if not any(end.dtype and end.dtype.numpy.kind in "iu" for end in self._open):
            del spreads[1]
        for sizes in self._sizer.others(
            first.sizes, 0 if self._batch else more_items, not is_costly
        ):
            changed = [
                f"{end.name} {shapes.show(shape)}"
                for end in self._open
                if (shape := sizes[end.new.node]) != first.sizes[end.new.node]
                and not end.is_optional
            ]
            for values in spreads:
                remark = "other strings" if first.remark else values.name
                if changed:
                    remark += f" in {abridged(changed, 2)}"
                yield replace(first, sizes=sizes, spread=values, remark=remark)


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
