"""TF1 control flow: which loop each node is in, and which nodes may be skipped."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from pbconv.base.errors import Diagnostic
from pbconv.graph.nodes import Node
from pbconv.graph.order import (
    ENTERS,
    EXITS,
    NEXT_ITERATIONS,
    TF1_CONTROL_FLOW,
    forward_sources,
)


@dataclass(eq=False)
class Frame:
    """One while loop."""

    name: str
    parent: Frame | None
    depth: int


@dataclass
class Frames:
    running_in: dict[str, Frame] = field(default_factory=dict)
    """The loop of each node that is in one. Its Enter and Exit nodes count as inside."""
    visible_in: dict[str, Frame] = field(default_factory=dict)
    """The loop in which each node's outputs can be used: for an Exit, the one around its own."""
    conditional: set[str] = field(default_factory=set)
    """Nodes at or after a control flow op, whose outputs may be dead."""
    problems: list[Diagnostic] = field(default_factory=list)


def find_frames(nodes: Mapping[str, Node]) -> Frames:
    """`nodes` must be sorted."""
    frames = Frames()
    if not any(node.op in TF1_CONTROL_FLOW for node in nodes.values()):
        return frames
    children: dict[tuple[Frame | None, str], Frame] = {}
    for name, node in nodes.items():
        sources = [source for source in forward_sources(node, nodes) if source in nodes]
        if node.op in TF1_CONTROL_FLOW or not frames.conditional.isdisjoint(sources):
            frames.conditional.add(name)
        frame = frames.visible_in.get(sources[0]) if sources else None
        if node.op in ENTERS:
            key = (frame, str(node.attrs.get("frame_name")))
            frame = children.setdefault(key, Frame(key[1], frame, frame.depth + 1 if frame else 1))
        if frame:
            frames.running_in[name] = frame
            if visible := frame.parent if node.op in EXITS else frame:
                frames.visible_in[name] = visible
        elif node.op in EXITS or node.op in NEXT_ITERATIONS:
            frames.problems.append(node.problem("frame", "it is in no loop: no Enter leads to it"))
    for node in nodes.values():
        _check_one_frame(node, nodes, frames)
    return frames


def _check_one_frame(node: Node, nodes: Mapping[str, Node], frames: Frames) -> None:
    found = {frames.visible_in.get(source): source for source in node.sources() if source in nodes}
    if len(found) > 1:
        places = [
            f"{source} is in " + (f"loop frame {frame.name!r}" if frame else "no loop")
            for frame, source in found.items()
        ]
        message = f"its inputs must be in one frame, but {' and '.join(places)}"
        frames.problems.append(node.problem("frame", message))
