"""A training graph takes its data from iterators and queues. To run it, feed what they give."""

from __future__ import annotations

from collections.abc import Mapping

from pbconv.base.shapes import Shape
from pbconv.graph import Graph, Node, Ref, ShapeAttr

_ENDS = ("IteratorGetNext", "IteratorGetNextSync")
_BATCH_DEQUEUES = (
    "QueueDequeueMany",
    "QueueDequeueManyV2",
    "QueueDequeueUpTo",
    "QueueDequeueUpToV2",
)
_DEQUEUES = ("QueueDequeue", "QueueDequeueV2", *_BATCH_DEQUEUES)
_CHOOSERS = ("IteratorFromStringHandle", "IteratorFromStringHandleV2")


def is_piped(node: Node) -> bool:
    """A graph that TensorFlow has dumped from a function has arguments in the same role."""
    return node.op in _ENDS or node.op in _DEQUEUES or node.op == "_Arg"


def takes_from_pipeline(node: Node, graph: Graph) -> bool:
    """Whether it is a placeholder whose default is a pipeline's, so that it has to be fed."""
    if node.op != "PlaceholderWithDefault" or not node.inputs:
        return False
    source = graph.nodes.get(node.inputs[0].node)
    return source is not None and is_piped(source)


def with_pipelines(graph: Graph, placeholders: list[str]) -> list[str]:
    """The inputs: what the pipelines give, in the place of the handles that choose one."""
    ends = {name for name, node in graph.nodes.items() if is_piped(node)}
    if not ends:
        return placeholders
    piped: dict[str, None] = {}
    handles: set[str] = set()
    for name, node in graph.nodes.items():
        if takes_from_pipeline(node, graph):
            piped[name] = None
        elif node.op in _CHOOSERS or name in ends:
            handles.update(ref.node for ref in node.inputs)
        else:
            piped |= {str(ref): None for ref in node.inputs if ref.node in ends}
    return [*piped, *(name for name in placeholders if name not in handles and name not in piped)]


def piped_shape(nodes: Mapping[str, Node], ref: Ref) -> Shape:
    """What the pipeline declares of the tensor."""
    node = nodes[ref.node]
    if node.op in _ENDS:
        return listed_shape(node, "output_shapes", ref.port)
    queue = nodes.get(node.inputs[0].node) if node.inputs else None
    item = listed_shape(queue, "shapes", ref.port) if queue else None
    return (None, *item) if node.op in _BATCH_DEQUEUES and item is not None else item


def listed_shape(node: Node, attr: str, port: int) -> Shape:
    """From an attr with a shape for each output, which has not been validated."""
    listed = node.attrs.get(attr)
    if not isinstance(listed, tuple) or port >= len(listed):
        return None
    dims = listed[port].dims if isinstance(listed[port], ShapeAttr) else None
    return None if dims is None or any(dim is not None and dim < 0 for dim in dims) else dims
