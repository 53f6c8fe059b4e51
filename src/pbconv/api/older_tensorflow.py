"""An older TensorFlow as a target of `optimize` and `export`."""

from __future__ import annotations

from collections import defaultdict

from pbconv.base.errors import UnsupportedError, printable
from pbconv.base.phrases import abridged
from pbconv.checks.releases import release_problems
from pbconv.checks.subject import Subject
from pbconv.formats.defaults import spell_for
from pbconv.loading.opening import open_model
from pbconv.proto.graph_pb2 import GraphDef
from pbconv.schema.releases import Release

_MOST_CAUSES = 10


def conform(graph_def: GraphDef, release: Release) -> None:
    """Spell a downgraded graph as `release` does, or refuse it if anything is still too new."""
    spell_for(graph_def, release)
    causes = defaultdict(list)
    for found in release_problems(Subject(open_model(graph_def)), release):
        causes[found.op, found.message].append(str(found.node))
    if causes:
        lines = [f"  {abridged(names, 3)} ({op}): {why}" for (op, why), names in causes.items()]
        if len(lines) > _MOST_CAUSES:
            lines[_MOST_CAUSES:] = [f"  and {len(lines) - _MOST_CAUSES} more"]
        raise UnsupportedError(
            f"pbconv cannot write these nodes for {release}:\n"
            + "\n".join(map(printable, lines))
            + "\nChoose a newer TensorFlow, or cut them off with -i and -o"
        )
