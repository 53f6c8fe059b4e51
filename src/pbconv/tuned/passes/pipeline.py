"""The sweeps that turn a flattened function into one for NumPy's back end, in their order."""

from __future__ import annotations

from pbconv.passes.simplify.cleanup import use_defaults
from pbconv.passes.simplify.folding import expand_weights
from pbconv.passes.standard import SIMPLIFYING, TO_CHANNELS_LAST, Rewriter
from pbconv.tuned.passes.fusion import FUSING
from pbconv.tuned.passes.idioms import IDIOMS
from pbconv.tuned.passes.unfusing import unfuse


def tune(rewriter: Rewriter) -> None:
    unfuse(rewriter)
    rewriter.sweep((*SIMPLIFYING, expand_weights, use_defaults, *TO_CHANNELS_LAST, *IDIOMS))
    rewriter.sweep(FUSING)
