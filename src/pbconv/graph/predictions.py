"""Telling a graph's predictions from its losses, metrics and statistics."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping

from pbconv.graph.attrs import Tensor
from pbconv.graph.nodes import Node
from pbconv.graph.order import MEASURES, ancestors, reachable
from pbconv.graph.subgraph import VARIABLES

_PRODUCTS = re.compile(r"\w*(MatMul|Conv\d|Conv2d|Gather|Einsum|BatchNorm|LSTM|GRU)\w*")
_SCORES = (
    *("SoftmaxCrossEntropyWithLogits", "SparseSoftmaxCrossEntropyWithLogits"),
    *("InTopK", "InTopKV2", "CTCLoss", "CTCLossV2"),
)
_DIFFERENCES = ("Sub", "SquaredDifference")
_COMPARISONS = (*_DIFFERENCES, "Mul", "Equal", "NotEqual")
_REDUCTIONS = ("Mean", "Sum", "Max", "Min", "All", "Any")
# What losses and metrics do to a prediction before they compare it.
_WRAPPERS = (
    *("Reshape", "ArgMax", "Log", "LogSoftmax", "Cast", "Identity", "Squeeze", "Round", "Greater"),
    *("Neg", "Transpose", "Minimum", "Maximum", "ClipByValue"),
)
# A node with any other name is one that someone meant to fetch.
_AUTOMATIC_NAMES = re.compile(
    "|".join(_WRAPPERS)
    + r"|Exit|strided_slice|concat|stack|clip_by_value|add|sub|To(Float|Int|Double)",
    re.IGNORECASE,
)
_SHIFTS = ("Add", "AddV2", "Sub")


def predictions_first(
    nodes: Mapping[str, Node],
    users: Mapping[str, list[str]],
    sources: set[str],
    chores: set[str],
    ends: list[str],
    is_training: bool,
) -> list[str]:
    """Of a training graph's ends, only the predictions, if they can be told.

    A frozen graph holds what someone chose to keep, so there the others only come last.
    """

    def after(roots: Iterable[str]) -> set[str]:
        """What depends on their values, and is no chore."""

        def takers(name: str) -> list[str]:
            found = users.get(name, ())
            return [user for user in found if user not in chores and nodes[user].op not in MEASURES]

        return reachable(roots, takers)

    fed = after(sources)
    trained = after(name for name, node in nodes.items() if node.op in VARIABLES) - fed
    layers = {name for name in fed if _is_layer(nodes[name], fed, trained)}
    learned = after(layers)
    # Batch statistics and masks also occur within a network.
    inner = ancestors(nodes, layers)
    scores = after(name for name in fed - inner if _sums_up(nodes[name], nodes))
    if not is_training:
        return sorted(ends, key=lambda name: name in scores)

    scored = ancestors(nodes, scores)
    labels = fed - learned
    compared = {}
    for name, node in nodes.items():
        is_comparison = node.op in _COMPARISONS or node.op in _SCORES
        is_scored = name in scored or node.op == "SquaredDifference"
        if is_comparison and is_scored and name not in inner and name not in chores:
            operands = [ref.node for ref in node.inputs]
            if not labels.isdisjoint(operands):
                compared[name] = [operand for operand in operands if operand in learned]
    # A denoiser takes its estimate from its own input, and only that difference is judged.
    differences = {name for name in compared if nodes[name].op in _DIFFERENCES}
    before_others = ancestors(nodes, [ref.node for n in differences for ref in nodes[n].inputs])
    for name in differences:
        takes_input = any(ref.node in inner and ref.node in labels for ref in nodes[name].inputs)
        if takes_input and name in before_others:
            del compared[name]
    judged = after(compared)
    best = [name for name in ends if name in learned and name not in scores]
    best = [name for name in best if name not in judged] or best
    guesses = [guess for found in compared.values() for guess in found if guess not in judged]
    unwrapped = [_unwrapped(name, nodes, learned) for name in guesses]
    # A recurrent layer leaves its last state lying about.
    before_layers = ancestors(nodes, [ref.node for n in layers for ref in nodes[n].inputs])
    final = after(layers - before_layers)
    if unwrapped:
        best = [name for name in best if name in final or not _is_unnamed(name)]
    elif not best:
        unwrapped = _forgeries(nodes, layers, labels, learned)
    # The logits add nothing to a Softmax that hangs on them.
    known = ancestors(nodes, [name for name in best if nodes[name].op != "ArgMax"])
    return [name for name in unwrapped if name not in known] + best or ends


def _is_layer(node: Node, fed: set[str], trained: set[str]) -> bool:
    others = [ref.node for ref in node.inputs if ref.node not in fed]
    if trained:
        is_product = node.op == "Mul" or _PRODUCTS.fullmatch(node.op[:100])
        return bool(is_product) and not trained.isdisjoint(others)
    return bool(others and _PRODUCTS.fullmatch(node.op[:100]))


def _sums_up(node: Node, nodes: Mapping[str, Node]) -> bool:
    """Whether it is a loss, or reduces over the batch."""
    if node.op == "L2Loss" or node.op in _SCORES:
        return True
    axes = nodes.get(node.inputs[-1].node) if node.op in _REDUCTIONS and node.inputs else None
    if axes is None:
        return False
    value = axes.attrs.get("value")
    if isinstance(value, Tensor) and len(value.shape) < 2 and not value.fault():
        return value.shape < (10,) and 0 in value.array().reshape(-1).tolist()
    return axes.op == "Range"


def _unwrapped(name: str, nodes: Mapping[str, Node], learned: set[str]) -> str:
    seen = {name}
    while True:
        node = nodes[name]
        sources = [ref.node for ref in node.inputs if ref.node in learned]
        others = [nodes.get(ref.node) for ref in node.inputs if ref.node not in learned]
        is_shift = node.op in _SHIFTS and all(map(_is_scalar, others))
        is_wrapper = is_shift or node.op in _WRAPPERS
        if not (is_wrapper and _is_unnamed(name)) or len(sources) != 1 or sources[0] in seen:
            return name
        seen.add(name := sources[0])


def _forgeries(
    nodes: Mapping[str, Node], layers: set[str], data: set[str], learned: set[str]
) -> list[str]:
    """A GAN's result goes into the same weights as the real data does."""
    operands: dict[str, list[str]] = defaultdict(list)
    for node in map(nodes.__getitem__, sorted(layers)):
        if len(node.inputs) == 2 and (weight := nodes.get(node.inputs[1].node)):
            is_read = weight.op in ("Identity", "ReadVariableOp") and weight.inputs
            operands[weight.inputs[0].node if is_read else weight.name].append(node.inputs[0].node)
    shared = [names for names in operands.values() if not data.isdisjoint(names)]
    return [
        _unwrapped(name, nodes, learned) for names in shared for name in names if name in learned
    ]


def _is_unnamed(name: str) -> bool:
    return bool(_AUTOMATIC_NAMES.match(name.rpartition("/")[2]))


def _is_scalar(node: Node | None) -> bool:
    value = node and node.attrs.get("value")
    return isinstance(value, Tensor) and not value.shape
