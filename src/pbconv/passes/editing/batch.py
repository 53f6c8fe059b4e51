"""Changing a fixed batch size, with the constants that have it baked in.

The graph is inferred twice, node by node: as it was, and with a batch of an unlikely size. An axis
on which the two differ carries the batch. Before a node is inferred the second time, what it says
of that axis is changed to follow its input. Symbolic inference cannot do this, since it would take
each baked size for a condition on the batch. It checks the result, in verify/rebatching.py.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from pbconv.base import dtypes, limits, shapes
from pbconv.base.errors import UnsupportedError, printable
from pbconv.graph import Function, Node, Ref, ShapeAttr, Tensor
from pbconv.graph.frames import find_frames
from pbconv.graph.order import ENTERS, MERGES, ancestors, unused_name
from pbconv.graph.subgraph import FEEDABLE
from pbconv.infer.calls import WHILES
from pbconv.infer.forward import Inference, Inferred
from pbconv.kernel.facts import Fact
from pbconv.kernel.inputs import partial_ints
from pbconv.passes.editing.item_shapes import ITEM_SHAPES, with_input, with_open_items
from pbconv.rewrite.editor import as_constant
from pbconv.rewrite.library import GrowingLibrary
from pbconv.rewrite.passes import Pass, Rewriter
from pbconv.schema import opdefs
from pbconv.schema.functions import Functions, Instance, normalize_function
from pbconv.schema.op_sets import BATCH_NORMS, TRANSPOSED_CONVOLUTIONS

_PROBE = 1009
_TRANSPOSED = TRANSPOSED_CONVOLUTIONS | {"DepthwiseConv2dNativeBackpropInput"}


def change_batch(inputs: Collection[str], old: int, new: int | None) -> Pass:
    """`inputs` are the placeholders whose first size is `old`. The calls must be inlined."""

    def run(rewriter: Rewriter) -> None:
        main, body = rewriter.function, rewriter.function.body
        library = GrowingLibrary(body.functions, body.producer)
        for called in list(rewriter.functions.reachable(Instance(main, [], set())))[1:]:
            found = called.function
            if not found.parameters and (opened := with_open_items(found, old)) is not found:
                library.added[found.name] = opened
        main = dataclasses.replace(main, body=dataclasses.replace(body, functions=library))
        changer = _Changer(main, Functions(library), inputs, old, new)
        rewriter.replace(changer.run())
        rewriter.applied["batch"] += changer.count

    return Pass("change_batch", run)


def _is_layer_norm(node: Node) -> bool:
    """Keras 2 normalizes rows as the channels of one image, [1, rows, length, 1]."""
    is_batch_norm = node.op in BATCH_NORMS and node.attrs["is_training"]
    return is_batch_norm and node.attrs["data_format"] == "NCHW"


class _Changer:
    def __init__(
        self,
        function: Function,
        functions: Functions,
        inputs: Collection[str],
        old: int,
        new: int | None,
    ) -> None:
        self.count = 0
        self._inference = Inference(functions)
        self._functions = functions
        self._before = self._inference.graph(function.body, {})
        self._function = normalize_function(with_open_items(function, old)).function
        self._inputs = inputs
        self._old, self._new = old, new
        self._probed = Inferred()
        self._nodes: dict[str, Node] = {}
        self._in_loops = find_frames(self._function.body.nodes).visible_in
        self._normalized = {
            node.inputs[0].node for node in function.body.nodes.values() if _is_layer_norm(node)
        }
        self._leads: dict[str, int] = {}
        """By node, how many blocks of its batch axis come before the batch: T for [T*B, H]."""
        self._repairs: Mapping[str, Callable[[Node], Node | None]] = {
            "Reshape": self._reshape,
            "Squeeze": self._squeeze,
            "Slice": self._slice,
            "StridedSlice": self._strided_slice,
            "ConcatV2": self._concat,
            **dict.fromkeys(BATCH_NORMS, self._layer_norm),
            **dict.fromkeys(_TRANSPOSED, self._transposed_convolution),
            **dict.fromkeys(WHILES, self._while),
            **dict.fromkeys(ENTERS, self._enter),
        }

    def run(self) -> Function:
        body = self._function.body
        for name in self._inputs:
            node = body.nodes[name]
            rest = node.attrs["shape"].dims[1:]
            attrs = {**node.attrs, "shape": ShapeAttr((self._new, *rest))}
            self._nodes[name] = node.replace(attrs=attrs)
            self._probed.facts[name] = (Fact(node.attrs["dtype"], (self._old * _PROBE, *rest)),)
        for name, node in body.nodes.items():
            limits.check_time()
            if name in self._inputs:
                continue
            if node.op in self._repairs and (repaired := self._repairs[node.op](node)):
                node = repaired
                self.count += 1
            self._nodes[name] = node
            self._probe(node)
        roots = [*self._inputs, *(ref.node for ref in self._function.results)]
        roots += [name for name, node in body.nodes.items() if node.op in FEEDABLE]
        needed = ancestors(self._nodes, roots)
        nodes = {name: node for name, node in self._nodes.items() if name in needed}
        return normalize_function(
            Function.of(body.with_nodes(nodes), self._function.results)
        ).function

    def _probe(self, node: Node) -> None:
        self._inference.update(node, self._probed)
        name = node.name
        if node.op in MERGES:  # A loop's first values say nothing of its later ones.
            self._probed.facts[name] = tuple(f.without_value() for f in self._probed.facts[name])
        if (problem := self._probed.problems.get(name)) and name not in self._before.problems:
            message = f"cannot change the batch size: node {name} ({node.op}) depends on it"
            detail = problem.message.replace(str(self._old * _PROBE), "BATCH")
            raise UnsupportedError(printable(f"{message}: {detail}"))
        if node.op in ITEM_SHAPES or node.op in WHILES:
            pairs = zip(self._probed.facts[name], self._before.facts[name])
            self._probed.facts[name] = tuple(self._recalled(*pair) for pair in pairs)
        if name not in self._leads:
            self._leads[name] = max((self._leads.get(r.node, 1) for r in node.inputs), default=1)

    def _recalled(self, probed: Fact, before: Fact) -> Fact:
        """Opening the lists' items has made inference forget where the batch is."""
        if not probed.shape or not before.shape or len(probed.shape) != len(before.shape):
            return probed
        sizes = [
            self._old * _PROBE if now is None and was == self._old else now
            for now, was in zip(probed.shape, before.shape)
        ]
        return dataclasses.replace(probed, shape=tuple(sizes))

    def batch_axis(self, ref: Ref) -> int | None:
        before = self._before[ref].shape or ()
        for axis, size in enumerate(self._probed[ref].shape or ()):
            if size and size % _PROBE == 0 and before[axis : axis + 1] != (size,):
                return axis
        return None

    def _size(self, ref: Ref, axis: int) -> int:
        return (self._probed[ref].shape or ())[axis] or 0

    def _reshape(self, node: Node) -> Node | None:
        x, target = node.inputs
        axis, sizes = self.batch_axis(x), self._before[Ref(node.name)].shape
        asked = partial_ints(self._probed[target])
        if axis is None or sizes is None or asked is None:
            return None
        before = self._size(x, axis) // _PROBE
        outer = shapes.size((self._probed[x].shape or ())[:axis])
        if any(n and n % _PROBE == 0 for n in asked if n != -1) or outer is None:
            return None
        found = self._axis_after_reshape(sizes, outer * self._leads.get(x.node, 1), before)
        if found is None:
            return None
        if node.name in self._normalized and found[0] == 0 and sizes[0] == 1 and outer == 1:
            found = 1, 1
        carrier, self._leads[node.name] = found
        if asked[carrier] == -1:
            return None
        others = [n for index, n in enumerate(sizes) if index != carrier]
        if all(others):
            rewritten = [-1 if index == carrier else n for index, n in enumerate(sizes)]
            return with_input(node, 1, self._constant(node, target, rewritten))
        if (size := sizes[carrier]) is None:
            return None
        return with_input(node, 1, self._with_size(node, target, carrier, size, x, axis))

    def _axis_after_reshape(
        self, sizes: shapes.Ranked, outer: int, before: int
    ) -> tuple[int, int] | None:
        """The axis that takes in the batch, which `outer` blocks come before, and its lead."""
        starts = [shapes.size(sizes[:axis]) for axis in range(len(sizes))]
        fitting = [
            (axis, outer // start)
            for axis, (start, size) in enumerate(zip(starts, sizes))
            if start and outer % start == 0 and (size or 0) % (outer // start * self._old) == 0
        ]
        # After [T, 1, H] or [T*1, H], a size of 1 behind T is the batch; else T*1 holds it.
        for axis, lead in fitting:
            if outer > 1 and lead == 1 and sizes[axis] in (before, self._old):
                return axis, lead
        return fitting[0] if fitting else None

    def _transposed_convolution(self, node: Node) -> Node | None:
        target, _, x = node.inputs
        asked = partial_ints(self._probed[target])
        if self.batch_axis(x) != 0 or not asked or asked[0] != self._size(x, 0) // _PROBE:
            return None
        if len(asked) == 2:  # Only a height and a width.
            return None
        return with_input(node, 0, self._with_size(node, target, 0, asked[0] or 1, x, 0))

    def _squeeze(self, node: Node) -> Node | None:
        axis, sizes = self.batch_axis(node.inputs[0]), self._probed[node.inputs[0]].shape
        if axis is None or node.attrs["squeeze_dims"] or not shapes.is_static(sizes):
            return None
        if ones := tuple(index for index, size in enumerate(sizes) if size == 1):
            return node.replace(attrs={**node.attrs, "squeeze_dims": ones})
        return node.replace(op="Identity", attrs={"T": node.attrs["T"]})

    def _slice(self, node: Node) -> Node | None:
        x, begin, size = node.inputs
        axis, starts, sizes = (
            self.batch_axis(x),
            self._probed[begin].value,
            self._probed[size].value,
        )
        if axis is None or starts is None or sizes is None or starts[axis]:
            return None
        if sizes[axis] != self._size(x, axis) // _PROBE:
            return None
        rewritten = [-1 if index == axis else n for index, n in enumerate(sizes)]
        return with_input(node, 2, self._constant(node, size, rewritten))

    def _strided_slice(self, node: Node) -> Node | None:
        x, attrs = node.inputs[0], node.attrs
        axis, ends = self.batch_axis(x), partial_ints(self._probed[node.inputs[2]])
        if axis is None or not ends or axis >= len(ends):
            return None
        moving = (attrs["ellipsis_mask"] | attrs["new_axis_mask"]) & ((2 << axis) - 1)
        is_special = (attrs["shrink_axis_mask"] | attrs["end_mask"]) >> axis & 1
        if moving or is_special or ends[axis] != self._size(x, axis) // _PROBE:
            return None
        return node.replace(attrs={**attrs, "end_mask": attrs["end_mask"] | 1 << axis})

    def _concat(self, node: Node) -> Node | None:
        """A class token or an initial state, which was made for the old batch."""
        *operands, along = node.inputs
        carrier = next((ref for ref in operands if self.batch_axis(ref) == 0), None)
        rank = len(self._probed[operands[0]].shape or ())
        axis = self._probed[along].value
        if carrier is None or axis is None or not rank or int(axis) % rank == 0:
            return None
        inputs = [self._repeated(node, ref, carrier) for ref in operands]
        return None if inputs == operands else node.replace(inputs=(*inputs, along))

    def _layer_norm(self, node: Node) -> Node | None:
        x, *terms = node.inputs
        if not _is_layer_norm(node) or self.batch_axis(x) != 1:
            return None
        inputs = [self._repeated(node, ref, x, axis=1) for ref in terms]
        return None if inputs == terms else node.replace(inputs=(x, *inputs))

    def _while(self, node: Node) -> Node | None:
        body = self._functions.instance(node.attrs["body"]).function
        inputs = list(node.inputs)
        for index, (arg, result) in enumerate(zip(body.args, body.results)):
            while (source := body.body.nodes[result.node]).op == "Identity":
                result = source.inputs[0]
            if result != Ref(arg):
                inputs[index] = self._initial_state(node, inputs[index])
        return None if tuple(inputs) == node.inputs else node.replace(inputs=tuple(inputs))

    def _enter(self, node: Node) -> Node | None:
        state = (
            node.inputs[0]
            if node.attrs["is_constant"]
            else self._initial_state(node, node.inputs[0])
        )
        return None if state == node.inputs[0] else with_input(node, 0, state)

    def _initial_state(self, node: Node, ref: Ref) -> Ref:
        fact = self._probed[ref]
        is_state = fact.dtype and fact.dtype.kind == "float" and len(fact.shape or ()) > 1
        if not is_state or ref.node in self._in_loops:
            return ref
        return self._repeated(node, ref, Ref(next(iter(self._inputs))))

    def _repeated(self, node: Node, ref: Ref, carrier: Ref, axis: int = 0) -> Ref:
        """Its first item, once for each on that axis of `carrier`, if they were as many before."""
        sizes = self._probed[ref].shape
        if not sizes or sizes[0] != self._size(carrier, axis) // _PROBE:
            return ref
        zeros = self._constant(node, carrier, [0] * len(sizes), np.int32)
        first = self._constant(node, carrier, [1] + [-1] * (len(sizes) - 1), np.int32)
        item = self._add(
            node, "Slice", ref, zeros, first, T=self._probed[ref].dtype, Index=dtypes.INT32
        )
        ones = self._constant(node, carrier, [1] * len(sizes), np.int32)
        counts = self._with_size(node, ones, 0, sizes[0] or 1, carrier, axis)
        return self._add(node, "Tile", item, counts, T=self._probed[ref].dtype)

    def _with_size(self, node: Node, sizes: Ref, index: int, was: int, x: Ref, axis: int) -> Ref:
        """The vector `sizes`, whose item `index` grows as that axis of `x` does."""
        dtype = self._probed[sizes].dtype or dtypes.INT32
        count = len(partial_ints(self._probed[sizes]) or ())
        shape = self._add(node, "Shape", x, T=self._probed[x].dtype, out_type=dtype)
        types = {"Tparams": dtype, "Tindices": dtypes.INT32, "Taxis": dtypes.INT32}
        position, zero = (self._constant(node, x, n, np.int32) for n in (axis, 0))
        size = self._add(node, "GatherV2", shape, position, zero, **types)
        before = self._size(x, axis) // _PROBE
        if was != before:
            common = math.gcd(was, before)
            factor, divisor = (self._constant(node, sizes, n // common) for n in (was, before))
            size = self._add(
                node, "FloorDiv", self._add(node, "Mul", size, factor, T=dtype), divisor, T=dtype
            )
        is_batch = np.arange(count) == index
        rest = self._add(node, "Mul", sizes, self._constant(node, sizes, ~is_batch), T=dtype)
        batch = self._add(node, "Mul", size, self._constant(node, sizes, is_batch), T=dtype)
        return self._add(node, "Add", rest, batch, T=dtype)

    def _constant(self, node: Node, like: Ref, value: Any, dtype: Any = None) -> Ref:
        """In the TF1 loop of `like`, and by default of its type."""
        numpy_type = dtype or (self._probed[like].dtype or dtypes.INT32).numpy
        controls = (node.inputs[0].node,) if node.inputs[0].node in self._in_loops else ()
        tensor = Tensor(np.array(value, numpy_type))
        return self._put(as_constant(Node(self._name(node), "", controls=controls), tensor))

    def _add(self, node: Node, op: str, *inputs: Ref, **attrs: Any) -> Ref:
        dtype = attrs.get("out_type") or attrs.get("T") or attrs["Tparams"]
        attrs = {**opdefs.get(op).defaults, **attrs}
        return self._put(Node(self._name(node), op, inputs, attrs, dtypes=(dtype,)))

    def _name(self, node: Node) -> str:
        return unused_name(f"{node.name}/batch_{len(self._nodes)}", self._function.body.nodes)

    def _put(self, node: Node) -> Ref:
        self._nodes[node.name] = node
        self._probe(node)
        return Ref(node.name)
