"""The shapes of a function's tensors, in terms of its inputs' dynamic dimensions."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, count

from pbconv.base.shapes import NamedShape
from pbconv.graph import Function, Node, Ref
from pbconv.infer.symbolic.equations import Equations
from pbconv.infer.symbolic.expressions import Size, Symbol, atom_of, from_inputs, symbols_of
from pbconv.infer.symbolic.site import Scope, Site
from pbconv.infer.symbolic.tensors import Batched, Sizes, Traced
from pbconv.infer.symbolic.walk import GaveUp, Walk
from pbconv.kernel.facts import Fact
from pbconv.schema.functions import Functions

GivenNames = Mapping[str, Sequence[str | None]]

_LONGEST_FORMULA = 80


class Dims:
    """All that it says holds in every run in which no input is empty, nor a reshaped tensor."""

    def __init__(
        self,
        function: Function,
        functions: Functions,
        args: Sequence[Fact],
        names: GivenNames | None = None,
        usual: bool = False,
        batch_axes: Sequence[int | None] | None = None,
    ) -> None:
        self.equations = Equations()
        self.walk = Walk(functions)
        self.is_complete = True
        """False if the graph is broken, or too large to follow. Then only the inputs are known."""
        if batch_axes:
            self.equations.batch = self.equations.symbol("batch", 1, by_batch=True, is_input=True)
        scope = Scope(self.equations, is_usual=usual)
        self._args = [
            self._input(scope, name, fact, (names or {}).get(name, ()), axis)
            for name, fact, axis in zip(function.args, args, batch_axes or [None] * len(args))
        ]
        try:
            self._outputs = self.walk.run(function, self._args, scope).outputs
        except (GaveUp, ArithmeticError, RecursionError):
            self.is_complete = False
            self._outputs = {name: [arg] for name, arg in zip(function.args, self._args)}
        self._name_symbols()

    def traced(self, ref: Ref) -> Traced | None:
        outputs = self._outputs.get(ref.node, ())
        return outputs[ref.port] if ref.port < len(outputs) else None

    def shape(self, ref: Ref) -> Sizes | None:
        return self._resolved(traced.shape) if (traced := self.traced(ref)) else None

    def values(self, ref: Ref) -> Sizes | None:
        """The flat elements of a small integer tensor."""
        return self._resolved(traced.values) if (traced := self.traced(ref)) else None

    def names(self, ref: Ref) -> NamedShape:
        """Each size as a number or as text, or None if the inputs' shapes do not decide it."""
        if (shape := self.shape(ref)) is None:
            return None
        return tuple(size if isinstance(size, int) else _text(size) for size in shape)

    @property
    def input_shapes(self) -> list[Sizes | None]:
        return [self._resolved(arg.shape) for arg in self._args]

    @property
    def symbols(self) -> list[Symbol]:
        """The sizes that can be chosen, in the order in which the inputs have them."""
        sizes = [size for shape in self.input_shapes for size in shape or ()]
        return sorted({symbol for size in sizes for symbol in symbols_of(size)}, key=hash)

    def _resolved(self, sizes: Sizes | None) -> Sizes | None:
        return sizes and tuple(map(self.equations.resolve, sizes))

    def _input(
        self, scope: Scope, name: str, fact: Fact, names: Sequence[str | None], batch: int | None
    ) -> Traced:
        shape: list[Size] = []
        for axis, size in enumerate(fact.shape or ()):
            if axis == batch and self.equations.batch:
                shape.append(self.equations.batch.size)
            elif size is None:
                given = names[axis] if axis < len(names) else None
                symbol = self.equations.symbol(given or (name, axis), 1, is_input=True)
                symbol.name = given or ""
                shape.append(symbol.size)
            else:
                shape.append(size)
        if batch is not None:
            sizes = [None if axis == batch else n for axis, n in enumerate(fact.shape or ())]
            fact = Fact(fact.dtype, fact.shape and tuple(sizes))
        site = Site(scope, Node(name, "_Arg"), [], [fact])
        return site.made(0, fact.shape and shape, None if batch is None else Batched(batch))

    def _name_symbols(self) -> None:
        taken = {symbol.name for symbol in self.symbols}
        places = [(shape, i) for shape in self.input_shapes if shape for i in range(len(shape))]
        plain = {atom_of(shape[i]): (shape, i) for shape, i in reversed(places)}
        for symbol in self.symbols:
            if not symbol.name:
                shape, axis = plain.get(symbol, ((), -1))
                symbol.name = next(n for n in _likely_names(symbol, shape, axis) if n not in taken)
                taken.add(symbol.name)


def infer_dims(
    function: Function,
    functions: Functions,
    args: Sequence[Fact],
    *,
    names: GivenNames | None = None,
    usual: bool = False,
) -> Dims:
    """`function` is normalized, and `names` gives names to dynamic dimensions, by argument.

    With `usual`, the answer is for inputs as the model's author meant them: sizes that meet in a
    broadcast are equal, and nothing comes out empty. The inputs' shapes and bounds then say so.
    """
    dims = Dims(function, functions, args, names, usual)
    if usual and (dims.equations.contradicted or dims.walk.problems):
        return Dims(function, functions, args, names)
    return dims


def _text(size: Size) -> str | None:
    is_short = atom_of(size) in symbols_of(size) or len(str(size)) <= _LONGEST_FORMULA
    return str(size) if from_inputs(size) and is_short else None


def _likely_names(symbol: Symbol, shape: Sizes, axis: int) -> Iterator[str]:
    """A name is only a label: nothing is concluded from it."""
    pattern = "".join("#" if isinstance(size, int) else "?" for size in shape)
    stem = "batch" if axis == 0 and symbol.least == 1 else ""
    if pattern == "??#" and shape[2] == 3:
        stem = ("height", "width")[axis]
    elif axis > 0 and pattern[1:] in ("??#", "???") and (pattern[0] == "?" or shape[0] == 1):
        stem = ("height", "width", "channels")[axis - 1]
    elif axis > 0 and pattern[1:] == "#??" and shape[1] in (1, 3):
        stem = ("height", "width")[axis - 2]
    first = [stem] if stem else ["n", "m", "k"]
    return chain(first, (f"{first[0]}{number}" for number in count(2)))
