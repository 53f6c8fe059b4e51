"""Holding a rewritten graph to the original's results."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from pbconv.api.model import Model, load
from pbconv.base import dtypes, shapes
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError, printable
from pbconv.base.shapes import Shape
from pbconv.data.sampling import random_input
from pbconv.graph import Ref
from pbconv.graph.subgraph import FEEDABLE, PLACEHOLDERS
from pbconv.proto.graph_pb2 import GraphDef

# What to try for an unknown first dimension, for any other, and for an unknown rank.
_TRIALS = (
    (1, 32, ()),
    (32, 32, ()),
    (1, 224, (1, 224, 224, 3)),
    (1, 3, (1, 300, 300, 3)),
    (1, 32, (1, 32, 32, 1)),
    (1, 1, (1,)),
)
_TOLERANCES = {"float16": 2e-2, "bfloat16": 1e-1}
_TOLERANCE = 1e-3


def verify(
    old: Model,
    new: GraphDef,
    inputs: Mapping[str, str],
    outputs: Mapping[str, str],
    feeds: Mapping[str, Any] | None = None,
    bound: Mapping[str, Any] | None = None,
) -> str | None:
    """Raise if the graphs disagree; say why if they cannot be compared.

    `inputs` and `outputs` give the new names by the old. `feeds` has values for some of the
    inputs, under either name, and the rest are random. `bound` is fed to the old graph alone.
    """
    old_names = {
        Ref.parse(name): key for key, new_name in inputs.items() for name in (key, new_name)
    }
    given = {}
    for name, value in (feeds or {}).items():
        if Ref.parse(name) not in old_names:
            raise PbconvError(printable(f"{name} is not one of the inputs, {list(inputs)}"))
        given[old_names[Ref.parse(name)]] = value
    model = load(new, optimize=False)
    optional = {node.name for node in new.node if node.op in FEEDABLE - PLACEHOLDERS}
    missing = {
        key: name for key, name in inputs.items() if key not in given and name not in optional
    }
    failure = ""
    try:
        for trial in _random_feeds(model, missing):
            values = {**given, **trial}
            try:
                first, second = (old.run({**values, **(bound or {})}, outputs) for _ in range(2))
            except PbconvError as error:
                failure = failure or str(error)
                continue
            break
        else:
            return f"the original does not run{' on random inputs' * bool(missing)}: {failure}"
    except PbconvError as error:
        return str(error)
    steady = [name for name in first if not _difference(first[name], second[name])]
    try:
        results = model.run(
            {inputs[name]: value for name, value in values.items()}, outputs.values()
        )
    except PbconvError as error:
        raise PbconvError(f"the rewritten graph does not run, so it is refused: {error}") from None
    for name in steady:
        if found := _difference(results[outputs[name]], first[name]):
            raise PbconvError(
                printable(f"the rewritten graph is refused: output {name} {found}. ")
                + "If that is only rounding, try real inputs (--feed), or skip the folding passes"
            )
    if unsteady := [name for name in first if name not in steady]:
        return printable(f"{', '.join(unsteady)} changes from run to run: it is random or stateful")
    return None


def _random_feeds(model: Model, inputs: Mapping[str, str]) -> Iterator[dict[str, Array]]:
    specs = {key: model.spec(name) for key, name in inputs.items()}
    tried = []
    for trial in _TRIALS:
        sizes = {key: _sized(spec.shape, *trial) for key, spec in specs.items()}
        if sizes not in tried:
            tried.append(sizes)
            rng = np.random.default_rng(0)
            yield {
                key: random_input(dtypes.from_numpy(spec.dtype), sizes[key], rng)
                for key, spec in specs.items()
            }


def _sized(shape: Shape, first: int, other: int, whole: tuple[int, ...]) -> tuple[int, ...]:
    if shape is None:
        return whole
    return tuple((other if axis else first) if n is None else n for axis, n in enumerate(shape))


def _difference(new: Array, old: Array) -> str | None:
    if new.shape != old.shape or new.dtype != old.dtype:
        return f"is {new.dtype}{shapes.show(new.shape)}, not {old.dtype}{shapes.show(old.shape)}"
    if dtypes.from_numpy(old.dtype).kind not in ("float", "complex"):
        count = np.count_nonzero(new != old)
        return f"differs in {count:,} of {old.size:,} values" if count else None
    tolerance = _TOLERANCES.get(old.dtype.name, _TOLERANCE)
    new, old = (x.astype(np.complex128 if x.dtype.kind == "c" else np.float64) for x in (new, old))
    largest = np.abs(old[np.isfinite(old)]).max(initial=0)
    with np.errstate(all="ignore"):
        apart = ~np.isclose(new, old, 0, tolerance * largest, equal_nan=True)
        if not apart.any():
            return None
        return f"differs by {np.abs(new - old)[apart].max():.3g}, and its largest is {largest:.3g}"
