"""A `pbconv run` command for a model, ready to paste into a POSIX shell."""

from __future__ import annotations

import re
import shlex
from collections.abc import Sequence

from pbconv.analysis.survey import Survey
from pbconv.base import dtypes
from pbconv.base.errors import PbconvError
from pbconv.base.shapes import Ranked
from pbconv.graph import Ref

_MOST_OUTPUTS = 3
_SOME_SIZE = 64
_LIKELY_SHAPES = ((), (1, _SOME_SIZE, _SOME_SIZE, 3), (1, _SOME_SIZE, _SOME_SIZE, 1))
_MOST_NODES_TO_TRY = 10_000
_PIPELINE_ENDS = ("IteratorGetNext", "QueueDequeue")
_DECODERS = re.compile(r"Decode(Wav|Jpeg|Png|Gif|Bmp|Image|AndCropJpeg)|Parse\w*Example\w*")


def run_line(survey: Survey, model_args: Sequence[str]) -> str | None:
    """`model_args` are the path and the flags that chose the model."""
    if not survey.outputs:
        return None
    piped = _piped(survey)
    needed = survey.needed_inputs(piped, [Ref.parse(tensor) for tensor in survey.outputs.values()])
    decoded = {
        node.inputs[0]
        for node in survey.graph.nodes.values()
        if node.inputs and _DECODERS.fullmatch(node.op[:100])
    }
    may_try = len(needed) * sum(1 for _ in survey.nodes()) <= _MOST_NODES_TO_TRY
    values = [word for ref in piped for word in ("-i", f"{ref}=FILE.npy")]
    sizes, is_random = [], False
    for name in needed:
        fact = survey.fact(ref := survey.ref(name))
        shape = _fitting(survey, name) if fact.shape is None and may_try else fact.shape
        if ref in decoded:
            values += ["-i", f"{name}=@FILE"]
        elif fact.dtype is dtypes.BOOL and not fact.shape:
            values += ["-i", f"{name}=false"]
        elif shape is None:
            values += ["-i", f"{name}=FILE.npy"]
        else:
            is_random = True
            if fact.shape is None or None in shape[1:] or name in survey.input_shapes:
                sizes += ["--input-shape", f"{name}={','.join(map(str, _guess(shape))) or '[]'}"]
    names = list(survey.outputs)
    is_short = len(names) <= _MOST_OUTPUTS and all(map(str.isprintable, names))
    outputs = [word for name in names if is_short for word in ("-o", name)]
    words = [*model_args, *values, *["--random"] * is_random, *sizes, *outputs]
    return shlex.join(["pbconv", "run", *words])


def _piped(survey: Survey) -> list[Ref]:
    """What the outputs take from an input pipeline, which pbconv does not run."""
    nodes = {node.name: node for body, node in survey.needed if body is survey.main}
    ends = {name for name, node in nodes.items() if node.op.startswith(_PIPELINE_ENDS)}
    return sorted({ref for node in nodes.values() for ref in node.inputs if ref.node in ends})


def _fitting(survey: Survey, name: str) -> Ranked | None:
    """For an input of unknown rank, the first likely shape that no node refuses."""
    for shape in _LIKELY_SHAPES:
        try:
            trial = Survey(survey.opened, survey.input_shapes | {name: shape})
        except PbconvError:
            return None
        if _problems(trial) <= _problems(survey):
            return shape
    return None


def _problems(survey: Survey) -> int:
    return sum(len(body.inferred.problems) for body in survey.bodies)


def _guess(shape: Ranked) -> list[int]:
    usual = {} if len(shape) == 3 and shape[2] == 3 else {0: 1}
    if len(shape) == 4 and shape[1] not in (1, 3):
        usual[3] = 3
    return [usual.get(axis, _SOME_SIZE) if dim is None else dim for axis, dim in enumerate(shape)]
