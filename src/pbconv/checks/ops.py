"""Rules about a node's op."""

from __future__ import annotations

from functools import cache

from pbconv.base.errors import Diagnostic
from pbconv.checks.rule import FLOAT_T, Rule, attr, node
from pbconv.checks.subject import Subject
from pbconv.proto.graph_pb2 import NodeDef
from pbconv.schema import opdefs


@cache
def _ops_by_lower_case() -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for name in opdefs.names():
        found.setdefault(name.lower(), []).append(name)
    return found


def _fix_case(_problem: Diagnostic, stored: NodeDef, subject: Subject) -> str | None:
    """Any other unknown name may be that of a custom op."""
    alike = _ops_by_lower_case().get(stored.op.lower(), [])
    if len(alike) != 1 or opdefs.find(stored.op):
        return None
    if any(name.lower() == stored.op.lower() for name in subject.graph.functions):
        return None
    stored.op = alike[0]
    return f"write the op as {stored.op}"


RULES = [
    Rule(
        "unknown-op",
        "error",
        "The op is neither one of TensorFlow's nor a function in the graph's library.",
        """TensorFlow fails with "Op type not registered". Op names are case-sensitive, and
        `pbconv ops TEXT` searches them. `pbconv.register_op` adds a custom op, and
        `pbconv optimize` replaces those of tf.contrib that pbconv knows.""",
        node("relu", FLOAT_T),
        fix=_fix_case,
        fixes="corrects the letter case of an op.",
    ),
    Rule(
        "retired-op",
        "error",
        "TensorFlow refuses the op in graphs of this producer version.",
        """The op was deprecated, and is allowed only where versions.producer is older. pbconv
        runs it with a warning, and `pbconv optimize` replaces it with current ops.""",
        node("TopK", FLOAT_T, attr("k", "i: 1")) + "\nversions { producer: 27 }",
    ),
    Rule(
        "not-on-cpu",
        "warning",
        "The op needs a GPU or a TPU in TensorFlow.",
        """The graph imports, but has no CPU kernel for this node. pbconv runs it, and
        `pbconv optimize` replaces it with ops that run anywhere.""",
        node("TPUReplicatedInput", FLOAT_T, attr("N", "i: 1")),
    ),
    Rule(
        "library-op",
        "warning",
        "TensorFlow has the op only once `tensorflow_text` is imported.",
        """A program that loads the graph must register the library's ops first. pbconv runs
        the op by itself.""",
        "A node whose op is CaseFoldUTF8.",
    ),
    Rule(
        "missing-function",
        "error",
        "An attr names a function that is not in the library.",
        """Calls, branches and loops keep their bodies in the graph's `library`. When you copy
        such a node from another graph, copy its functions too.""",
        node(
            "PartitionedCall",
            attr("Tin", "list { type: DT_FLOAT }"),
            attr("Tout", "list { type: DT_FLOAT }"),
            attr("f", 'func { name: "gone" }'),
        ),
    ),
]
