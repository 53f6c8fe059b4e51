"""A `pbconv run` command for a model, ready to paste into a POSIX shell."""

from __future__ import annotations

import shlex
from collections.abc import Sequence

from pbconv.analysis.needs import Needs
from pbconv.analysis.survey import Survey
from pbconv.base import dtypes
from pbconv.base.errors import PbconvError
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
    try:
        sizes = Needs(survey, needed, fetched).sizes(dict.fromkeys(flags, ()))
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
        known = facts[name].shape
        if known and known[0] is None:  # As --random takes it.
            known = (1, *known[1:])
        if shape != known or name in survey.input_shapes:
            words += ["--input-shape", f"{name}={','.join(map(str, shape)) or '[]'}"]
    names = list(survey.outputs)
    if len(names) <= _MOST_OUTPUTS and all(map(str.isprintable, names)):
        words += [word for name in names for word in ("-o", name)]
    return shlex.join(words)
