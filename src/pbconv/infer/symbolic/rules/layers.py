"""Matrix products, convolutions, pools, normalizations, recurrent cells and image ops."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from pbconv.infer.symbolic.expressions import Size, exact_quotient, product
from pbconv.infer.symbolic.site import Axes, Axis, NotKnown, Operand, Site, axes_of
from pbconv.schema.window import window_of


@axes_of("MatMul SparseMatMul _FusedMatMul BatchMatMul BatchMatMulV2 BatchMatMulV3")
def batch_matmul(site: Site, a: Operand, b: Operand, *fused: Operand) -> Axes:
    attrs = site.attrs
    rows, inner = a.axes[-2:][:: -1 if attrs.get("transpose_a", attrs.get("adj_x")) else 1]
    other, columns = b.axes[-2:][:: -1 if attrs.get("transpose_b", attrs.get("adj_y")) else 1]
    site.same(inner, other)
    _only_channel_vectors(fused)
    return [*site.broadcast(a.axes[:-2], b.axes[:-2]), rows, columns.size if fused else columns]


def _only_channel_vectors(fused: Sequence[Operand]) -> None:
    if any(operand.rank > 1 for operand in fused):
        raise NotKnown


@axes_of("Einsum XlaEinsum")
def einsum(site: Site, *inputs: Operand) -> Axes:
    given, made = site.attrs["equation"].replace(" ", "").replace("...", ".").split("->")
    labelled, unlabelled = defaultdict(list), []
    for term, x in zip(given.split(","), inputs, strict=True):
        axes = x.axes
        if "." in term:
            span = slice(term.index("."), term.index(".") + x.rank - len(term) + 1)
            unlabelled.append(axes[span])
            del axes[span]
        for label, axis in zip(term.replace(".", ""), axes, strict=True):
            labelled[label].append(axis)
    found = {label: [site.same(*axes)] for label, axes in labelled.items()}
    found["."] = site.broadcast([], *unlabelled)
    return [axis for label in made for axis in found[label]]


@axes_of("BiasAdd BiasAddV1")
def bias_add(site: Site, x: Operand, bias: Operand) -> Axes:
    axes, place = x.axes, 1 if site.attrs.get("data_format") == "NCHW" else -1
    axes[place] = site.same(axes[place], *bias.axes)
    return axes


@axes_of("FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3")
def batch_norm(site: Site, x: Operand, *vectors: Operand) -> Axes:
    """Keras 2 normalizes layers with this op in training mode, with the batch in the channels."""
    is_training = site.attrs["is_training"]
    axes: list[Axis | Size] = [*(x.shape if is_training else x.axes)]
    place = 1 if site.attrs["data_format"].startswith("NC") else -1
    axes[place] = site.same(x.axes[place], *(v.axes[0] for v in vectors[: 2 if is_training else 4]))
    return axes


@axes_of("Softmax LogSoftmax LRN _LayerNorm RGBToHSV HSVToRGB AdjustHue AdjustSaturation")
def along_last_axis(_: Site, x: Operand, *settings: Operand) -> Axes:
    return [*x.axes[:-1], x.shape[-1]]


@axes_of("MatrixBandPart AdjustContrastv2")
def along_last_axes(site: Site, x: Operand, *settings: Operand) -> Axes:
    count = 2 if site.node.op == "MatrixBandPart" else 3
    return [*x.axes[:-count], *x.shape[-count:]]


@axes_of("RFFT IRFFT")
def real_fourier(site: Site, x: Operand, length: Operand) -> Axes:
    (size,) = length.ints
    return [*x.axes[:-1], size // 2 + 1 if size and site.node.op == "RFFT" else size]


@axes_of("""Conv2D Conv3D DepthwiseConv2dNative _FusedConv2D _FusedConv3D MaxPool MaxPool3D AvgPool
    AvgPool3D _FusedDepthwiseConv2dNative ExtractImagePatches""")
def sliding_window(site: Site, x: Operand, kernel: Operand | None = None, *fused: Operand) -> Axes:
    window = window_of(site.node.op, site.attrs)
    batch, *spatial, depth = window.to_channels_last(x.axes)
    _only_channel_vectors(fused)
    taps: Sequence[Size] = kernel.shape[:-2] if kernel else window.size
    channels = depth.size // window.depth
    if kernel and site.node.op in ("DepthwiseConv2dNative", "_FusedDepthwiseConv2dNative"):
        channels = site.equal(channels, kernel.shape[-2]) * kernel.shape[-1]
    elif kernel:
        if site.scope.is_usual and not isinstance(channels, int):  # There may also be groups.
            site.broadcast([Axis(channels)], [Axis(kernel.shape[-2])])
            site.require(channels - kernel.shape[-2])
        channels = kernel.shape[-1]
    elif site.node.op == "ExtractImagePatches":
        channels = channels * product(taps)
    sizes = []
    for i, (axis, stride) in enumerate(zip(spatial, window.strides, strict=True)):
        if window.explicit_pads is None:
            sizes.append((axis.size + stride - 1) // stride)
            continue
        room = axis.size + sum(window.explicit_pads[i]) - (taps[i] - 1) * window.dilations[i] - 1
        site.require(room + 2 * stride - 1)
        sizes.append(site.clamped(room + stride, stride) // stride)
    axes: Axes = [batch, *sizes, channels]
    return list(window.from_channels_last(axes))


@axes_of("Conv2DBackpropInput Conv3DBackpropInputV2 DepthwiseConv2dNativeBackpropInput")
def transposed_convolution(site: Site, shape: Operand, kernel: Operand, x: Operand) -> Axes:
    if len(shape.values) != x.rank:
        raise NotKnown
    return [site.same(x.axes[0], Axis(shape.sizes[0])), *shape.sizes[1:]]


@axes_of("ResizeNearestNeighbor ResizeBilinear ResizeBicubic ResizeArea ScaleAndTranslate")
def resize(site: Site, x: Operand, size: Operand, *settings: Operand) -> Axes:
    batch, _, _, channels = x.axes
    for pixels in size.values:
        site.require(pixels - 1)
    return [batch, *size.values, channels]


@axes_of("SpaceToDepth DepthToSpace")
def depth_and_space(site: Site, x: Operand) -> Axes:
    block, place = site.attrs["block_size"], 3 if site.attrs["data_format"] == "NHWC" else 1
    _, *sizes = x.shape
    if len(sizes) != 3:
        raise NotKnown
    if site.node.op == "DepthToSpace":
        sizes = [
            _divided(site, n, block**2) if i == place else n * block for i, n in enumerate(sizes, 1)
        ]
    else:
        sizes = [
            n * block**2 if i == place else _divided(site, n, block) for i, n in enumerate(sizes, 1)
        ]
    return [x.axes[0], *sizes]


def _divided(site: Site, size: Size, divisor: Size) -> Size:
    site.equal(size, size // divisor * divisor)
    return size // divisor


@axes_of("SpaceToBatchND BatchToSpaceND")
def batch_and_space(site: Site, x: Operand, block: Operand, margins: Operand) -> Axes:
    batch, *axes = x.axes
    count = product(block.ints)
    cells = [a + b for a, b in zip(margins.values[::2], margins.values[1::2])]
    spatial = zip(x.shape[1:], block.ints, cells)
    if site.node.op == "SpaceToBatchND":
        sizes = [_divided(site, size + extra, step) for size, step, extra in spatial]
        batch = Axis(batch.size * count, batch.sources, batch.outer and batch.outer * count)
    else:
        sizes = [size * step - extra for size, step, extra in spatial]
        outer = batch.outer and exact_quotient(batch.outer, count)
        batch = Axis(_divided(site, batch.size, count), batch.sources, outer)
    return [batch, *sizes, *axes[len(sizes) :]]


@axes_of("LSTMBlockCell GRUBlockCell")
def cell(site: Site, x: Operand, *others: Operand) -> tuple[Axes, ...]:
    states = others[: 2 if site.node.op == "LSTMBlockCell" else 1]
    batch = site.same(x.axes[0], *(state.axes[0] for state in states))
    return ([batch, states[0].shape[1]],) * len(site.facts)


@axes_of("BlockLSTM BlockLSTMV2")
def block_lstm(
    site: Site, _: Operand, x: Operand, c: Operand, h: Operand, *weights: Operand
) -> tuple[Axes, ...]:
    return ([x.shape[0], site.same(x.axes[1], c.axes[0], h.axes[0]), h.shape[1]],) * len(site.facts)


@axes_of("_Lstm _Gru")
def sequence(site: Site, x: Operand, *others: Operand) -> tuple[Axes, ...]:
    states = others[3:]
    state = [site.same(x.axes[1], *(state.axes[0] for state in states)), states[0].shape[1]]
    return [x.shape[0], *state], *[state] * len(states)


@axes_of("AudioSpectrogram")
def spectrogram(site: Site, x: Operand) -> Axes:
    samples, channels = x.axes
    stride = site.attrs["stride"]
    frames = site.clamped(samples.size - site.attrs["window_size"] + stride, stride) // stride
    return [channels, frames, None]


@axes_of("Mfcc")
def cepstrum(_: Site, x: Operand, rate: Operand) -> Axes:
    return [*x.axes[:2], None]
