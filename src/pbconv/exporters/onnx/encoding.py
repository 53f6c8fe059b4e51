"""A finished graph as ONNX's messages. Large constants are left out, for `saving` to stream."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pbconv.base import dtypes
from pbconv.base.dtypes import Array, DType
from pbconv.base.errors import UnsupportedError
from pbconv.base.shapes import Shape
from pbconv.base.version import __version__
from pbconv.exporters.onnx.kernels import element_type
from pbconv.exporters.onnx.tape import SMALL, OnnxGraph, OnnxValue, Step
from pbconv.graph.fresh_names import Names
from pbconv.proto import onnx_pb2 as onnx

ML_OPS = frozenset(["LabelEncoder"])
_ML_DOMAIN, _ML_OPSET = "ai.onnx.ml", 2


def empty_model(opset: int) -> onnx.ModelProto:
    model = onnx.ModelProto(producer_name="pbconv", producer_version=__version__)
    model.opset_import.add(domain="", version=opset)
    # The version that came with the opset, as far as 10, which has all that pbconv writes.
    model.ir_version = 6 + sum(opset >= first for first in (12, 15, 19, 21))
    return model


class _Names(Names):
    def new(self, stem: str) -> str:
        return super().new(stem.encode(errors="backslashreplace").decode())


class Encoder:
    def __init__(
        self, main: OnnxGraph, inputs: Sequence[str], outputs: Sequence[str], opset: int
    ) -> None:
        self.weights: dict[str, OnnxValue] = {}
        """The large constants. They belong in the main graph."""
        self._tensors, self._nodes = _Names(()), _Names(())
        ends = zip((*main.inputs, *main.outputs), (*inputs, *outputs))
        self._names = {value: self._tensors.new(name) for value, name in ends}
        self.model = empty_model(opset)
        if any(step.op in ML_OPS for body in main.nested() for step in body.steps):
            self.model.opset_import.add(domain=_ML_DOMAIN, version=_ML_OPSET)
        self._graph(main, self.model.graph, "main")

    def _graph(self, body: OnnxGraph, graph: onnx.GraphProto, name: str) -> None:
        graph.name = name
        is_main = name == "main"
        for value in body.inputs:
            if not is_main:
                self._names[value] = self._tensors.new(f"{name}/input")
            graph.input.append(
                described(self._names[value], value.dtype, value.shape, value.is_sequence)
            )
        constants: dict[OnnxValue, str] = {}
        for step in body.steps:
            inputs = [self._input(x, graph, constants) if x else "" for x in step.inputs]
            self._node(step, graph.node.add(input=inputs))
        for value in body.outputs:
            # A branch that never runs may be typed wrongly, so ONNX is told little about it.
            shape = value.shape if is_main else None
            graph.output.append(
                described(self._names[value], value.dtype, shape, value.is_sequence)
            )

    def _input(
        self, value: OnnxValue, graph: onnx.GraphProto, constants: dict[OnnxValue, str]
    ) -> str:
        """A small constant is in each graph that reads it, where shape inference can see it."""
        if value in self._names or value.array is None:
            return self._names[value]
        if value.array.size > SMALL and value.dtype is not dtypes.STRING:
            name = self._names[value] = self._tensors.new(value.name or "weights")
            self.weights[name] = value
            return name
        if value not in constants:
            constants[value] = self._tensors.new("constant")
            graph.initializer.append(_tensor(constants[value], value, value.array))
        return constants[value]

    def _node(self, step: Step, node: onnx.NodeProto) -> None:
        node.op_type, node.name = step.op, self._nodes.new(step.name)
        if step.op in ML_OPS:
            node.domain = _ML_DOMAIN
        for port, value in enumerate(step.outputs):
            if value not in self._names:
                self._names[value] = self._tensors.new(f"{node.name}:{port}")
            node.output.append(self._names[value])
        for name, attr in step.attrs.items():
            if isinstance(attr, OnnxGraph):
                graph = node.attribute.add(name=name, type=onnx.AttributeProto.GRAPH).g
                self._graph(attr, graph, f"{node.name}/{name}")
            else:
                node.attribute.append(_attribute(name, attr))


def _attribute(name: str, value: Any) -> onnx.AttributeProto:
    items = value if isinstance(value, tuple) else (value,)
    _check_text(items)
    kinds = onnx.AttributeProto
    if isinstance(value, tuple):
        if value and isinstance(value[0], bytes):
            return kinds(name=name, type=kinds.STRINGS, strings=value)
        return kinds(name=name, type=kinds.INTS, ints=value)
    if isinstance(value, str | bytes):
        text = value.encode() if isinstance(value, str) else value
        return kinds(name=name, type=kinds.STRING, s=text)
    if isinstance(value, float):
        return kinds(name=name, type=kinds.FLOAT, f=value)
    return kinds(name=name, type=kinds.INT, i=value)


def described(
    name: str, dtype: DType, shape: Shape, is_sequence: bool = False
) -> onnx.ValueInfoProto:
    info = onnx.ValueInfoProto(name=name)
    tensor = (info.type.sequence_type.elem_type if is_sequence else info.type).tensor_type
    tensor.elem_type = element_type(dtype)
    if shape is not None:
        tensor.shape.SetInParent()
        for size in shape:
            tensor.shape.dim.add(dim_value=size)
    return info


def tensor_header(name: str, value: OnnxValue) -> onnx.TensorProto:
    assert value.array is not None
    dims = value.array.shape
    return onnx.TensorProto(name=name, data_type=element_type(value.dtype), dims=dims)


def _tensor(name: str, value: OnnxValue, array: Array) -> onnx.TensorProto:
    tensor = tensor_header(name, value)
    if value.dtype is dtypes.STRING:
        _check_text(texts := array.reshape(-1).tolist())
        tensor.string_data.extend(texts)
    else:
        tensor.raw_data = array.tobytes()
    return tensor


def _check_text(items: Sequence[Any]) -> None:
    for item in items:
        try:
            if isinstance(item, bytes):
                item.decode()
        except UnicodeDecodeError:
            raise UnsupportedError(f"ONNX's strings are UTF-8, and {item[:40]!r} is not") from None
