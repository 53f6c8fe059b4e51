"""Which node of a changed graph is which node of the graph before.

Nodes are matched by name. Where the renames are not known, those left over are matched by their
place in the graph. A wrong match could only leave a comment on another node: it never changes what
the text means.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Mapping, Sequence

from pbconv.proto.graph_pb2 import NodeDef

_ROUNDS = 3


def matched_names(old: Sequence[str], new: Sequence[str]) -> dict[int, int]:
    """Indexes into `old`, by indexes into `new`. Of equal names, the first goes with the first."""
    places: dict[str, deque[int]] = defaultdict(deque)
    for index, name in enumerate(old):
        places[name].append(index)
    return {index: places[name].popleft() for index, name in enumerate(new) if places.get(name)}


def matched_nodes(
    old: Sequence[NodeDef], new: Sequence[NodeDef], renamed: Mapping[str, str] | None = None
) -> dict[int, int]:
    """`renamed` gives all the new names by the old ones, if they are known."""
    known = renamed or {}
    matches = matched_names([known.get(n.name, n.name) for n in old], [n.name for n in new])
    if renamed is None and len(matches) < min(len(old), len(new)):
        _Renames(old, new, matches).find()
    return matches


def source_of(edge: str) -> str:
    return edge.removeprefix("^").partition(":")[0]


class _Renames:
    def __init__(
        self, old: Sequence[NodeDef], new: Sequence[NodeDef], matches: dict[int, int]
    ) -> None:
        self._old, self._new, self._matches = old, new, matches
        taken = set(matches.values())
        self._gone = {node.name: at for at, node in enumerate(old) if at not in taken}
        self._added = {node.name: at for at, node in enumerate(new) if at not in matches}
        self._old_names: dict[str, str] = {}

    def find(self) -> None:
        self._follow_inputs(list(self._matches.items()))
        for key in (_by_last_name, _by_inputs_and_attrs, _by_inputs) * _ROUNDS:
            gone = _unique(self._old, self._gone, key, {})
            added = _unique(self._new, self._added, key, self._old_names)
            for found, name in added.items():
                if found in gone:
                    self._follow_inputs(self._match(name, gone[found]))

    def _match(self, name: str, old_name: str) -> list[tuple[int, int]]:
        if name not in self._added or old_name not in self._gone:
            return []
        if self._new[self._added[name]].op != self._old[self._gone[old_name]].op:
            return []
        at, old_at = self._added.pop(name), self._gone.pop(old_name)
        self._matches[at], self._old_names[name] = old_at, old_name
        return [(at, old_at)]

    def _follow_inputs(self, pending: list[tuple[int, int]]) -> None:
        """A node that is read where another of the same op was read has taken its place."""
        while pending:
            at, old_at = pending.pop()
            for edge, old_edge in zip(self._new[at].input, self._old[old_at].input):
                pending += self._match(source_of(edge), source_of(old_edge))


_Key = Callable[[NodeDef, Mapping[str, str]], Hashable]


def _unique(
    nodes: Sequence[NodeDef], places: Mapping[str, int], key: _Key, old_names: Mapping[str, str]
) -> dict[Hashable, str]:
    names = defaultdict(list)
    for name, at in places.items():
        names[key(nodes[at], old_names)].append(name)
    return {found: same[0] for found, same in names.items() if len(same) == 1 and found}


def _by_last_name(node: NodeDef, _old_names: Mapping[str, str]) -> Hashable:
    return node.op, node.name.rpartition("/")[2]


def _by_inputs_and_attrs(node: NodeDef, old_names: Mapping[str, str]) -> Hashable:
    attrs = [(k, hash(v.SerializeToString())) for k, v in node.attr.items() if k[:1] != "_"]
    return node.op, _by_inputs(node, old_names), frozenset(attrs)


def _by_inputs(node: NodeDef, old_names: Mapping[str, str]) -> Hashable:
    """Constants all have the same inputs."""
    sources = [old_names.get(name, name) for name in map(source_of, node.input)]
    return None if node.op == "Const" else (node.op, *sources)
