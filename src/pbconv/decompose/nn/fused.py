"""What TensorFlow's optimizers have fused, taken apart again."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pbconv.base import dtypes
from pbconv.decompose.driver import superseded
from pbconv.decompose.nn.batch_norms import normalized, widened
from pbconv.decompose.twins import restated
from pbconv.graph import Node
from pbconv.ops.nn import fused
from pbconv.rewrite.builder import Builder, Value, require

_PRODUCTS = {f"_Fused{op}": op for op in ("Conv2D", "Conv3D", "DepthwiseConv2dNative", "MatMul")}
_PLAIN_STEPS = ("Relu", "Relu6", "Elu", "Tanh", "Sigmoid", "_MklSwish", "_MklFusedMish")


@superseded(*_PRODUCTS)
def product_and_steps(
    b: Builder,
    x: Value,
    weights: Value,
    args: list[Value],
    host_args: Sequence[Value] = (),
    *,
    filter_format: str = "HWIO",
    padding_list: tuple[int, ...] = (),
    data_format: str = "NHWC",
    node: Node,
) -> Value:
    is_plain = filter_format == "HWIO" and data_format != "NCHW_VECT_C" and not host_args
    require(is_plain and x.dtype.kind == "float", "it is in a form for GPUs")
    require(not any(padding_list), "it has a padding_list")
    require(all(arg.dtype is x.dtype for arg in args), "its args are of another type")
    product = restated(b, _PRODUCTS[node.op], node, x, weights)
    return _finished(b, product, args, data_format, node)


def _finished(b: Builder, x: Value, args: list[Value], layout: str, node: Node) -> Value:
    steps = node.attrs["fused_ops"]
    taken = sum(fused.ARGUMENT_COUNTS.get(step, 0) for step in steps)
    require(steps and taken == len(args), f"its fused_ops do not take its {len(args)} args")
    remaining = iter(args)
    for step in steps:
        if step == "Add":
            x = x + next(remaining)
        elif step == "BiasAdd":
            bias = next(remaining)
            bias_layout = "NCHW" if layout[1] == "C" else "NHWC"
            x = b.BiasAdd(
                x, bias if bias.rank == 1 else bias.reshape([-1]), data_format=bias_layout
            )
        elif step == "FusedBatchNorm":
            scale, offset, mean, variance = (widened(next(remaining)) for _ in range(4))
            gain = scale * b.Rsqrt(variance + node.attrs["epsilon"])
            x = normalized(widened(x), mean, gain, offset, layout).astype(x.dtype)
        elif step == "LeakyRelu":
            x = b.LeakyRelu(x, alpha=node.attrs["leakyrelu_alpha"])
        elif step in ("GeluExact", "GeluApproximate"):
            x = b.op("_Gelu", x, approximate=step == "GeluApproximate")
        else:
            require(step in _PLAIN_STEPS, f"its fused_ops has {step}")
            x = b.op(step, x)
    return x


@superseded("_MklSwish")
def swish(b: Builder, x: Value) -> Any:
    return b.op("_Swish", x)


@superseded("_MklFusedMish")
def mish(b: Builder, x: Value) -> Any:
    return x * b.Tanh(b.Softplus(x))


@superseded("_UnaryOpsComposition")
def composition(b: Builder, x: Value, *, op_names: tuple[str, ...]) -> Value:
    for name in op_names:
        x = b.op(name, x)
    return x


@superseded("FusedPadConv2D")
def pad_and_convolve(b: Builder, x: Value, paddings: Value, filters: Value, *, node: Node) -> Any:
    if paddings.constant is None or paddings.constant.any():
        x = b.MirrorPad(x, paddings, mode=node.attrs["mode"])
    return restated(b, "Conv2D", node, x, filters)


@superseded("FusedResizeAndPadConv2D")
def resize_and_convolve(
    b: Builder, x: Value, size: Value, *others: Value, resize_align_corners: bool, node: Node
) -> Any:
    require(x.dtype is not dtypes.FLOAT64, "ResizeBilinear gives only float32")
    resized = b.ResizeBilinear(x, size, align_corners=resize_align_corners).astype(x.dtype)
    return pad_and_convolve(b, resized, *others, node=node)
