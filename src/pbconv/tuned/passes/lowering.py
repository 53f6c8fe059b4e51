"""Float32 ops as tuned layers of one step each. `fusion` then joins them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pbconv.base import dtypes, shapes
from pbconv.base.dtypes import Array
from pbconv.graph import Node, Ref
from pbconv.passes.editor import FUSED, Editor, as_identity, rule
from pbconv.passes.simplify.affine import BATCH_NORMS, batch_norm_terms
from pbconv.schema.window import window_of
from pbconv.tuned import stages
from pbconv.tuned.convolution import Convolution
from pbconv.tuned.dense import Average, Dense
from pbconv.tuned.layer import Layer
from pbconv.tuned.stages import Stage, with_constant

_UNARY: dict[str, tuple[Stage, ...]] = {
    "Relu": (stages.RELU,),
    "Relu6": (Stage(stages.relu6),),
    "Sigmoid": (Stage(stages.sigmoid),),
    "Tanh": (Stage(np.tanh),),
    "Neg": (with_constant(np.multiply, -1),),
    "Abs": (Stage(np.absolute),),
    "Square": (Stage(np.square),),
    "Sqrt": (Stage(np.sqrt),),
    "Exp": (Stage(np.exp),),
}
# How to compute the op from its first operand, and from its second.
_BINARY: dict[str, tuple[Callable[..., Any], Callable[..., Any] | None]] = {
    **dict.fromkeys(("Add", "AddV2", "BiasAdd"), (np.add, np.add)),
    "Sub": (np.subtract, stages.subtract_from),
    "Mul": (np.multiply, np.multiply),
    "RealDiv": (np.divide, None),
    "Maximum": (np.maximum, np.maximum),
    "Minimum": (np.minimum, np.minimum),
}
_LEAST_VALUES = 2**12
_MOST_MEAN_TERMS = 2**16


def as_layer(node: Node, layer: Layer, inputs: Sequence[Ref]) -> Node:
    return node.replace(op=FUSED, inputs=tuple(inputs), attrs={"kernel": layer})


def is_tunable(node: Node, editor: Editor) -> bool:
    """Whether it works channels-last on plain float32 tensors."""
    return (
        node.attrs.get("T") is dtypes.FLOAT32
        and not node.attrs.get("data_format", "").startswith("NC")
        and not any(editor.fact(ref).is_ref for ref in node.inputs)
    )


def layer_before(ref: Ref, editor: Editor) -> tuple[Node, Layer] | None:
    """The layer that makes `ref` for one use alone."""
    source = editor.absorbable(ref, FUSED)
    layer = source and source.attrs["kernel"]
    return (source, layer) if source and isinstance(layer, Layer) else None


def _is_worth_it(x: Ref, editor: Editor) -> bool:
    """On a small tensor, NumPy's own call is quicker than a layer of its own."""
    size = shapes.size(editor.fact(x).shape)
    return size is None or size >= _LEAST_VALUES or bool(layer_before(x, editor))


def _weights(node: Node, editor: Editor, rank: int) -> Array | None:
    """The second input, if it is constant and has been checked against the first's channels."""
    shape = editor.fact(node.inputs[0]).shape
    if not is_tunable(node, editor) or not shape or not shape[-1]:
        return None
    weights = editor.constant(node.inputs[1])
    return weights if weights is not None and weights.ndim == rank and weights.size else None


@rule("Conv2D", "DepthwiseConv2dNative")
def lower_convolutions(node: Node, editor: Editor) -> Node | None:
    filters = _weights(node, editor, 4)
    if filters is None:
        return None
    channels = (editor.fact(node.inputs[0]).shape or ())[-1]
    if node.op == "Conv2D" and filters.shape[2] == channels:
        pass
    elif sorted(filters.shape[2:]) == [1, channels]:
        filters = filters.reshape(*filters.shape[:2], -1)
    else:
        return None
    product = Convolution(_for_blas(filters), window_of(node.op, node.attrs))
    return as_layer(node, Layer(node.op, product), node.inputs[:1])


