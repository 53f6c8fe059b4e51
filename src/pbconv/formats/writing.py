"""Writing a graph file."""

from pathlib import Path

from pbconv.proto.graph_pb2 import GraphDef


def write_graph(graph: GraphDef, path: Path) -> None:
    Path(path).write_bytes(graph.SerializeToString(deterministic=True))
