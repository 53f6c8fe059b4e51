"""Zeros around an image as the padding of the convolution that reads it."""

from __future__ import annotations

from pbconv.graph import Node
from pbconv.rewrite.editor import Editor, rule


@rule("Conv2D", "DepthwiseConv2dNative", after=["Pad"])
def fold_padding(node: Node, editor: Editor) -> Node | None:
    """For a VALID channels-last convolution, and a Pad of rows and columns that only it reads."""
    pad = editor.absorbable(node.inputs[0], "Pad")
    cells = editor.constant(pad.inputs[1]) if pad else None
    if not pad or cells is None or cells.min() < 0 or cells[[0, -1]].any():
        return None
    if (node.attrs["padding"], node.attrs["data_format"]) != ("VALID", "NHWC"):
        return None
    explicit = {"padding": "EXPLICIT", "explicit_paddings": tuple(cells.ravel().tolist())}
    return node.replace(inputs=(pad.inputs[0], node.inputs[1]), attrs={**node.attrs, **explicit})
