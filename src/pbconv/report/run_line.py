"""A `pbconv run` command for a model, ready to paste into a POSIX shell."""

from __future__ import annotations

import re
import shlex
from collections.abc import Sequence

from pbconv import dtypes
from pbconv.graph import Ref
from pbconv.report.survey import Survey
from pbconv.shapes import Ranked

_MOST_OUTPUTS = 3
_SOME_SIZE = 64
_DECODERS = re.compile(r"Decode(Wav|Jpeg|Png|Gif|Bmp|Image|AndCropJpeg)|Parse\w*Example\w*")


def run_line(survey: Survey, model_args: Sequence[str]) -> str | None:
    """`model_args` are the path and the flags that chose the model."""
    if not survey.outputs:
        return None
    fed = {name: ref for name in survey.inputs if (ref := survey.find(name))}
    needed = {node.name for body, node in survey.needed if body is survey.main}
    decoded = {
        node.inputs[0]
        for node in survey.graph.nodes.values()
        if node.inputs and _DECODERS.fullmatch(node.op[:100])
    }
    used = {ref.node for name in needed for ref in survey.graph.nodes[name].inputs}
    used.update(Ref.parse(tensor).node for tensor in survey.outputs.values())
    values, sizes, is_random = [], [], False
    for name, ref in fed.items():
        fact = survey.fact(ref)
        if ref.node not in used:
            continue
        if ref in decoded:
            values += ["-i", f"{name}=@FILE"]
        elif fact.dtype is dtypes.BOOL and not fact.shape:
            values += ["-i", f"{name}=false"]
        elif fact.shape is None:
            values += ["-i", f"{name}=FILE.npy"]
        else:
            is_random = True
            if None in fact.shape[1:] or name in survey.input_shapes:
                sizes += ["--input-shape", f"{name}={','.join(map(str, _guess(fact.shape)))}"]
    names = list(survey.outputs)
    is_short = len(names) <= _MOST_OUTPUTS and all(map(str.isprintable, names))
    outputs = [word for name in names if is_short for word in ("-o", name)]
    words = [*model_args, *values, *["--random"] * is_random, *sizes, *outputs]
    return shlex.join(["pbconv", "run", *words])


def _guess(shape: Ranked) -> list[int]:
    usual = {0: 1, 3: 3} if len(shape) == 4 and shape[1] not in (1, 3) else {0: 1}
    return [usual.get(axis, _SOME_SIZE) if dim is None else dim for axis, dim in enumerate(shape)]