@rule("MatMul", "BatchMatMulV2")
def lower_matrix_products(node: Node, editor: Editor) -> Node | None:
    attrs = node.attrs
    flips = ("transpose_a", "transpose_b") if node.op == "MatMul" else ("adj_x", "adj_y")
    if attrs[flips[0]] or (weights := _weights(node, editor, 2)) is None:
        return None
    if attrs[flips[1]] and editor.uses(node.inputs[1]) == 1:  # Shared weights are not copied.
        weights = _for_blas(weights.T)
    else:
        weights = _for_blas(weights).T if attrs[flips[1]] else _for_blas(weights)
    return as_layer(node, Layer(node.op, Dense(weights)), node.inputs[:1])


def _for_blas(weights: Array) -> Array:
    return np.require(weights, requirements=["C_CONTIGUOUS", "ALIGNED"])


@rule("Mean")
def lower_means(node: Node, editor: Editor) -> Node | None:
    shape, given = editor.fact(node.inputs[0]).shape, editor.fact(node.inputs[1]).value
    if not is_tunable(node, editor) or not shape or given is None or not given.size:
        return None
    axes = set((given % len(shape)).ravel().tolist())
    span = slice(min(axes), max(axes) + 1)
    count = shapes.size(shape[span])
    # BLAS adds up in a row, which loses more than NumPy's pairwise sum over very many terms.
    if not span.start or len(shape[span]) != len(axes) or not 0 < (count or 0) <= _MOST_MEAN_TERMS:
        return None
    return as_layer(node, Layer(node.op, Average(span, node.attrs["keep_dims"])), node.inputs[:1])


@rule(*_UNARY, "LeakyRelu")
def lower_activations(node: Node, editor: Editor) -> Node | None:
    if not is_tunable(node, editor) or not 0 < node.attrs.get("alpha", 1) <= 1:
        return None
    if not _is_worth_it(node.inputs[0], editor):
        return None
    found = _UNARY.get(node.op) or (with_constant(stages.leaky, node.attrs["alpha"]),)
    return as_layer(node, Layer(node.op, stages=found), node.inputs)


@rule(*BATCH_NORMS)
def lower_batch_norms(node: Node, editor: Editor) -> Node | None:
    shape = editor.fact(node.inputs[0]).shape
    if not is_tunable(node, editor) or not shape or not shape[-1]:
        return None
    if not (terms := batch_norm_terms(node, editor)):
        return None
    layer = Layer(node.op, stages=tuple(map(with_constant, (np.multiply, np.add), terms)))
    single = node.replace(dtypes=(dtypes.FLOAT32,))
    result = editor.add_node(as_layer(single, layer, node.inputs[:1]), editor.fact(Ref(node.name)))
    return as_identity(node, [result, *node.inputs[-1:] * (len(node.dtypes or ()) - 1)])


@rule(*_BINARY)
def lower_arithmetic(node: Node, editor: Editor) -> Node | None:
    result = editor.fact(Ref(node.name)).shape
    if not is_tunable(node, editor) or not result:
        return None
    options = []
    for (x, other), function in zip((node.inputs, node.inputs[::-1]), _BINARY[node.op]):
        if function is None or editor.fact(x).shape != result or not _is_worth_it(x, editor):
            continue
        if (values := repeating(other, result, editor)) is not None:
            if function is np.subtract:
                function, values = np.add, -values
            return as_layer(node, Layer(node.op, stages=(with_constant(function, values),)), [x])
        if shapes.is_static(result) and shapes.is_static(editor.fact(other).shape):
            layer = Layer(node.op, stages=(Stage(function, takes_input=True),))
            options.append(as_layer(node, layer, [x, other]))
    return max(options, key=lambda found: bool(layer_before(found.inputs[0], editor)), default=None)


def repeating(ref: Ref, shape: shapes.Ranked, editor: Editor) -> Array | None:
    """A constant that is broadcast only along the leading dimensions of `shape`."""
    tensor = editor.fact(ref).constant
    if tensor is None or 0 in tensor.shape:
        return None
    dims = tensor.shape[next((axis for axis, n in enumerate(tensor.shape) if n != 1), len(shape)) :]
    return (
        tensor.array()
        if len(dims) < len(shape) and dims == shape[len(shape) - len(dims) :]
        else None
    )
