"""CTC's loss, and the gradients of biases, batch norms and resizes."""

import numpy as np
from oracle import raw, tf


def _ctc(draw):
    logits, counts = draw.array([5, 3, 4]), draw.array([3], "int64", draw.one(0, 1, 1), 4)
    indices = np.argwhere(np.arange(4) < counts[:, None])
    labels, lengths = draw.array([len(indices)], "int32", 0, 2), draw.array([3], "int32", 3, 5)
    lengths[0] *= draw.bool(0.8)
    names = (
        "preprocess_collapse_repeated",
        "ctc_merge_repeated",
        "ignore_longer_outputs_than_inputs",
    )
    attrs = {name: draw.bool() for name in names}
    yield raw("CTCLoss", logits, indices, labels, lengths, **attrs).within(1e-4)

    def with_last_blank(logits, indices, labels, lengths):
        """The second version, whose blank is class 0, has no CPU kernel."""
        loss, gradient = tf.raw_ops.CTCLoss(
            inputs=np.roll(logits, -1, 2),
            labels_indices=indices,
            labels_values=labels - 1,
            sequence_length=lengths,
            **attrs,
        )
        return loss, np.roll(gradient, 1, 2)

    case = raw("CTCLossV2", logits, indices, labels + 1, lengths, **attrs)
    yield case.computed_by(with_last_blank).within(1e-4)


def _gradients(draw):
    gradient = draw.array(draw.shape(2, 5, 3), draw.one("float32", "float64", "int32"))
    yield raw("BiasAddGrad", gradient, data_format=draw.one("NHWC", "NCHW"))
    for version in ("", "V2", "V3"):
        layout = draw.one("NHWC", "NCHW", *(("NDHWC", "NCDHW") if version == "V3" else ()))
        shape = [3 if letter == "C" else draw.int(2, 3) for letter in layout]
        inputs = [draw.array(shape), draw.array(shape), draw.array([3]), draw.array([3])]
        inputs.append(draw.array([3], low=0.5))
        if version == "V3":
            inputs.append(0.0)
        attrs = {
            "data_format": layout,
            "is_training": draw.bool() or layout[1] == "C",
            "epsilon": 0.01,
        }
        yield raw(f"FusedBatchNormGrad{version}", *inputs, **attrs)
    gradient, original = (draw.array([2, draw.int(1, 6), draw.int(1, 6), 2]) for _ in range(2))
    for op in ("ResizeBilinearGrad", "ResizeBicubicGrad", "ResizeNearestNeighborGrad"):
        attrs = draw.one({}, {"align_corners": True}, {"half_pixel_centers": True})
        like = np.int32(original.shape[1:3]) if "Nearest" in op else original
        yield raw(op, gradient, like, **attrs)
    scale, shift = draw.array([2], low=0.4, high=2), draw.array([2], low=-1, high=1)
    attrs = {"kernel_type": draw.one("lanczos3", "triangle", "box"), "antialias": draw.bool()}
    yield raw("ScaleAndTranslateGrad", gradient, original, scale, shift, **attrs)


def cases(draw):
    for _ in range(2):
        yield from _ctc(draw)
    yield from _gradients(draw)
