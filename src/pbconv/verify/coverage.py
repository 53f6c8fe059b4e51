"""How much of a graph some runs have exercised."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np

from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError, printable
from pbconv.graph import Function, Node
from pbconv.graph.order import (
    MEASURES,
    MERGES,
    NEXT_ITERATIONS,
    SWITCHES,
    called_functions,
    reachable,
)
from pbconv.infer.calls import CASES, IFS, WHILES
from pbconv.ops.state.branching import truth

_VALUES_PER_NODE = 200
"""What running a node at all costs."""
# A loop counts as endless after the first number of steps, or the second if it has done this work.
_MOST_STEPS, _MOST_HEAVY_STEPS, _HEAVY = 20_000, 2_000, 300_000_000
# Or once a result has grown to this many values, and this many times its first size.
_MOST_VALUES, _MOST_GROWTH, _FEWEST_GROWING_STEPS = 2**24, 1000, 8
_READING_SIZES_ONLY = MEASURES | {"ZerosLike", "OnesLike"}


class Endless(PbconvError):
    pass


class Watcher:
    """An observer of one run, which it ends once that has read and written `most` values."""

    def __init__(self, most: float, generated: Mapping[str, Array] | None) -> None:
        """On `generated` feeds, loops are bounded too. One may step through any of their axes."""
        self._most = most
        self._bounds_loops = generated is not None
        self._fewest_steps = 4 * max(
            (n for x in (generated or {}).values() for n in x.shape), default=0
        )
        self._first_sizes: dict[Node, int] = {}
        self._steps: Counter[Node] = Counter()
        self.values = 0
        """How many were read and written."""
        self.has_drawn = False
        """Whether a stateful random op ran. Those are the ones with two seeds as attrs."""
        self.taken: set[tuple[str, int]] = set()
        """Each node that chose, and the number of the branch."""

    def __call__(
        self, node: Node, inputs: Sequence[Array], outputs: Sequence[Array], *_: object
    ) -> None:
        arrays = [x for x in (*inputs, *outputs) if isinstance(x, np.ndarray)]
        self.values += _VALUES_PER_NODE + sum(x.size for x in arrays)
        if self.values > self._most:
            raise Endless("these inputs take far more work than others")
        if self._bounds_loops:
            self._check_loop(node, max((x.size for x in arrays), default=0))
        self.has_drawn |= "seed2" in node.attrs
        if node.op in IFS:
            self.taken.add((node.name, int(truth(np.asarray(inputs[0])))))
        elif node.op in CASES:
            count, index = len(node.attrs["branches"]), int(inputs[0])
            self.taken.add((node.name, index if 0 <= index < count else count - 1))
        elif node.op in MERGES:
            self.taken.add((node.name, int(outputs[1])))

    def _check_loop(self, node: Node, size: int) -> None:
        steps = self._steps[node] = self._steps[node] + 1
        most = _MOST_HEAVY_STEPS if self.values > _HEAVY else _MOST_STEPS
        if steps > max(most, self._fewest_steps):
            raise Endless(printable(f"the loop at {node.name} took {steps - 1:,} steps"))
        first = self._first_sizes.setdefault(node, size)
        if size > max(_MOST_VALUES, _MOST_GROWTH * first) and steps > _FEWEST_GROWING_STEPS:
            raise Endless(printable(f"the loop at {node.name} grew to {size:,} values"))


class Coverage:
    """The branches of a rewritten function, and those that runs of the original have taken."""

    def __init__(self, function: Function) -> None:
        self._taken: set[tuple[str, int]] = set()
        self._choosers = [
            node
            for body in bodies(function)
            for node in body.values()
            if _branches(node, body) and "Assert" not in node.name
        ]

    def add(self, watcher: Watcher) -> None:
        self._taken |= watcher.taken

    def unreached(self) -> list[str]:
        """Of the nodes that chose at all: the others lie in one of these branches."""
        taken: dict[str, set[int]] = {}
        for name, branch in self._taken:
            taken.setdefault(name, set()).add(branch)
        found = {}
        for node in self._choosers:
            # Inlining has put the names of calls before a node's own.
            parts = node.name.split("/")
            endings = ("/".join(parts[start:]) for start in range(len(parts)))
            if seen := next((taken[ending] for ending in endings if ending in taken), None):
                for branch, label in enumerate(_labels(node)):
                    if branch not in seen:
                        # A TF1 conditional has a Merge for each of its results.
                        place = node.name.rpartition("/")[0] if node.op in MERGES else node.name
                        found[place or node.name, branch] = label
        return list(found.values())


def _branches(node: Node, body: dict[str, Node]) -> bool:
    if node.op in MERGES:
        return not any(body[ref.node].op in NEXT_ITERATIONS for ref in node.inputs)
    return node.op in IFS or node.op in CASES


def _labels(node: Node) -> list[str]:
    if node.op in IFS:
        return [f"the {branch} branch of {node.name}" for branch in ("else", "then")]
    if node.op in CASES:
        return [f"branch {index} of {node.name}" for index in range(len(node.attrs["branches"]))]
    return [f"the branch from {ref} into {node.name}" for ref in node.inputs]


def bodies(function: Function) -> Iterator[dict[str, Node]]:
    body = function.body
    yield body.nodes
    for name in called_functions(body, body.nodes.values()):
        yield body.functions[name].body.nodes


def has_loop(function: Function) -> bool:
    nodes = (node for body in bodies(function) for node in body.values())
    return any(node.op in WHILES or node.op in NEXT_ITERATIONS for node in nodes)


def dependent_results(function: Function, inputs: Collection[str], by_size: bool) -> set[int]:
    """The positions of the results that depend on these nodes' values, or `by_size` at all."""
    nodes = function.body.nodes
    # Only in a TF1 branch does a control edge decide a value.
    has_branches = any(node.op in SWITCHES for node in nodes.values())
    users: dict[str, list[str]] = {}
    for name, node in nodes.items():
        if node.op in _READING_SIZES_ONLY and not by_size:
            continue
        for source in node.sources() if has_branches else [ref.node for ref in node.inputs]:
            users.setdefault(source, []).append(name)
    swayed = reachable(inputs, lambda name: users.get(name, ()))
    return {index for index, ref in enumerate(function.results) if ref.node in swayed}
