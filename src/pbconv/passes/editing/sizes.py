"""Making the sizes that Keras and TensorFlow derive from a static shape follow their input.

The graph is inferred with the old shapes, and again node by node with the new ones. Only a size
whose meaning is plain is changed. verify/resizing.py looks for the others.
"""

from __future__ import annotations

import re
from collections import defaultdict
from typing import Any

import numpy as np

from pbconv.base import dtypes, shapes
from pbconv.graph import Graph, Node, Ref, Tensor
from pbconv.graph.frames import find_frames
from pbconv.graph.order import MERGES, reachable, sort_nodes, unused_name
from pbconv.graph.subgraph import FEEDABLE
from pbconv.infer.forward import Inference, Inferred
from pbconv.kernel.inputs import partial_ints
from pbconv.passes.editing.item_shapes import with_input
from pbconv.rewrite.editor import as_constant
from pbconv.schema import opdefs
from pbconv.schema.functions import Functions
from pbconv.schema.op_sets import RESIZES, TRANSPOSED_CONVOLUTIONS


def is_folded_shape(name: str) -> bool:
    """Whether a constant of this name is what `tf.shape` gave for a static shape."""
    return bool(re.fullmatch(r"Shape(_\d+)?", name.rpartition("/")[2]))


class SizeUpdater:
    def __init__(self, old: Graph, new: Graph, functions: Functions) -> None:
        """Both are normalized, and they differ only in their inputs' shapes."""
        self._inference = Inference(functions)
        self._old = self._inference.graph(old, {})
        self._new = Inferred()
        self._nodes = new.nodes
        self._images = [
            self._old[Ref(n.name)].shape for n in old.nodes.values() if n.op in FEEDABLE
        ]
        self._in_loops = find_frames(self._nodes).visible_in
        self._measured = self._measured_tensors()
        self.changed: dict[str, Node] = {}
        """The new nodes, and those that now read them."""
        self.updated: list[str] = []

    def run(self) -> SizeUpdater:
        # A folded shape must come after the tensors that it may stand for.
        waiting = {
            name: self._nodes[name].replace(controls=tuple(ref.node for ref in refs))
            for name, refs in self._measured.items()
        }
        order, left_over = sort_nodes(self._nodes | waiting)
        for name in () if left_over else order:
            node = made = self._nodes[name]
            if name not in self._in_loops:
                made = self._with_real_shapes(node)
                if node.op in RESIZES:
                    made = self._upsampling(made)
                elif node.op in TRANSPOSED_CONVOLUTIONS:
                    made = self._transposed_convolution(made)
            if made is not node:
                self.changed[name] = made
                self.updated.append(name)
            self._inference.update(made, self._new)
            if node.op in MERGES:  # A loop's first values say nothing of its later ones.
                self._new.facts[name] = tuple(f.without_value() for f in self._new.facts[name])
        return self

    def _measured_tensors(self) -> dict[str, list[Ref]]:
        """For each folded shape, the tensors of that shape that are made or read in its scope."""
        near: dict[str, dict[Ref, None]] = defaultdict(dict)
        users = defaultdict(list)
        for name, node in self._nodes.items():
            for source in node.sources():
                users[source].append(name)
            if name not in self._in_loops and self._old.facts.get(name):
                near[name.rpartition("/")[0]] |= dict.fromkeys((*node.inputs, Ref(name)))
        found = {}
        for name, node in self._nodes.items():
            if node.op == "Const" and is_folded_shape(name):
                value = node.attrs["value"].array()
                if value.ndim == 1 and value.size > 1 and value.dtype == np.int32:
                    later = reachable([name], users.__getitem__)
                    found[name] = [
                        ref
                        for ref in near[name.rpartition("/")[0]]
                        if self._old[ref].shape == tuple(value) and ref.node not in later
                        if ref.node not in self._in_loops
                    ]
        return found

    def _with_real_shapes(self, node: Node) -> Node:
        for position, ref in enumerate(node.inputs):
            if not (alike := self._measured.get(ref.node)):
                continue
            sizes = self._old[alike[0]].shape or ()
            now = {self._new[x].shape for x in alike}
            # Two dynamic dimensions that were equal could be swapped in one of the tensors.
            dynamic = [was for new in now for was, n in zip(sizes, new or ()) if n is None]
            is_clear = len(now) == 1 and (len(alike) == 1 or len(set(dynamic)) == len(dynamic))
            if is_clear and now != {sizes}:
                node = with_input(node, position, self._shape(node, alike[0]))
        return node

    def _upsampling(self, node: Node) -> Node:
        """By a whole factor. Resizing the image itself to a fixed size is preprocessing."""
        x, size = node.inputs
        was, asked = self._old[x].shape, self._new[size].value
        if not was or asked is None or not all(was[1:3]) or self._keeps_sizes(x, (1, 2)):
            return node
        factors, rest = np.divmod(asked, np.array(was[1:3]))
        is_input = any({1, *(image or ())}.issuperset(was[1:]) for image in self._images)
        if is_input or rest.any() or tuple(asked) != (self._old[Ref(node.name)].shape or ())[1:3]:
            return node
        begin, count = (self._constant(node, [n]) for n in (1, 2))
        sides = self._add(node, "Slice", self._shape(node, x), begin, count, Index=dtypes.INT32)
        return with_input(node, 1, self._add(node, "Mul", sides, self._constant(node, factors)))

    def _transposed_convolution(self, node: Node) -> Node:
        """Each size grows by the stride, and keeps what the padding added."""
        target, _, x = node.inputs
        was, gave = self._old[x].shape or (), self._old[Ref(node.name)].shape or ()
        asked = partial_ints(self._new[target]) or ()
        if (
            not len(was) == len(gave) == len(asked) > 2
            or self._new[target].dtype is not dtypes.INT32
        ):
            return node
        channels = node.attrs["data_format"].index("C")
        axes = [axis for axis in range(1, len(was)) if axis != channels]
        is_baked = all(was[axis] and asked[axis] == gave[axis] is not None for axis in axes)
        if not is_baked or not gave[channels] or self._keeps_sizes(x, axes):
            return node
        steps = [1, *node.attrs["strides"][1:]]
        steps[channels] = 0
        extra = [0] + [(new or 0) - (old or 0) * n for old, new, n in [*zip(was, gave, steps)][1:]]
        grown = self._add(node, "Mul", self._shape(node, x), self._constant(node, steps))
        return with_input(node, 0, self._add(node, "Add", grown, self._constant(node, extra)))

    def _keeps_sizes(self, x: Ref, axes: Any) -> bool:
        old, new = self._old[x].shape or (), self._new[x].shape or ()
        return len(old) != len(new) or all(old[axis] == new[axis] for axis in axes)

    def _shape(self, node: Node, x: Ref) -> Ref:
        if shapes.is_static(shape := self._new[x].shape):
            return self._constant(node, shape)
        return self._add(node, "Shape", x, T=self._new[x].dtype)

    def _constant(self, node: Node, value: Any) -> Ref:
        return self._put(as_constant(Node(self._name(node), ""), Tensor(np.array(value, np.int32))))

    def _add(self, node: Node, op: str, *inputs: Ref, **attrs: Any) -> Ref:
        attrs = {**opdefs.get(op).defaults, "T": dtypes.INT32, **attrs}
        ref = self._put(Node(self._name(node), op, inputs, attrs, dtypes=(dtypes.INT32,)))
        value = self._new[ref].value
        return ref if value is None else self._constant(node, value)

    def _name(self, node: Node) -> str:
        return unused_name(f"{node.name}/size_{len(self.changed)}", self._nodes)

    def _put(self, node: Node) -> Ref:
        self.changed[node.name] = node
        self._inference.update(node, self._new)
        return Ref(node.name)
