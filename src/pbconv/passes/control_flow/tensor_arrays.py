"""TensorArrays as lists: the float that orders an array's ops becomes the list itself.

An array is changed in place, and a list is not. So this assumes that each op is given the flow of
every write that comes before it, and leaves alone an array of which that cannot be shown. It also
leaves one that has a gradient, one from before V3, and one whose handle or flow goes elsewhere.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from pbconv.base import dtypes, shapes
from pbconv.base.shapes import Shape
from pbconv.graph import Node, Ref
from pbconv.graph.frames import find_frames
from pbconv.graph.fresh_names import Names
from pbconv.graph.order import MERGES, NEXT_ITERATIONS, SWITCHES, TF1_CONTROL_FLOW
from pbconv.rewrite.nodes import constant, make

_CREATE = "TensorArrayV3"
_WRITES = frozenset({"TensorArrayWriteV3", "TensorArrayScatterV3", "TensorArraySplitV3"})
_READS = frozenset(f"TensorArray{name}V3" for name in ("Read", "Gather", "Concat", "Size"))
_USES = _WRITES | _READS | {"TensorArrayCloseV3"}
_FORWARDING = TF1_CONTROL_FLOW | {"Identity", "StopGradient"}


def arrays_to_lists(nodes: Mapping[str, Node], results: Sequence[Ref]) -> dict[str, Node]:
    """Of sorted nodes, which may have TF1 control flow."""
    arrays = _Arrays(nodes, results)
    names = Names(nodes)
    converted: dict[str, Node] = {}
    for node in nodes.values():
        if (array := arrays.of_nodes.get(node.name)) and array not in arrays.left_alone:
            inputs = [Ref(array) if ref == Ref(array, 1) else ref for ref in node.inputs]
            node = node.replace(inputs=tuple(inputs))
            converted.update((new.name, new) for new in _on_list(node, nodes[array], names))
        else:
            converted[node.name] = node
    return converted


class _Arrays:
    def __init__(self, nodes: Mapping[str, Node], results: Sequence[Ref]) -> None:
        self._nodes = nodes
        self._handles: dict[Ref, str] = {}
        self._flows: dict[Ref, str] = {}
        self.of_nodes: dict[str, str] = {}
        """The array that each node makes, works on or passes on."""
        self.left_alone: set[str] = set()
        for node in nodes.values():
            self._follow(node)
        if not self.of_nodes:
            return
        for node in nodes.values():
            self._check_inputs(node)
        self._leave(results)
        self._check_order(across_iterations=False)
        self._check_order(across_iterations=True)

    def _follow(self, node: Node) -> None:
        name = node.name
        if node.op == _CREATE:
            self._handles[Ref(name)] = self._flows[Ref(name, 1)] = self.of_nodes[name] = name
        elif node.op in _FORWARDING:
            for carriers in (self._handles, self._flows):
                if source := next((ref for ref in node.inputs if ref in carriers), None):
                    self.of_nodes[name] = carriers[source]
                    for port in range(len(node.dtypes or ()) if node.op in SWITCHES else 1):
                        carriers[Ref(name, port)] = carriers[source]
        elif node.op in _USES and (array := self._handles.get(node.inputs[0])):
            self.of_nodes[name] = array
            if node.op in _WRITES:
                self._flows[Ref(name)] = array

    def _leave(self, refs: Sequence[Ref]) -> None:
        for carriers in (self._handles, self._flows):
            self.left_alone.update(carriers[ref] for ref in refs if ref in carriers)

    def _check_inputs(self, node: Node) -> None:
        array, inputs = self.of_nodes.get(node.name), node.inputs
        if array is None or node.op == _CREATE:
            self._leave(inputs)
        elif node.op in MERGES:
            if any(self._flows.get(ref) != array for ref in inputs):
                self._leave(inputs)
        elif node.op in _WRITES or node.op in _READS:
            self._leave(inputs[1:-1])
            dtype = node.attrs.get("T") or node.attrs.get("dtype")
            is_alike = dtype in (None, self._nodes[array].attrs["dtype"])
            if self._flows.get(inputs[-1]) != array or not is_alike:
                self._leave(inputs)

    def _check_order(self, across_iterations: bool) -> None:
        """Sets of writes are the bits of integers."""
        nodes = self._nodes
        writes = [name for name in self.of_nodes if nodes[name].op in _WRITES]
        bits = {name: 1 << index for index, name in enumerate(writes)}
        of_array: dict[str, int] = defaultdict(int)
        for name, bit in bits.items():
            of_array[self.of_nodes[name]] |= bit
        # An array that is made within a loop is another one in the next iteration.
        frames = find_frames(nodes).running_in
        renewed: dict[object, int] = defaultdict(int)
        for array, mask in of_array.items():
            renewed[frames.get(array)] |= mask
        earlier: dict[str, int] = defaultdict(int)
        in_flow: dict[str, int] = defaultdict(int)
        before = None
        while before != (before := (dict(earlier), dict(in_flow))):
            for name, node in nodes.items():
                for source in node.sources():
                    if across_iterations or nodes[source].op not in NEXT_ITERATIONS:
                        earlier[name] |= earlier[source] | bits.get(source, 0)
                for ref in node.inputs:
                    is_followed = across_iterations or nodes[ref.node].op not in NEXT_ITERATIONS
                    if ref in self._flows and is_followed:
                        in_flow[name] |= in_flow[ref.node] | bits.get(ref.node, 0)
                if node.op in NEXT_ITERATIONS:
                    earlier[name] &= ~renewed[frames.get(name)]
        switched: dict[tuple[str, Ref], int] = {}
        for name, array in self.of_nodes.items():
            node = nodes[name]
            if node.op in _WRITES or node.op in _READS or node.op in NEXT_ITERATIONS:
                if earlier[name] & of_array[array] & ~in_flow[name]:
                    self.left_alone.add(array)
            # A choice between an older and a newer flow would undo a write.
            elif node.op in SWITCHES and Ref(name) in self._flows:
                first = switched.setdefault((array, node.inputs[1]), in_flow[name])
                if first != in_flow[name]:
                    self.left_alone.add(array)


def _on_list(node: Node, array: Node, names: Names) -> Iterator[Node]:
    if node.op in _FORWARDING:
        types = [dtypes.VARIANT] * len(node.dtypes or ())
        if node.op in MERGES:
            types[1] = dtypes.INT32
        op = "Identity" if node.op == "StopGradient" else node.op
        yield node.replace(op=op, attrs={**node.attrs, "T": dtypes.VARIANT}, dtypes=tuple(types))
        return
    made: list[Node] = []
    dtype, declared = array.attrs["dtype"], array.attrs["element_shape"].dims
    flow, operands = node.inputs[-1], node.inputs[1:-1]

    def add(value: object, dtype: dtypes.DType = dtypes.INT32) -> Ref:
        # The control edge puts the constant in the node's frame.
        made.append(constant(names.new(f"{node.name}/shape"), value, dtype, [flow.node]))
        return Ref(made[-1].name)

    def shape(asked: Shape = None) -> Ref:
        dims = shapes.merge(declared, asked) if shapes.compatible(declared, asked) else asked
        return add(-1 if dims is None else [-1 if dim is None else dim for dim in dims])

    attrs = {"element_dtype": dtype}
    if node.op == _CREATE:
        op, inputs = "TensorListReserve", [shape(), node.inputs[0]]
        attrs["shape_type"] = dtypes.INT32
    elif node.op == "TensorArrayWriteV3":
        op, inputs = "TensorListSetItem", [flow, *operands]
        attrs["resize_if_index_out_of_bounds"] = array.attrs["dynamic_size"]
    elif node.op == "TensorArrayScatterV3":
        op, inputs = "TensorListScatterIntoExistingList", [flow, operands[1], operands[0]]
    elif node.op == "TensorArraySplitV3":
        op, inputs = "TensorListSplit", [operands[0], shape(), operands[1]]
        attrs["shape_type"] = dtypes.INT32
    elif node.op == "TensorArrayReadV3":
        op, inputs = "TensorListGetItem", [flow, *operands, shape()]
    elif node.op == "TensorArrayGatherV3":
        op, inputs = "TensorListGather", [flow, *operands, shape(node.attrs["element_shape"].dims)]
    elif node.op == "TensorArrayConcatV3":
        rest = node.attrs["element_shape_except0"].dims
        element = shape(None if rest is None else (None, *rest))
        op, inputs = "TensorListConcatV2", [flow, element, add([], dtypes.INT64)]
        attrs["shape_type"] = dtypes.INT32
    elif node.op == "TensorArraySizeV3":
        op, inputs, attrs = "TensorListLength", [flow], {}
    else:
        op, inputs, attrs = "NoOp", [], {}
    yield from made
    yield make(node.name, op, inputs, [*node.controls, flow.node], **attrs)
