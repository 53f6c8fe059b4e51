"""Every axis rule, held to the recorded cases of its op. PBCONV_AXIS_CASES=50 tries more."""

import os
import random

import pytest
from recorded_graphs import cases_with, declared
from soundness import Subject

from pbconv.base import dtypes
from pbconv.infer.symbolic.rules import rule_of
from pbconv.kernel import registry

CASES = int(os.environ.get("PBCONV_AXIS_CASES", "1"))
OPS = registry.all_ops()
# The elementwise ops share one rule.
NAMES = ["SelectV2", *(n for n, op in OPS.items() if rule_of(op) and not op.elementwise)]


@pytest.mark.parametrize("name", sorted(NAMES))
def test_claims_hold_in_the_recorded_runs(name):
    chance = random.Random(name)
    cases = cases_with(name)
    for case in chance.sample(cases, min(CASES, len(cases))):
        graph, feeds = declared(case, chance.choice(["floats", "leading", "all"]))
        for node in graph.node:
            if node.name in feeds:
                node.attr["shape"].shape.Clear()
                node.attr["shape"].shape.unknown_rank = True
        if not all(x.size for x in feeds.values()):
            continue
        types = {node.name: node.attr["dtype"].type for node in graph.node if node.name in feeds}
        shapes = {
            fed: (
                dtypes.from_enum(types[fed]),
                tuple(chance.choice([None, None, n]) for n in x.shape),
            )
            for fed, x in feeds.items()
        }
        subject = Subject(graph.SerializeToString(), shapes, case.fetches)
        if (results := subject.run(feeds)) is None:
            continue
        subject.check_shapes(feeds, results)
        for size in {size for x in feeds.values() for size in x.shape if 1 < size < 6}:
            axes = {name: x.shape.index(size) for name, x in feeds.items() if size in x.shape}
            if (found := subject.analysis.independence(axes)).proven:
                # These are fed for their effects, and may insist on a size that no result shows.
                has_effects = any(op.startswith(("TensorArray", "Lookup")) for op in case.ops())
                subject.check_items(found, feeds, results, may_refuse=has_effects)
