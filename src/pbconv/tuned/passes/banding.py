"""Whether a function is faster with its layers cut into bands for threads, or with BLAS's threads.

It cannot have both, since those spin on the other cores after each product. They are the quicker to
take over a product, so bands win only where they are long and hold most of the work.
"""

from __future__ import annotations

import math

from pbconv.base import shapes
from pbconv.graph import Function, Node
from pbconv.infer.forward import Inferred
from pbconv.kernel import costs, registry
from pbconv.schema.functions import Functions
from pbconv.tuned import bands
from pbconv.tuned.chains import Chain
from pbconv.tuned.panels import PanelProduct
from pbconv.tuned.passes.nodes import layer_of
from pbconv.tuned.product import Sliding

_LEAST_WORK = 2**28
_LEAST_SHARE = 0.6


def gains_from_bands(function: Function, inferred: Inferred, functions: Functions) -> bool:
    """Images whose sizes are not known count as large, as do those of a called function."""
    total = in_bands = 0
    for node in function.body.nodes.values():
        if node.op in registry.CONTROL_FLOW and _calls_convolutions(node, functions):
            return True
        if not (layer := layer_of(node)):
            continue
        if isinstance(layer.product, PanelProduct):  # BLAS's threads take no small products.
            return True
        is_on_images = isinstance(layer.product, (Sliding, Chain))
        if not shapes.is_static(shape := inferred[node.inputs[0]].shape):
            if is_on_images:
                return True
            continue
        made = layer.product_shape(shape)
        load = layer.load(shape, axis := bands.axis_of(made)) if math.prod(made) else None
        total += load.work if load else layer.flops([shape], [made]) // 2
        if is_on_images and load and bands.threads_for(made[axis], load, 2) > 1:
            in_bands += load.work
    return in_bands >= max(_LEAST_WORK, total * _LEAST_SHARE)


def _calls_convolutions(node: Node, functions: Functions) -> bool:
    return any(
        (op := registry.find(inner.op)) is not None and op.cost is costs.convolution
        for ref in node.function_refs()
        for instance in functions.reachable(functions.instance(ref))
        for inner in instance.function.body.nodes.values()
    )
