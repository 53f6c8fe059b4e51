"""A `pbconv run` command for a model, ready to paste into a POSIX shell."""

from __future__ import annotations

import shlex
from collections.abc import Sequence

from pbconv.analysis.needs import Needs, hinted_shape
from pbconv.analysis.survey import Survey
from pbconv.base import dtypes, shapes
from pbconv.base.errors import PbconvError
from pbconv.base.shapes import Shape
from pbconv.graph import Ref

_MOST_OUTPUTS = 3


def run_line(survey: Survey, model_args: Sequence[str]) -> str | None:
    """`model_args` are the path and the flags that chose the model."""
    if not survey.outputs:
        return None
    fetched = [Ref.parse(tensor) for tensor in survey.outputs.values()]
    needed = survey.needed_inputs([], fetched)
    facts = {name: survey.fact(survey.ref(name)) for name in needed}
    flags = [name for name, fact in facts.items() if fact.dtype is dtypes.BOOL and not fact.shape]
    settled: dict[str, Shape] = dict.fromkeys(flags, ())
    hinted = {name: hinted_shape(survey, survey.ref(name)) for name in needed if name not in flags}
    single = {name: _as_one_example(facts[name].shape) for name in hinted}
    is_plain = all(
        shapes.is_static(single[name]) and facts[name].shape == hinted[name] for name in hinted
    )
    if is_plain and single != hinted and survey.takes_one_example():  # Saves the search for sizes.
        settled |= single
    try:
        sizes = Needs(survey, needed, fetched).sizes(settled)
    except PbconvError:
        sizes = {}
    words = ["pbconv", "run", *model_args]
    for name in needed:
        if name in flags or name not in sizes:
            words += ["-i", f"{name}={'false' if name in flags else 'FILE.npy'}"]
    made_up = {name: shape for name, shape in sizes.items() if name not in flags}
    if made_up:
        words.append("--random")
    for name, shape in made_up.items():
        if shape != single[name] or name in survey.input_shapes:
            words += ["--input-shape", f"{name}={','.join(map(str, shape)) or '[]'}"]
    names = list(survey.outputs)
    if len(names) <= _MOST_OUTPUTS and all(map(str.isprintable, names)):
        words += [word for name in names for word in ("-o", name)]
    return shlex.join(words)


def _as_one_example(shape: Shape) -> Shape:
    """As --random takes it."""
    return (1, *shape[1:]) if shape and shape[0] is None else shape
