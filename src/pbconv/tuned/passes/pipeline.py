"""The sweeps that turn a flattened function into one for NumPy's back end, in their order."""

from __future__ import annotations

from pbconv.passes.canonical.superseded import unfuse
from pbconv.passes.idioms.activations import IDIOMS
from pbconv.passes.pipelines import SIMPLIFYING, TO_CHANNELS_LAST, Rewriter
from pbconv.passes.simplify import affine
from pbconv.passes.simplify.folding import expand_weights, fold_constants
from pbconv.tuned.passes import chaining, elementwise, fusion, loops, norms, products, reordering
from pbconv.tuned.passes.folding import with_shared_results
from pbconv.tuned.passes.halves import widening_rules
from pbconv.tuned.passes.sequences import find_sequences, lower_sequences

# A layer takes in scales and shifts itself, and shares the weights that come of that among plans.
_REPLACED = (fold_constants, affine.fold_batch_norms, affine.fold_scales, affine.fold_shifts)
_PREPARING = (
    with_shared_results(fold_constants),
    *(rule for rule in SIMPLIFYING if rule not in _REPLACED),
    with_shared_results(expand_weights),
    *IDIOMS,
    *TO_CHANNELS_LAST,
    *reordering.RULES,
    *loops.CELLS,
)
_FUSING = (
    lower_sequences,
    *products.RULES,
    *norms.RULES,
    chaining.lower_pools,
    *elementwise.RULES,
    *loops.HOISTING,
    *fusion.RULES,
)


def tune(rewriter: Rewriter) -> None:
    unfuse(rewriter)
    rewriter.sweep(_PREPARING)
    find_sequences(rewriter)
    if widening := widening_rules(rewriter.function):
        rewriter.sweep(widening)
    rewriter.sweep(_FUSING)
    rewriter.sweep([chaining.chain_layers])
