"""`optimize`: a smaller graph of standard ops that computes the same."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from pbconv.api.rewriting import Rewritten, check_frozen, finished
from pbconv.base.errors import PbconvError, UnsupportedError, did_you_mean, printable
from pbconv.base.limits import Limits, applied
from pbconv.graph import Function, Node
from pbconv.loading.opening import Opened, open_model
from pbconv.model.parts import listed, part_of
from pbconv.passes import upgrading
from pbconv.passes.canonical.layout import CHANNELS_FIRST
from pbconv.passes.control_flow.functional import to_functional
from pbconv.passes.pipelines import SIMPLIFYING, TO_CHANNELS_LAST, Rewriter
from pbconv.passes.simplify import cleanup
from pbconv.rewrite.library import added_functions
from pbconv.schema.functions import Functions, Instance

_FIRST_SWEEP = (cleanup.drop_debugging, *SIMPLIFYING)
PASSES = {
    "inline_calls": "Replace calls by the bodies of their functions.",
    "drop_dead_branches": "Keep only the taken branch where the condition is constant.",
    upgrading.NAME: "Replace the ops that TensorFlow no longer runs on a CPU.",
    "drop_identities": "Remove Identity chains and empty control edges.",
    **{rule.name: rule.rewrite.__doc__ or "" for rule in (*_FIRST_SWEEP, cleanup.merge_duplicates)},
}


def optimize(
    source: Any,
    *,
    inputs: Sequence[str] | None = None,
    outputs: Sequence[str] | None = None,
    bind: Mapping[str, Any] | None = None,
    layout: str | None = None,
    functional: bool = False,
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
    skip: names of passes not to make.
    feeds: inputs to verify with, in place of made-up ones.
    """
    with applied(limits):
        opened = source if isinstance(source, Opened) else open_model(source)
        skip = listed(skip)
        _check_arguments(opened, layout, skip)
        part = part_of(opened, inputs=inputs, outputs=outputs, bind=bind)
        functions = part.survey.functions
        rewriter = Rewriter(
            part.function, functions, keep=set(part.end_nodes), skip=skip, compact=True
        )
        rewriter.flatten()
        if upgrading.NAME not in skip:
            rewriter = _upgraded(rewriter, part.end_nodes, skip)
            functions = Functions(rewriter.function.body.functions)
        rewriter.sweep(_FIRST_SWEEP)
        if functional:
            rewriter = _in_functional_form(rewriter, part.end_nodes, skip)
            functions = Functions(rewriter.function.body.functions)
        bodies = added_functions(rewriter.function)
        if layout:
            bodies += _make_channels_last(rewriter, functions)
        rewriter.sweep([cleanup.merge_duplicates])
        part.function, part.changes = rewriter.function, rewriter.applied
        return finished(part, feeds, bodies)


def _check_arguments(opened: Opened, layout: str | None, skip: Collection[str]) -> None:
    check_frozen(opened)
    if layout not in (None, "NHWC"):
        raise PbconvError(f"layout must be 'NHWC', not {layout!r}")
    for name in skip:
        if name not in PASSES:
            hint = did_you_mean(name, PASSES) or f"; the passes are {', '.join(PASSES)}"
            raise PbconvError(f"there is no pass {name!r}{hint}")


def _upgraded(old: Rewriter, keep: Collection[str], skip: Collection[str]) -> Rewriter:
    function = upgrading.upgraded(old.function, old.applied)
    if function is old.function:
        return old
    new = Rewriter(
        function, Functions(function.body.functions), keep=set(keep), skip=skip, compact=True
    )
    new.applied.update(old.applied)
    return new


def _in_functional_form(old: Rewriter, keep: Collection[str], skip: Collection[str]) -> Rewriter:
    function = to_functional(old.function)
    if function is old.function:
        return old
    new = Rewriter(
        function, Functions(function.body.functions), keep=set(keep), skip=skip, compact=True
    )
    new.applied.update(old.applied, make_functional=1)
    new.flatten()  # Calls stay as they are beside TF1 control flow.
    new.sweep(_FIRST_SWEEP)
    return new


def _channels_first_nodes(function: Function) -> list[Node]:
    return [n for n in function.body.nodes.values() if n.attrs.get("data_format") in CHANNELS_FIRST]


def _make_channels_last(main: Rewriter, functions: Functions) -> Iterator[Function]:
    """Rewrite the graph, and give the new form of each function that it calls that needs one."""
    for instance in functions.reachable(Instance(main.function, [], set())):
        function = instance.function
        if not _channels_first_nodes(function):
            continue
        rewriter = (
            main if function is main.function else Rewriter(function, functions, compact=True)
        )
        if not function.parameters and not instance.broken:
            rewriter.sweep((*SIMPLIFYING, *TO_CHANNELS_LAST))
        for node in _channels_first_nodes(rewriter.function):
            raise UnsupportedError(printable(f"cannot make {node.name} ({node.op}) channels-last"))
        if rewriter is not main:
            main.applied += rewriter.applied
            yield rewriter.function
