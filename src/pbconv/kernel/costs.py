"""Ways to count an op's floating-point operations. A multiply-add counts as two.

Each takes a node and the shapes of its inputs and outputs, and gives None where they do not tell.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from pbconv.base import shapes
from pbconv.base.dtypes import DType
from pbconv.base.shapes import Dim, Shape
from pbconv.graph import Node

Shapes = Sequence[Shape]
Cost = Callable[[Node, Shapes, Shapes], Dim]


def free(_: Node, inputs: Shapes, outputs: Shapes) -> Dim:
    return 0


def per_output(node: Node, _: Shapes, outputs: Shapes) -> Dim:
    return _size(outputs[0]) if _is_floating(node) else 0


def per_input(operations: int) -> Cost:
    """So many operations for each element of the first input."""

    def cost(node: Node, inputs: Shapes, _: Shapes) -> Dim:
        return _product(operations, _size(inputs[0])) if _is_floating(node) else 0

    return cost


def convolution(_: Node, inputs: Shapes, outputs: Shapes) -> Dim:
    return _product(2, _size(outputs[0]), _size(inputs[1], stop=-1))


def depthwise(_: Node, inputs: Shapes, outputs: Shapes) -> Dim:
    return _product(2, _size(outputs[0]), _size(inputs[1], stop=2))


def transposed_convolution(_: Node, inputs: Shapes, outputs: Shapes) -> Dim:
    return _product(2, _size(inputs[2]), _size(inputs[1], stop=-1))


def matmul(node: Node, inputs: Shapes, outputs: Shapes) -> Dim:
    flip_a = node.attrs.get("transpose_a") or node.attrs.get("adj_x")
    flip_b = node.attrs.get("transpose_b") or node.attrs.get("adj_y")
    a, b = (shape or (None, None) for shape in inputs[:2])
    return _product(2, _size(outputs[0]), a[-2 if flip_a else -1] or b[-1 if flip_b else -2])


def einsum(node: Node, inputs: Shapes, outputs: Shapes) -> Dim:
    terms, _, result = node.attrs["equation"].replace(" ", "").partition("->")
    summed: dict[str, Dim] = {}
    for term, shape in zip(terms.split(","), inputs):
        if shape is None:
            return None
        before, _, after = term.partition("...")
        for label, dim in [*zip(before, shape), *zip(after[::-1], shape[::-1])]:
            if label not in result:
                summed[label] = summed.get(label) or dim
    return _product(len(inputs), _size(outputs[0]), *summed.values())


def pool(node: Node, _: Shapes, outputs: Shapes) -> Dim:
    return _product(_size(outputs[0]), *node.attrs["ksize"])


def lstm(node: Node, inputs: Shapes, _: Shapes) -> Dim:
    first = 0 if node.op == "LSTMBlockCell" else 1
    return _product(2, _size(inputs[first], stop=-1), _size(inputs[first + 3]))


def _is_floating(node: Node) -> bool:
    dtype = node.attrs.get("T")
    return isinstance(dtype, DType) and dtype.kind in ("float", "complex")


def _product(*factors: Dim) -> Dim:
    return shapes.size(factors)


def _size(shape: Shape, start: int | None = None, stop: int | None = None) -> Dim:
    return None if shape is None else shapes.size(shape[start:stop])
