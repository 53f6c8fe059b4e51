"""Writing the graph after a pass as pbtxt, for someone who is debugging the passes."""

from __future__ import annotations

import itertools
import math
import re
from pathlib import Path
from typing import Any

from pbconv.base.dtypes import DType
from pbconv.formats.graphdef import encode_graph
from pbconv.formats.writing import write_text
from pbconv.graph import FuncRef, Function, Graph, Node, ShapeAttr, Tensor

_MOST_VALUES = 1024
_ATTR_TYPES = (str, int, float, tuple, DType, Tensor, ShapeAttr, FuncRef)
_numbers = itertools.count()


def dump(function: Function, pass_name: str, folder: str) -> None:
    """Write `folder/0007-FUNCTION-PASS.pbtxt`. The functions that it calls get their own files."""
    nodes = {name: _printable(node) for name, node in function.body.nodes.items()}
    label = re.sub(r"\W", "_", function.name[-64:], flags=re.ASCII) or "main"
    Path(folder).mkdir(parents=True, exist_ok=True)
    path = Path(folder, f"{next(_numbers):04}-{label}-{pass_name}.pbtxt")
    write_text(encode_graph(Graph(nodes, producer=function.body.producer)), path)


def _printable(node: Node) -> Node:
    """Weights and handles become placeholders, and a tuned kernel becomes its label."""
    if node.op == "Const":
        value = node.attrs["value"]
        if value.dtype.kind == "handle" or math.prod(value.shape) > _MOST_VALUES:
            attrs = {"dtype": value.dtype, "shape": ShapeAttr(value.shape)}
            return node.replace(op="Placeholder", attrs=attrs)
    return node.replace(attrs={name: _attr(value) for name, value in node.attrs.items()})


def _attr(value: Any) -> Any:
    if isinstance(value, _ATTR_TYPES):
        return value
    return getattr(value, "label", type(value).__name__)
