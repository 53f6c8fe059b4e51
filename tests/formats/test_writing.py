import math
import struct

import pytest
from google.protobuf import text_format

from pbconv import PbconvError, read_graph, write_graph
from pbconv.formats.text.printing import Printout
from pbconv.proto.graph_pb2 import GraphDef


def serialized(message):
    return message.SerializeToString(deterministic=True)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["g.pb", "g.pbtxt"])
def test_awkward_values_survive(tmp_path, name):
    graph = GraphDef(versions={})
    node = graph.node.add(name="é: nan\n", op="Const")
    node.attr["z"].f, node.attr["a"].f = math.nan, -math.nan
    node.attr["s"].s = bytes(range(256))
    tensor = node.attr["value"].tensor
    tensor.float_val.extend([-0.0, 1e-45, -math.nan, math.nan, 3.4028234e38, -math.inf, 1 / 3])
    tensor.double_val.extend([5e-324, -0.0, -math.nan, 0.1])
    write_graph(graph, tmp_path / name)
    assert serialized(read_graph(tmp_path / name)) == serialized(graph)


def test_text_is_the_stock_printers(tmp_path):
    graph = read_graph(
        b"node { name: 'a' } node {} version: 3 versions { producer: 1 } library {"
        b"function { signature { name: 'f' } node_def { name: 'b' } ret { key: 'r' value: 'b' } } }"
    )
    write_graph(graph, tmp_path / "g.pbtxt")
    assert (tmp_path / "g.pbtxt").read_bytes() == text_format.MessageToString(graph).encode()


def test_a_nan_payload_is_not_lost_silently(tmp_path):
    graph = GraphDef()
    graph.node.add(name="a").attr["f"].MergeFromString(b"\x25" + struct.pack("<I", 0x7FC00123))
    with pytest.warns(UserWarning, match="payload"):
        write_graph(graph, tmp_path / "g.pbtxt")


def test_a_failure_leaves_the_old_file(tmp_path, monkeypatch):
    (path := tmp_path / "g.pbtxt").write_text("old")
    with pytest.raises(PbconvError, match="expected a GraphDef"):
        write_graph("graph", path)

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Printout, "_print", interrupt)
    with pytest.raises(KeyboardInterrupt):
        write_graph(GraphDef(node=[{"name": "a"}]), path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_name_with_a_nul_is_refused():
    with pytest.raises(PbconvError, match=r"cannot write .* NUL"):
        write_graph(GraphDef(), "a\0.pb")
    with pytest.raises(PbconvError, match=r"cannot read .* NUL"):
        read_graph("a\0.pb")
