"""The custom op that ends an SSD detector, which every TensorFlow Lite runtime has."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pbconv.base.dtypes import BOOL, FLOAT32
from pbconv.exporters.tflite.tape import LITE, LiteTensor, Tape
from pbconv.graph import Node
from pbconv.kernel.facts import Fact
from pbconv.schema import opdefs


@LITE.lowering("TFLite_Detection_PostProcess")
def postprocess(
    out: Tape,
    encodings: LiteTensor,
    scores: LiteTensor,
    anchors: LiteTensor,
    *,
    max_detections: int,
    max_classes_per_detection: int,
    use_regular_nms: bool,
    num_classes: int,
    node: Node,
    results: Sequence[Fact],
) -> list[LiteTensor]:
    """The kernel may not write the rows that hold no detection, so they are cleared after it."""
    options = {name: node.attrs[name] for name in opdefs.get(node.op).attrs}
    made = out.several(node.op, [encodings, scores, anchors], results, **options)
    if use_regular_nms and max_classes_per_detection == 1:
        return made
    # For each row, the number of the detection that it belongs to.
    numbers = np.arange(max_detections * max_classes_per_detection)
    if not use_regular_nms:
        numbers, ranks = np.divmod(numbers, max_classes_per_detection)
        numbers[ranks >= num_classes] = max_detections
    *by_row, count = made

    def cleared(x: LiteTensor) -> LiteTensor:
        spread = numbers[None].astype(np.float32)
        spread = spread[..., None].repeat(4, 2) if x.rank == 3 else spread
        is_written = out.op("LESS", [LiteTensor.of(spread), count], BOOL)
        zeros = LiteTensor.of(np.zeros_like(spread))
        return out.op("SELECT_V2", [is_written, x, zeros], FLOAT32)

    return [*map(cleared, by_row), count]
