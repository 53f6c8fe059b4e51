"""`optimize`: a smaller graph of standard ops that gives the same results."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from pbconv.api.rewriting import Rewritten, check_frozen, finished
from pbconv.base.errors import PbconvError, did_you_mean
from pbconv.base.limits import Limits, applied
from pbconv.loading.opening import Opened, open_model
from pbconv.model.parts import listed, part_of
from pbconv.passes import pipelines
from pbconv.rewrite.passes import Rewriter
from pbconv.schema.releases import Release

PASSES = pipelines.OPTIMIZE_PASSES


def optimize(
    source: Any,
    *,
    inputs: Sequence[str] | None = None,
    outputs: Sequence[str] | None = None,
    bind: Mapping[str, Any] | None = None,
    layout: str | None = None,
    functional: bool = False,
    for_tensorflow: str | None = None,
    skip: Collection[str] = (),
    feeds: Mapping[str, Any] | None = None,
    limits: Limits | None = None,
) -> Rewritten:
    """Simplify a frozen graph, and verify the result.

    inputs: tensors to cut at; placeholders that the outputs still need stay inputs too.
    outputs: the tensors to keep, by default the likely outputs.
    bind: constant values for placeholders.
    layout: "NHWC" to make every op channels-last.
    functional: whether to turn TF1 control flow into If and While, and TensorArrays into lists.
    for_tensorflow: a version such as "1.15", to write only what that TensorFlow runs on a CPU.
    skip: names of passes to leave out.
    feeds: inputs to verify with, in place of generated ones.
    """
    with applied(limits):
        opened = source if isinstance(source, Opened) else open_model(source)
        skip = listed(skip)
        _check_arguments(opened, layout, skip)
        release = Release.named(for_tensorflow)
        part = part_of(opened, inputs=inputs, outputs=outputs, bind=bind)
        rewriter = Rewriter(
            part.function, part.survey.functions, keep=set(part.end_nodes), skip=skip, compact=True
        )
        bodies = pipelines.for_graphdef(
            rewriter, functional=functional, channels_last=bool(layout), release=release
        )
        part.function, part.changes = rewriter.function, rewriter.applied
        result = finished(part, feeds, bodies, release=release)
        return replace(result, is_cut=bool(inputs or outputs or bind))


def _check_arguments(opened: Opened, layout: str | None, skip: Collection[str]) -> None:
    check_frozen(opened)
    if layout not in (None, "NHWC"):
        raise PbconvError(f"layout must be 'NHWC', not {layout!r}")
    for name in skip:
        if name not in PASSES:
            hint = did_you_mean(name, PASSES) or f"; the passes are {', '.join(PASSES)}"
            raise PbconvError(f"there is no pass {name!r}{hint}")
