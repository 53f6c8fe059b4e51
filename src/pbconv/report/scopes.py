"""Gathering nodes into boxes by their name scopes."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pbconv.analysis.dataflow import Dataflow
from pbconv.graph import Node

Path = tuple[str, ...]
"""The parts of a name, each with the separator after it."""

_MOST_BOXES = 40
_FEW_BOXES = 5
_WRAPPER_SHARE = 0.9
_DEEPEST = 24
# Keras has no scope for a block, but names its layers block_3_expand or conv2_block1_out.
_PART = re.compile(r"[^/]*?\d[a-z]?_(?=[A-Za-z])|[^/]*/|[^/]+")
_FOLLOWERS = re.compile(
    r"BiasAdd|Add(V2)?|Sub|Mul|Neg|Relu6?|LeakyRelu|[ES]e?lu|Sigmoid|Tanh|FusedBatchNorm(V\d)?"
    r"|Maximum|Minimum|Squeeze|Reshape|Switch|Merge"
)


@dataclass(eq=False)
class Box:
    scope: Path
    name: str
    nodes: list[Node]

    @property
    def path(self) -> str:
        return "".join(self.scope) + self.name


def gather(flow: Dataflow, depth: int | None) -> list[Box]:
    """Open `depth` levels of scopes, or else as many as fit."""
    parts = _split([name for name in flow.nodes if name not in flow.inputs])
    paths = _levels(parts, _WRAPPER_SHARE)
    if flow.marked is not None or depth is not None:
        return _at_depth(flow, paths, depth or _DEEPEST + 1)
    boxes = _joined(flow, _at_depth(flow, paths, 1))
    if len(boxes) > _MOST_BOXES:
        paths = _levels(parts, 1)
        boxes = _joined(flow, _at_depth(flow, paths, 1))
    for level in range(2, max(map(len, paths.values()), default=0) + 1):
        finer = _joined(flow, _at_depth(flow, paths, level))
        if len(finer) > _MOST_BOXES * (3 if len(boxes) < _FEW_BOXES else 1):
            break
        boxes = finer
    return boxes


def _split(names: Sequence[str]) -> dict[str, Path]:
    """A node that has the name of a scope belongs in that scope."""
    scopes = {name.rpartition("/")[0] for name in names}
    split = {}
    for name in names:
        text = f"{name}/{name.rpartition('/')[2]}" if name in scopes else name
        parts = _PART.findall(text[:500])[:_DEEPEST][:-1]
        split[name] = (*parts, text[sum(map(len, parts)) :])
    return split


def _levels(split: Mapping[str, Path], wrapper_share: float) -> dict[str, Path]:
    """A scope counts as a level only if it has several children, and does not wrap the model."""
    sizes = Counter(parts[:end] for parts in split.values() for end in range(len(parts) + 1))
    paths = {}
    for name, parts in split.items():
        levels, start = [], 0
        for end in range(1, len(parts)):
            if sizes[parts[: end + 1]] < sizes[parts[:end]] < wrapper_share * len(split):
                levels.append("".join(parts[start:end]))
                start = end
        paths[name] = (*levels, "".join(parts[start:]))
    return paths


def _at_depth(flow: Dataflow, paths: Mapping[str, Path], depth: int) -> list[Box]:
    boxes: dict[object, Box] = {}
    for name, node in flow.nodes.items():
        path = paths.get(name, (name,))
        is_hidden = len(path) > depth and name != flow.marked
        *scope, last = path = path[:depth] if is_hidden else path
        box = boxes.setdefault(path if is_hidden else name, Box(tuple(scope), last, []))
        box.nodes.append(node)
    return list(boxes.values())


def _joined(flow: Dataflow, boxes: list[Box]) -> list[Box]:
    """A bias, normalization or activation joins the box before it, if it is all that follows."""
    box_of = {node.name: box for box in boxes for node in box.nodes}
    before, after = defaultdict(set), defaultdict(set)
    for box in boxes:
        for node in box.nodes:
            for ref in node.inputs:
                if (source := box_of.get(ref.node, box)) is not box:
                    before[box].add(source)
                    after[source].add(box)
    ends = {box_of[ref.node] for ref in flow.outputs.values()}
    joined: dict[Box, Box] = {}
    for box in boxes:
        joined[box] = box
        if len(before[box]) != 1 or not all(_FOLLOWERS.fullmatch(n.op[:30]) for n in box.nodes):
            continue
        (source,) = before[box]
        is_open = source in joined and source not in ends and len(after[source]) == 1
        if is_open and source.scope == box.scope and source.nodes[0].name not in flow.inputs:
            joined[box] = joined[source]
            joined[box].nodes += box.nodes
            if source is joined[box] and not source.name.endswith(("/", "_")):
                source.name = source.name[: source.name.rfind("/") + 1] or source.name
    return list(dict.fromkeys(joined.values()))
