"""The order of the passes, for a run, for each rewriting command and for each exporter.

With PBCONV_DUMP=DIR in the environment, the graph is written there after each pass. Passes that
few graphs need are imported where they are used, which keeps start-up short.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Collection, Sequence
from functools import cache
from typing import TYPE_CHECKING

from pbconv.base.errors import UnsupportedError, printable
from pbconv.graph import FuncRef, Function, Node
from pbconv.graph.order import ENTERS
from pbconv.infer.calls import WHILES
from pbconv.kernel.facts import Fact
from pbconv.passes.canonical import layout
from pbconv.passes.canonical.superseded import replace_superseded_ops, unfuse
from pbconv.passes.canonical.twins import rename_twins, restore_twins
from pbconv.passes.idioms.activations import IDIOMS
from pbconv.passes.simplify import affine, cleanup, folding
from pbconv.passes.simplify.flatten import flatten
from pbconv.rewrite.editor import Rule
from pbconv.rewrite.passes import Pass, Rewriter, graph_pass, sweep
from pbconv.schema.functions import Instance

if TYPE_CHECKING:
    from pbconv.decompose.driver import Objection
    from pbconv.infer.forward import Inferred
    from pbconv.schema.releases import Release


# Rules that several pipelines share. On each node they are tried in this order.

CLEANING = (
    folding.drop_gradient_markers,
    folding.drop_no_ops,
    folding.drop_passed_checks,
    cleanup.drop_neutral_operands,
    cleanup.drop_idle_dropout,
    cleanup.merge_transposes,
)
SIMPLIFYING = (
    folding.fold_constants,
    *CLEANING,
    affine.fold_batch_norms,
    affine.fold_scales,
    affine.fold_shifts,
)
TO_CHANNELS_LAST = (layout.turn_channels_last, layout.postpone_transposes)
_EXPANDING = (*SIMPLIFYING, folding.expand_weights)


@graph_pass
def make_functional(rewriter: Rewriter) -> None:
    from pbconv.passes.control_flow.functional import to_functional

    rewriter.replace(to_functional(rewriter.function))


@graph_pass
def lists_to_tensors(rewriter: Rewriter) -> None:
    from pbconv.passes.control_flow import lists

    rewriter.replace(lists.lists_to_tensors(rewriter.function, rewriter.args))


@graph_pass
def recognize_recurrences(rewriter: Rewriter) -> None:
    """For a simplified function with If and While, whose lists are still lists."""
    from pbconv.passes.idioms import recurrences

    def simplified(ref: FuncRef, args: Sequence[Fact]) -> Rewriter:
        body = Rewriter(rewriter.functions.instance(ref).function, rewriter.functions, args)
        body.run(flatten(), rename_twins, sweep("simplify", *_EXPANDING))
        return body

    if any(node.op in WHILES for node in rewriter.function.body.nodes.values()):
        rewriter.sweep(recurrences.rules(rewriter.functions, simplified))


# A run with NumPy.

_PRODUCTS = ("MatMul", "Conv2D", "_FusedMatMul", "_FusedConv2D")


def with_functional_loops(function: Function) -> Function | None:
    """A neural network's TF1 loops as While, whose bodies are tuned. None for any other graph.

    It assumes a run that writes to no variable. A list allows what a TensorArray refuses, such as a
    second write to an element, so graphs that would gain little stay as they are.
    """
    ops = {node.op for node in function.body.nodes.values()}
    if ops.isdisjoint(ENTERS) or ops.isdisjoint(_PRODUCTS):
        return None
    rewriter = Rewriter(function)
    try:
        rewriter.run(make_functional)
    except UnsupportedError:
        return None
    return rewriter.function


def for_numpy(rewriter: Rewriter, settle: Callable[[Function], Function]) -> None:
    """`settle` puts constants in the place of the variables that the run cannot change."""
    from pbconv.tuned.passes.halves import widen_halves
    from pbconv.tuned.passes.sequences import has_gated_loop

    simplify, fuse, chain = _numpy_sweeps()
    rewriter.run(flatten(settle), rename_twins, unfuse, simplify)
    if has_gated_loop(rewriter.function):
        rewriter.run(recognize_recurrences)
    rewriter.run(widen_halves, fuse, chain, restore_twins)


def before_partitioning(rewriter: Rewriter, settle: Callable[[Function], Function]) -> None:
    """For the ONNX Runtime engine: fold and name the idioms, but keep every check and effect."""
    simplify = sweep("simplify", folding.fold_constants, *CLEANING, folding.expand_weights, *IDIOMS)
    rewriter.run(flatten(settle), rename_twins, unfuse, simplify, recognize_recurrences)
    rewriter.run(restore_twins)


@cache
def _numpy_sweeps() -> tuple[Pass, Pass, Pass]:
    from pbconv.tuned.passes import (
        chaining,
        elementwise,
        fusion,
        loops,
        norms,
        products,
        reordering,
    )
    from pbconv.tuned.passes.folding import with_shared_results
    from pbconv.tuned.passes.sequences import lower_sequences

    # Not `affine`: a tuned layer takes in scales and shifts itself.
    simplify = sweep(
        "simplify",
        with_shared_results(folding.fold_constants),
        *CLEANING,
        with_shared_results(folding.expand_weights),
        *IDIOMS,
        *TO_CHANNELS_LAST,
        *reordering.RULES,
        *loops.CELLS,
    )
    fuse = sweep(
        "fuse",
        lower_sequences,
        *products.RULES,
        *norms.RULES,
        *chaining.LOWERING,
        *elementwise.RULES,
        *loops.HOISTING,
        *fusion.RULES,
    )
    return simplify, fuse, sweep("chain_layers", *chaining.CHAINING)


# `freeze`, and the first half of an export.


def before_freezing(rewriter: Rewriter, expose_state: Pass | None) -> None:
    """For a graph that writes to variables. The writes are exposed, or dropped if none is read."""
    from pbconv.passes.unread_writes import drop_unread_writes

    rewriter.run(flatten(), expose_state or drop_unread_writes)


def for_freezing(
    rewriter: Rewriter, settle: Callable[[Function], Function], replace_handles: Pass
) -> None:
    """It runs on the main graph, and on each function that is still called after inlining."""
    rewriter.run(flatten(settle), replace_handles, sweep("drop_unused"))


# `edit --batch`.


def for_batch_size(rewriter: Rewriter, inputs: Collection[str], old: int, new: int | None) -> None:
    """`inputs` are the placeholders whose first size is `old`."""
    from pbconv.passes.editing.batch import change_batch

    rewriter.run(flatten(), change_batch(inputs, old, new))


# `optimize`: standard ops in, standard ops out.

_OPTIMIZING = (cleanup.drop_debugging, *SIMPLIFYING)
OPTIMIZE_PASSES = {
    "inline_calls": "Replace calls by the bodies of their functions.",
    "drop_dead_branches": "Keep only the taken branch where the condition is constant.",
    "upgrade_ops": "Replace the ops that TensorFlow no longer runs on a CPU.",
    "drop_identities": "Remove Identity chains and empty control edges.",
    **{rule.name: rule.rewrite.__doc__ or "" for rule in (*_OPTIMIZING, cleanup.merge_duplicates)},
}
"""What `--skip` can name, and what each does."""


def for_graphdef(
    rewriter: Rewriter,
    *,
    functional: bool = False,
    channels_last: bool = False,
    release: Release | None = None,
) -> list[Function]:
    """Gives the library functions that it has added or changed. `release` is an older target."""
    from pbconv.passes.upgrading import upgrade_ops
    from pbconv.rewrite.library import added_functions

    simplify = rename_twins, sweep("simplify", *_OPTIMIZING), restore_twins
    rewriter.run(flatten(), upgrade_ops, *simplify)
    if release:
        from pbconv.passes.downgrading import downgrade_ops, has_newer_lists
    without_lists = release and has_newer_lists(rewriter, release)
    if functional or without_lists:
        before = rewriter.function
        rewriter.run(make_functional)
        if rewriter.function is not before:
            rewriter.applied["make_functional"] += 1
            rewriter.run(flatten(), *simplify)  # Calls stayed as they were beside TF1 control flow.
    if without_lists:
        rewriter.run(lists_to_tensors, *simplify)
    if channels_last or release:
        rewriter.run(_to_channels_last)
    if release:
        rewriter.run(downgrade_ops(release), sweep("fold", folding.fold_constants))
    rewriter.run(sweep("merge_duplicates", cleanup.merge_duplicates))
    return added_functions(rewriter.function)


@graph_pass
def _to_channels_last(main: Rewriter) -> None:
    """In the graph and in each function that it calls."""
    from pbconv.passes.every_function import rewrite_every_function

    turn = rename_twins, sweep("channels_last", *SIMPLIFYING, *TO_CHANNELS_LAST), restore_twins

    def turned(_: Instance, function: Function, __: Inferred) -> Function:
        if not _channels_first_nodes(function):
            return function
        keep = () if function.name else main.keep
        rewriter = Rewriter(function, keep=keep, skip=main.skip, compact=True)
        rewriter.run(*turn)
        main.applied += rewriter.applied
        return rewriter.function

    main.replace(rewrite_every_function(main.function, turned))
    for instance in main.functions.reachable(Instance(main.function, [], set())):
        for node in _channels_first_nodes(instance.function):
            raise UnsupportedError(printable(f"cannot make {node.name} ({node.op}) channels-last"))


def _channels_first_nodes(function: Function) -> list[Node]:
    nodes = function.body.nodes.values()
    return [node for node in nodes if node.attrs.get("data_format") in layout.CHANNELS_FIRST]


# The exporters. A pipeline runs on the main graph, and then on the body of each loop and branch.
# It gives, by node, why the target cannot take that node even after decomposing.

Pipeline = Callable[[Rewriter, "Objection"], dict[str, str]]
# Simplifying uncovers more to decompose, and the other way round.
_MOST_ROUNDS = 3


def canonicalize(rewriter: Rewriter) -> None:
    """Leave If and While, no control edges, canonical ops, named idioms and channels last."""
    from pbconv.passes.control_flow.control_edges import drop_control_edges

    rewriter.run(flatten())
    if not rewriter.function.name:
        rewriter.run(make_functional, flatten())
    rewriter.run(
        drop_control_edges,
        rename_twins,
        replace_superseded_ops,
        sweep("simplify", cleanup.drop_debugging, *_EXPANDING, *IDIOMS),
        sweep("channels_last", *_EXPANDING, *TO_CHANNELS_LAST),
        sweep("merge_duplicates", cleanup.merge_duplicates, folding.fold_constants),
    )


def for_onnx(rewriter: Rewriter, objection: Objection) -> dict[str, str]:
    from pbconv.passes.canonical.real_pairs import to_real_pairs
    from pbconv.passes.layout.padding import fold_padding

    canonicalize(rewriter)
    rewriter.run(recognize_recurrences, to_real_pairs, sweep("fold_padding", fold_padding))
    return _decompose(rewriter, objection, fold_padding)


def before_writing_onnx(
    function: Function, inferred: Inferred, *turned_ends: Sequence[bool]
) -> tuple[Function, Inferred]:
    """Only lowering can follow: NumPy could no longer run the result."""
    from pbconv.passes.layout.biases import merge_biases
    from pbconv.passes.layout.channels_first import to_channels_first
    from pbconv.passes.layout.sizes import split_sizes

    function, inferred = to_channels_first(function, inferred, *turned_ends)
    function, inferred = split_sizes(function, inferred)
    return merge_biases(function, inferred), inferred


def for_tflite(rewriter: Rewriter, objection: Objection) -> dict[str, str]:
    from pbconv.passes.canonical.real_pairs import to_real_pairs
    from pbconv.passes.integer_quotients import divide_without_float64
    from pbconv.passes.simplify.emptiness import fold_empty
    from pbconv.passes.thresholds import avoid_inexact_litert_ops

    canonicalize(rewriter)
    rules = folding.fold_constants, fold_empty, divide_without_float64
    rewriter.run(sweep("for_tflite", *rules), to_real_pairs)
    _lists_to_tensors(rewriter)
    rewriter.run(avoid_inexact_litert_ops)
    return _decompose(rewriter, objection, fold_empty)


def for_stablehlo(rewriter: Rewriter, objection: Objection) -> dict[str, str]:
    canonicalize(rewriter)
    _lists_to_tensors(rewriter)
    return _decompose(rewriter, objection)


def _lists_to_tensors(rewriter: Rewriter) -> None:
    from pbconv.passes.control_flow.control_edges import drop_control_edges

    before = rewriter.function
    if not before.name:
        rewriter.run(lists_to_tensors)
    if rewriter.function is not before:
        rewriter.run(drop_control_edges, sweep("simplify", *_EXPANDING))


def _decompose(rewriter: Rewriter, objection: Objection, *rules: Rule) -> dict[str, str]:
    """Decompose the nodes that the target objects to. `rules` join the sweeps in between."""
    from pbconv.decompose.driver import decompose

    reasons: dict[str, str] = {}

    @graph_pass
    def decompose_for_target(rewriter: Rewriter) -> None:
        nonlocal reasons
        function, reasons = decompose(rewriter.function, rewriter.inferred, objection)
        rewriter.replace(function)

    # Infer anew: a sweep does not pass on the shapes that its folded constants reveal.
    rewriter.replace(dataclasses.replace(rewriter.function))
    simplify = sweep("simplify", *_EXPANDING, *rules)
    for between in (*[simplify] * (_MOST_ROUNDS - 1), sweep("fold", folding.fold_constants)):
        before = rewriter.function
        rewriter.run(decompose_for_target)
        if rewriter.function is before:
            return reasons
        rewriter.run(between)
    rewriter.run(decompose_for_target)
    return reasons
