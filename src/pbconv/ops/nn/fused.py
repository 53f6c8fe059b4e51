"""The fused ops that TensorFlow's own optimizer leaves in exported graphs."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from pbconv.base import shapes
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError, UnsupportedError
from pbconv.base.shapes import Shape
from pbconv.kernel import costs, registry
from pbconv.kernel.registry import op
from pbconv.kernel.rules import same
from pbconv.ops.math.matmul import product_shape
from pbconv.ops.nn import activations, convolution
from pbconv.schema.window import Window

Names = tuple[str, ...]
ARGUMENT_COUNTS = {"BiasAdd": 1, "FusedBatchNorm": 4, "Add": 1}


def _kernel(name: str) -> Callable[[Array], Array]:
    found = registry.builtin(name)
    assert found
    return found.kernel


def _gelu(x: Array) -> Array:
    return 0.5 * x * _kernel("Erfc")(x * -math.sqrt(0.5))


def _approximate_gelu(x: Array) -> Array:
    inner = math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)
    return 0.5 * x * (1 + np.tanh(inner))  # type: ignore[no-any-return]


@op("_MklSwish", shape=same, widen=True, elementwise=True)
def _swish(x: Array) -> Array:
    return x * _kernel("Sigmoid")(x)


@op("_MklFusedMish", shape=same, widen=True, elementwise=True)
def _mish(x: Array) -> Array:
    return x * np.tanh(_kernel("Softplus")(x))


_COMPOSED_OPS = """
    Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Elu Exp Expm1 Floor Inv Log Log1p Neg
    Reciprocal Relu Relu6 Rint Round Rsqrt Selu Sigmoid Sin Sinh Sqrt Square Tan Tanh
"""


def _composed(x: Shape, *, op_names: Names) -> Shape:
    if not op_names or not set(op_names).issubset(_COMPOSED_OPS.split()):
        raise PbconvError(f"attr op_names must list unary ops, but is {list(op_names)}")
    return x


@op("_UnaryOpsComposition", shape=_composed, widen=True, elementwise=True)
def unary_composition(x: Array, *, op_names: Names) -> Array:
    for name in op_names:
        x = np.asarray(_kernel(name)(x), x.dtype)
    return x


_ACTIVATIONS = {
    "GeluExact": _gelu,
    "GeluApproximate": _approximate_gelu,
    "_MklSwish": _swish,
    "_MklFusedMish": _mish,
}
_PLAIN_ACTIVATIONS = ("Relu", "Relu6", "Elu", "LeakyRelu", "Tanh", "Sigmoid")


def _with_arguments(product: Shape, args: list[Shape], fused_ops: Names, layout: str) -> Shape:
    known = {*ARGUMENT_COUNTS, *_ACTIVATIONS, *_PLAIN_ACTIVATIONS}
    if not fused_ops or not known.issuperset(fused_ops):
        raise UnsupportedError(f"fused_ops is {list(fused_ops)}; pbconv knows {sorted(known)}")
    users = [name for name in fused_ops for _ in range(ARGUMENT_COUNTS.get(name, 0))]
    if len(users) != len(args):
        raise PbconvError(f"{list(fused_ops)} take {len(users)} args, but there are {len(args)}")
    for name, arg in zip(users, args):
        if name == "Add":
            product = shapes.merge(product, arg, "the shapes of the result and the addend")
        else:
            # An Add of a [1,1,1,C] bias is fused as it is.
            if arg and set(arg[:-1]) <= {1, None}:
                arg = arg[-1:]
            product = activations.biased(product, arg, data_format=layout)
    return product


def _finished(
    x: Array, args: Sequence[Array], fused_ops: Names, layout: str, epsilon: float, alpha: float
) -> Array:
    remaining = iter(args)
    spread = partial(activations.by_channel, rank=x.ndim, data_format=layout)
    for name in fused_ops:
        if name == "Add":
            x = x + next(remaining)
        elif name == "BiasAdd":
            x = x + spread(next(remaining).reshape(-1))
        elif name == "FusedBatchNorm":
            scale, offset, mean, variance = (spread(next(remaining)) for _ in range(4))
            x = (x - mean) * (scale / np.sqrt(variance + epsilon)) + offset
        elif name == "LeakyRelu":
            x = activations.leaky_relu(x, alpha=alpha)
        else:
            x = (_ACTIVATIONS.get(name) or _kernel(name))(x)
    return x


def _register_convolution(
    name: str, kernel: Callable[..., Array], rule: registry.ShapeRule, cost: costs.Cost
) -> None:
    def fused_rule(
        x: Shape,
        filters: Shape,
        args: list[Shape],
        host_args: list[Shape] | None = None,
        *,
        window: Window,
        fused_ops: Names,
        data_format: str,
        filter_format: str = "HWIO",
        padding_list: tuple[int, ...] = (),
    ) -> Shape:
        if filter_format != "HWIO" or host_args:
            raise UnsupportedError("pbconv does not run the GPU's filter layouts and host_args")
        if any(padding_list):
            raise UnsupportedError("pbconv does not run a fused convolution with a padding_list")
        return _with_arguments(rule(x, filters, window=window), args, fused_ops, data_format)

    @op(
        name,
        shape=fused_rule,
        widen=True,
        ignores=["use_cudnn_on_gpu", "num_args"],
        cost=cost,
    )
    def fused_conv(
        x: Array,
        filters: Array,
        args: list[Array],
        *_host_args: list[Array],
        window: Window,
        fused_ops: Names,
        data_format: str,
        epsilon: float,
        leakyrelu_alpha: float,
    ) -> Array:
        if x.dtype.kind != "f":
            raise UnsupportedError(f"pbconv does not run the GPU's fused {x.dtype} convolution")
        product = kernel(x, filters, window=window)
        return _finished(product, args, fused_ops, data_format, epsilon, leakyrelu_alpha)


_register_convolution("_FusedConv2D", convolution.conv, convolution.convolved, costs.convolution)
_register_convolution("_FusedConv3D", convolution.conv, convolution.convolved, costs.convolution)
_register_convolution(
    "_FusedDepthwiseConv2dNative",
    convolution.depthwise_conv,
    convolution.convolved_by_channel,
    costs.depthwise,
)


def _fused_product(
    a: Shape, b: Shape, args: list[Shape], *, transpose_a: bool, transpose_b: bool, fused_ops: Names
) -> Shape:
    product = product_shape(a, b, transpose_a=transpose_a, transpose_b=transpose_b)
    return _with_arguments(product, args, fused_ops, "NHWC")


@op("_FusedMatMul", shape=_fused_product, widen=True, cost=costs.matmul)
def fused_matmul(
    a: Array,
    b: Array,
    args: list[Array],
    *,
    transpose_a: bool,
    transpose_b: bool,
    fused_ops: Names,
    epsilon: float,
    leakyrelu_alpha: float,
) -> Array:
    product = (a.T if transpose_a else a) @ (b.T if transpose_b else b)
    return _finished(product, args, fused_ops, "NHWC", epsilon, leakyrelu_alpha)
