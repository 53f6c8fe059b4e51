"""A model's weights, under the names that its author gave them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pbconv.analysis.costs import weights
from pbconv.analysis.names import Names
from pbconv.base.dtypes import Array
from pbconv.base.phrases import natural_key
from pbconv.graph import Node, Ref, Tensor
from pbconv.graph.attrs import read_only
from pbconv.graph.order import ancestors
from pbconv.graph.subgraph import VARIABLES
from pbconv.kernel.state import State
from pbconv.passes.variables import variable_of
from pbconv.schema.normalize import normalize_alone


def named_weights(names: Names, state: State, fetched: Sequence[Ref] = ()) -> dict[str, Array]:
    """The variables, or where there are none the constants that are parameters, in natural order.

    With `fetched`, only those that these tensors need.
    """
    graph = names.expanded
    needed = ancestors(graph.nodes, [ref.node for ref in fetched]) if fetched else graph.nodes
    own = {node.name: node.name for node in graph.nodes.values() if node.op in VARIABLES}
    nodes = {name: node for name, node in (names.variables or own).items() if node in needed}
    variables = {name: variable_of(normalize_alone(graph, n), state) for name, n in nodes.items()}
    # A local variable, such as a metric's count, is in no checkpoint.
    found = {name: v.read() for name, v in variables.items() if v.value is not None or fetched}
    if variables and not found:
        next(iter(variables.values())).read()  # It says why there is no value.
    if not variables:
        found = {name: x for name in needed if (x := _parameters(graph.nodes[name])) is not None}
    # A run may have stored a variable by columns, which not every library expects.
    return {
        name: read_only(np.asarray(found[name], order="C"))
        for name in sorted(found, key=natural_key)
    }


def _parameters(node: Node) -> Array | None:
    value = node.attrs.get("value")
    return value.array() if isinstance(value, Tensor) and weights(node)[0] else None
