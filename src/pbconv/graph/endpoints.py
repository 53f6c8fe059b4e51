"""A bare graph does not declare its inputs and outputs; these are the likely ones."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping

from pbconv.graph.frames import find_frames
from pbconv.graph.nodes import Graph, Node
from pbconv.graph.order import (
    ENTERS,
    EXITS,
    MEASURES,
    MERGES,
    SWITCHES,
    TF1_CONTROL_FLOW,
    reachable,
    sort_nodes,
)
from pbconv.graph.predictions import predictions_first
from pbconv.graph.subgraph import FEEDABLE, PLACEHOLDERS, VARIABLES

Users = Mapping[str, list[str]]

_HOUSEKEEPING_OPS = re.compile(
    r"Save(V2|Slices)?|Restore(V2|Slice)?|ShardedFile\w+|MergeV2Checkpoints|\w*Summary\w*"
    r"|(Resource)?(Sparse)?Apply\w+|IsVariableInitialized|VarIsInitializedOp"
    r"|\w*(Queue|Reader)(Size|Close|Num)\w*|IteratorToStringHandle"
)
_TRAINING_SCOPES = re.compile(
    r"(^|/)(gradients|gradient_tape|zero_fraction|report_uninitialized_\w+)(_\d+)?/"
)
_VARIABLE_OPS = VARIABLES | {"ReadVariableOp"}
_OPTIMIZER_OPS = re.compile(r"(Resource)?(Sparse)?Apply\w+")
_SAVER_SCOPE = re.compile(r"save(_\d+)?/")
_EFFECT_OPS = re.compile(
    r"NoOp|Assert|PrintV2|Abort|ControlTrigger|_(Host)?Send|Assign\w*|\w*Scatter(Nd)?(Update|Sub)"
    r"|ResourceScatter\w+|Destroy\w+|\w*Enqueue\w*|Initialize\w+|LookupTable(Import|Insert)\w*"
    r"|MakeIterator|Stack(Push|Close)\w*|TensorArray(Close|Write|Scatter|Unpack|Split)\w*"
)
_HOLDER_OPS = re.compile(
    r"Const|Placeholder\w*|_Arg|Variable(V2)?|VarHandleOp|TensorArray(V\d)?|\w*HashTable\w*"
    r"|\w*Queue(V2)?|\w*Dataset\w*|TensorListReserve|TensorListFromTensor|EmptyTensorList"
)
_PIPELINE_OPS = re.compile(r"\w*Dequeue\w*|IteratorGetNext\w*|ReaderRead\w*|_Arg")
# Their boxes mean nothing without their classes, scores and count.
_DETECTORS = ("TFLite_Detection_PostProcess", "CombinedNonMaxSuppression")
_LOOPS = ("While", "StatelessWhile")
_PLUMBING = TF1_CONTROL_FLOW - MERGES - EXITS


def likely_inputs(graph: Graph) -> list[str]:
    """The placeholders. Those with a default count only where there are no others."""
    return _placeholders(graph, PLACEHOLDERS) or optional_inputs(graph)


def optional_inputs(graph: Graph) -> list[str]:
    """The placeholders that have a default."""
    return _placeholders(graph, FEEDABLE - PLACEHOLDERS)


def _placeholders(graph: Graph, ops: Container[str]) -> list[str]:
    nodes = graph.nodes.values()
    return [node.name for node in nodes if node.op in ops and not _is_for_saving(node)]


def _is_for_saving(node: Node) -> bool:
    return node.name == "saver_filename" or _SAVER_SCOPE.match(node.name) is not None


def likely_outputs(graph: Graph) -> list[str]:
    """Nodes that nothing uses but savers, optimizers and summaries, less the loose ends."""
    nodes = graph.nodes
    users: dict[str, list[str]] = defaultdict(list)
    for name, node in nodes.items():
        for ref in node.inputs:
            users[ref.node].append(name)

    variables = {name for name, node in nodes.items() if node.op in _VARIABLE_OPS}
    chores = _of_kind(nodes, _HOUSEKEEPING_OPS)
    chores.update(name for name, node in nodes.items() if _is_for_saving(node))
    # Gradients that were kept in a frozen graph are part of its answer.
    training = set(filter(_TRAINING_SCOPES.search, nodes)) if variables else set()
    chores = _downstream(chores | training, users)

    ends = _ends(nodes, users, chores)
    if len(ends) > 1 and any(node.op in ENTERS for node in nodes.values()):
        in_loops = find_frames(sort_nodes(nodes)[0]).visible_in
        ends = [name for name in ends if name not in in_loops] or ends
    if len(ends) > 1:
        sources = _of_kind(nodes, _PIPELINE_OPS).union(_placeholders(graph, FEEDABLE))
        fed = _downstream(sources, users)
        holders = _of_kind(nodes, _HOLDER_OPS)
        awaited = {
            control
            for name, node in nodes.items()
            if node.op != "NoOp" and name not in chores
            for control in node.controls
        }
        ends = [name for name in ends if name not in holders] or ends
        ends = [name for name in ends if name in fed] or ends
        ends = [
            n for n in ends if n not in awaited and not _is_loose(nodes[n], nodes, users)
        ] or ends
    is_training = bool(training or _of_kind(nodes, _OPTIMIZER_OPS))
    if len(ends) > 1 or is_training:
        sources = _of_kind(nodes, _PIPELINE_OPS).union(_placeholders(graph, FEEDABLE))
        ends = predictions_first(nodes, users, sources, chores, ends, is_training)
    return list(dict.fromkeys(end for name in ends for end in _returned(nodes[name], nodes)))


def _ends(nodes: Mapping[str, Node], users: Users, ignored: set[str]) -> list[str]:
    effects = _of_kind(nodes, _EFFECT_OPS)
    return [
        name
        for name, node in nodes.items()
        if ignored.issuperset(users.get(name, ()))
        and name not in ignored
        and name not in effects
        and node.op not in _PLUMBING
    ]


def _is_loose(node: Node, nodes: Mapping[str, Node], users: Users) -> bool:
    """Whether it is of the kinds that TensorFlow's Python API makes and then leaves unused."""
    scope, _, leaf = node.name.rpartition("/")
    if node.op == "Identity" and node.inputs and node.inputs[0].node in nodes:
        source = nodes[node.inputs[0].node]
        if source.op in _LOOPS and source.name == scope:
            # Each loop variable gets an Identity. If one is used, the others are left over.
            return any(users.get(name) or name.rpartition("/")[0] != scope for name in users[scope])
        return leaf in ("pred_id", "read") or source.op in SWITCHES
    if node.op in EXITS:  # Freezing lowers a While, and keeps an Exit for each of its variables.
        return scope.endswith("/exit") and leaf.startswith("_")
    is_argument = node.op == "Pack" and leaf in ("shape", "begin", "size")
    return bool(scope) and (is_argument or node.op in MEASURES)


def _returned(node: Node, nodes: Mapping[str, Node]) -> list[str]:
    if node.op == "_Retval" and node.inputs and node.inputs[0].node in nodes:
        return [str(node.inputs[0])]
    if node.op in _DETECTORS:
        return [node.name, *(f"{node.name}:{port}" for port in (1, 2, 3))]
    return [node.name]


def _of_kind(nodes: Mapping[str, Node], pattern: re.Pattern[str]) -> set[str]:
    ops = {op for op in {node.op for node in nodes.values()} if pattern.fullmatch(op[:100])}
    return {name for name, node in nodes.items() if node.op in ops}


def _downstream(roots: Iterable[str], users: Users) -> set[str]:
    return reachable(roots, lambda name: users.get(name, ()))
