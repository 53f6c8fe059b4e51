"""The signature that most likely predicts, in a model that has no default one."""

from __future__ import annotations

import re

from pbconv.graph import Ref
from pbconv.graph.order import reached_nodes
from pbconv.loading.opening import Opened, Signature

_CHANGING_OPS = re.compile(r"(Resource)?(Sparse)?Apply\w+|Assign\w*|Save\w*|Restore\w*")
_CHORES = re.compile(r"train|fit|eval|test|loss|save|restore|init|transform", re.IGNORECASE)
_PREDICTING = re.compile(r"serv|predict|infer|default|classif|detect|call", re.IGNORECASE)


def likely_signature(opened: Opened) -> str:
    def unlikeliness(signature: Signature) -> tuple[bool, ...]:
        roots = [Ref.parse(tensor).node for tensor in signature.outputs.values()]
        ops = {node.op for _, node in reached_nodes(opened.graph, roots)}
        return (
            not signature.outputs,
            any(_CHANGING_OPS.fullmatch(op[:100]) for op in ops),
            bool(_CHORES.search(signature.key)),
            not signature.inputs,
            not _PREDICTING.search(signature.key),
        )

    return min(opened.signatures.values(), key=unlikeliness).key
