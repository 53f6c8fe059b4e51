"""The number of channels that an image input needs, where it does not say."""

from __future__ import annotations

from collections.abc import Sequence

from pbconv.analysis.names import Names
from pbconv.base.errors import PbconvError
from pbconv.graph import Ref
from pbconv.graph.subgraph import extract
from pbconv.infer.forward import Inference
from pbconv.kernel.facts import Fact
from pbconv.schema.functions import Functions, normalize_function

_COUNTS = (3, 1, 4)


def with_channels(names: Names, ref: Ref, fact: Fact, fetched: Sequence[Ref] = ()) -> Fact:
    """`fact`, with the first count of channels at which inference finds no new fault."""
    shape = (None,) * 4 if fact.shape is None else fact.shape
    if len(shape) not in (3, 4) or shape[-1] is not None or shape[-3] in _COUNTS[::2]:
        return fact
    fetched = fetched or [names.ref(name, is_output=True) for name in names.outputs]
    graph = names.expanded
    try:
        main = normalize_function(extract(graph, {ref: fact.dtype}, fetched))
    except PbconvError:
        return fact  # The run will say what is wrong.
    inference = Inference(Functions(graph.functions))

    def faults(trial: Fact) -> set[str]:
        given = {main.function.args[0]: trial}
        return set(inference.graph(main.function.body, given, main.broken).problems)

    known = faults(fact)
    trials = [Fact(fact.dtype, (*shape[:-1], count)) for count in _COUNTS]
    found = next((trial for trial in trials if faults(trial) <= known), None)
    # Three is what an open count means anyway, unless the channels may come first.
    return fact if found is None or found is trials[0] else found
