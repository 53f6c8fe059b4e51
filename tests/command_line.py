"""Running the command line in tests, and writing small graphs for it."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import numpy as np
from click.testing import CliRunner, Result

from pbconv.base import dtypes
from pbconv.cli import main
from pbconv.formats.tensors import encode_shape, encode_tensor
from pbconv.graph import Tensor
from pbconv.proto.graph_pb2 import GraphDef

DIGITS = Path(__file__).parent.parent / "testdata" / "digits"
MODEL = DIGITS / "model.pbtxt"


def invoke(*args: object, code: int = 0) -> Result:
    result = CliRunner().invoke(main, list(map(str, args)))
    assert result.exit_code == code, result.output
    return result


def as_json(*args: object, code: int = 0) -> Any:
    return json.loads(invoke(*args, "--json", code=code).stdout)


def refusal(*args: object, code: int = 1) -> str:
    return invoke(*args, code=code).stderr


class Builder:
    """Each method adds a node and gives its name. The normalizer infers `T` and `N`."""

    def __init__(self) -> None:
        self.graph = GraphDef()
        self.graph.versions.producer = 1000

    def input(self, name: str, shape: Any = None, dtype: str = "float32") -> str:
        node = self.graph.node.add(name=name, op="Placeholder")
        node.attr["dtype"].type = dtypes.BY_NAME[dtype].enum
        encode_shape(shape, node.attr["shape"].shape)
        return name

    def const(self, name: str, value: Any, dtype: str = "float32") -> str:
        node = self.graph.node.add(name=name, op="Const")
        node.attr["dtype"].type = dtypes.BY_NAME[dtype].enum
        encode_tensor(Tensor(np.array(value, dtype)), node.attr["value"].tensor)
        return name

    def op(self, name: str, op: str, *inputs: str, **attrs: Any) -> str:
        node = self.graph.node.add(name=name, op=op, input=inputs)
        for key, value in attrs.items():
            if isinstance(value, list):
                node.attr[key].list.i.extend(value)
            elif isinstance(value, bool):
                node.attr[key].b = value
            else:
                node.attr[key].s = value.encode()
        return name

    def write(self, folder: Path) -> Path:
        (path := folder / "graph.pb").write_bytes(self.graph.SerializeToString())
        return path


def echo_graph(folder: Path, shape: Any = None, dtype: str = "float32") -> Path:
    """Its output y is its input x."""
    builder = Builder()
    builder.op("y", "Identity", builder.input("x", shape, dtype))
    return builder.write(folder)


CALLING_GRAPH = """
node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } }
       attr { key: "shape" value { shape { dim { size: -1 } dim { size: 3 } } } } }
node { name: "first" op: "twice" input: "x" }
node { name: "second" op: "twice" input: "first" }
library { function {
  signature { name: "twice" input_arg { name: "a" type: DT_FLOAT }
              output_arg { name: "b" type: DT_FLOAT } }
  node_def { name: "sum" op: "AddV2" input: "a" input: "a"
             attr { key: "T" value { type: DT_FLOAT } } }
  ret { key: "b" value: "sum:z:0" }
} }
"""


def calling_graph(folder: Path) -> Path:
    (path := folder / "calls.pbtxt").write_text(CALLING_GRAPH)
    return path
