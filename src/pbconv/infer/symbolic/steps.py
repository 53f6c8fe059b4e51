"""One node's outputs from its inputs, and the join of two ways that a tensor may have come."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from pbconv.base.errors import UnsupportedError
from pbconv.infer.symbolic.expressions import Size
from pbconv.infer.symbolic.rules import rule_of
from pbconv.infer.symbolic.rules.lists import either_list
from pbconv.infer.symbolic.rules.sparse import SPARSE_RULES
from pbconv.infer.symbolic.site import NotKnown, Site
from pbconv.infer.symbolic.tensors import HOLDS_BATCH_SIZE, Obstacle, Traced
from pbconv.infer.symbolic.values import with_values
from pbconv.kernel.registry import Op


def explained(site: Site, op: Op | None) -> list[Traced] | None:
    """The outputs by the op's axis rule, or None if there is none that covers this node."""
    if op is None:
        return None
    special = SPARSE_RULES.get(op.name) if site.scope.equations.batch else None
    for rule in filter(None, (special, rule_of(op))):
        # As in shape rules, a missing axis or a zero divisor is left to Python to find.
        with suppress(NotKnown, ArithmeticError, LookupError, ValueError, UnsupportedError):
            given = rule(site, *site.operands)
            break
    else:
        return None
    given = given if isinstance(given, tuple) else [given]
    outputs = [x if isinstance(x, Traced) else site.output(i, x) for i, x in enumerate(given)]
    rest = range(len(outputs), len(site.facts))
    outputs += [site.made(port, None, site.unexplained()) for port in rest]
    return with_values(site, op, outputs)


def unexplained(site: Site, op: Op | None, obstacle: Obstacle | None = None) -> list[Traced]:
    obstacle = obstacle or site.unexplained()
    outputs = [site.made(port, None, obstacle) for port in range(len(site.facts))]
    return with_values(site, op, outputs) if op else outputs


def either(site: Site, port: int, a: Traced, b: Traced, chooser: Obstacle | None) -> Traced:
    """An output that is `a` or `b`. `chooser` is set if the batch decides which."""
    if a is b:
        return a
    listed, batch = either_list(site, a, b)
    if chooser and not (isinstance(batch, Obstacle) and batch.node):
        batch = chooser
    varies = isinstance(batch, Obstacle) and batch is not HOLDS_BATCH_SIZE

    def common(
        x: Sequence[Size] | None, y: Sequence[Size] | None, least: float
    ) -> list[Size] | None:
        if x is None or y is None or len(x) != len(y):
            return None
        pairs = enumerate(zip(map(site.resolve, x), map(site.resolve, y)))
        return [
            m if m == n else site.unknown((port, i), m, n, varies=varies, least=least)
            for i, (m, n) in pairs
        ]

    shape = common(a.shape, b.shape, 0)
    values = common(a.values, b.values, -math.inf) if a.shape == b.shape else None
    joint = Site(site.scope, site.node, [a, b], [a.fact.either(b.fact)] * (port + 1))
    array = a.array if a.array == b.array and not chooser else None
    return replace(joint.made(port, shape, batch, values, listed), array=array)
