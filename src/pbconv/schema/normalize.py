"""The attr normalizer: checks each node against its op's signature, and reports every problem."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pbconv.base.dtypes import DType
from pbconv.base.errors import Diagnostic, did_you_mean
from pbconv.base.limits import check_time
from pbconv.graph import AttrParameter, FuncRef, Function, Graph, Node, Ref, ShapeAttr, Tensor
from pbconv.graph.attrs import NO_VALUE
from pbconv.graph.frames import find_frames
from pbconv.graph.order import sort_nodes
from pbconv.schema import opdefs
from pbconv.schema.attr_checks import attr_fault
from pbconv.schema.internal_ops import INTERNAL_OPS
from pbconv.schema.legacy import RESTATED, Restater, remark_on
from pbconv.schema.op_sets import BATCH_NORMS, TRANSPOSED_CONVOLUTIONS
from pbconv.schema.opdefs import Arg, Attr, OpDef
from pbconv.schema.window import window_problems

# The ops whose later inputs are left out of a text graph that only lists the layers.
_WEIGHTED = {
    *("Conv2D", "Conv3D", "DepthwiseConv2dNative", "DepthwiseConv2dNativeBackpropInput"),
    *("MatMul", "BiasAdd", *TRANSPOSED_CONVOLUTIONS, *BATCH_NORMS),
}
_LAST_PRODUCER_WITHOUT_SCALAR_PLACEHOLDERS = 21
_MOST_OUTPUTS = 2**17
_MOST_SUGGESTIONS = 20
# Other attrs, as of ops for TPUs, may be left without a function.
_CALLED_ATTRS = frozenset({"f", "cond", "body", "then_branch", "else_branch"})


@dataclass
class Normalized:
    graph: Graph
    """Sorted, with every attr explicit and every node's `dtypes` set where they can be told."""
    problems: list[Diagnostic]
    broken: set[str]
    """The nodes with an error, whose attrs and inputs cannot be trusted."""


def normalize(graph: Graph, suggestions: int = _MOST_SUGGESTIONS) -> Normalized:
    """Near names are looked for in the first `suggestions` problems, and in no more than 20."""
    nodes, cycles = sort_nodes(graph.nodes)
    normalizer = _Normalizer(graph, nodes, min(suggestions, _MOST_SUGGESTIONS))
    problems = normalizer.problems
    for node in graph.duplicates:
        problems.append(node.problem("duplicate-name", "an earlier node has the same name"))
    for name, source in cycles:
        message = f"its input {source} depends on it; only NextIteration into Merge may loop"
        problems.append(nodes[name].problem("cycle", message))
    for name, node in nodes.items():
        check_time()
        nodes[name] = normalizer.normalized(node)
    for node in nodes.values():
        normalizer.check_edges(node)
    problems += find_frames(nodes).problems
    broken = {
        found.node for found in problems if found.severity == "error" and found.node is not None
    }
    return Normalized(graph.with_nodes(nodes), problems, broken)


def normalize_alone(graph: Graph, name: str) -> Node:
    """One node without the rest of its graph, which is quick and usually enough."""
    return normalize(graph.with_nodes({name: graph.nodes[name]})).graph.nodes[name]


def signature(op: str, functions: Mapping[str, Function]) -> OpDef | None:
    """The definition of an op, which may be a library function called by its name."""
    return opdefs.find(op) or (_function_signature(functions[op]) if op in functions else None)


def _function_signature(function: Function) -> OpDef:
    def arg(name: str, dtype: Any) -> Arg:
        if isinstance(dtype, AttrParameter):
            return Arg(name, type_attr=dtype.name)
        return Arg(name, dtype)

    inputs = tuple(arg(name, function.body.nodes[name].attrs["T"]) for name in function.args)
    outputs = tuple(map(arg, function.result_names, function.result_dtypes))
    types = {arg.type_attr for arg in inputs + outputs if arg.type_attr}
    attrs = {name: Attr(name, "type", function.parameters.get(name)) for name in types}
    return OpDef(function.name, inputs, outputs, attrs, stateful=True)


class _Normalizer:
    def __init__(self, graph: Graph, nodes: Mapping[str, Node], suggestions: int) -> None:
        self.graph = graph
        self._suggestions = suggestions
        self.nodes = nodes
        self.problems: list[Diagnostic] = []
        self._restater = Restater(nodes, self.problems)
        self._expected: dict[str, list[DType | None]] = {}
        self._ordinary_ops: set[str] = set()
        # For each kind of faultless node: the first one, whose attrs the key names, and its result.
        self._faultless: dict[Hashable, tuple[Node, Node]] = {}

    def normalized(self, node: Node) -> Node:
        if node.op not in self._ordinary_ops and (unchecked := self._without_signature(node)):
            return unchecked
        if node.op in RESTATED:
            node = self._restater.restated(node)
        key = node.op, id(node.attrs), len(node.inputs)
        if known := self._faultless.get(key):
            like = known[1]
            self._expected[node.name] = self._expected.get(like.name, [])
            return Node(
                node.name, node.op, node.inputs, like.attrs, node.controls, node.device, like.dtypes
            )
        earlier = len(self.problems)
        checked = self._checked(node)
        if len(self.problems) == earlier:
            self._faultless[key] = node, checked
        return checked

    def _without_signature(self, node: Node) -> Node | None:
        """Report what is amiss with the op itself. Gives the node if no more can be checked."""
        op_def = signature(node.op, self.graph.functions)
        # A node from a file has no types yet. One that a pass has made does.
        if op_def is None or (node.op in INTERNAL_OPS and node.dtypes is None):
            hint = self._suggest(node.op, opdefs.names())
            self.problems.append(node.problem("unknown-op", f"TensorFlow has no such op{hint}"))
            return node.replace(dtypes=None)
        if op_def.is_open:
            types = [node.attrs.get(arg.type_attr, arg.dtype) for arg in op_def.outputs]
            return node.replace(dtypes=tuple(t if isinstance(t, DType) else None for t in types))
        if node.op not in self.graph.functions and (remark := remark_on(node, self.graph.producer)):
            self.problems.append(remark)
        elif node.op not in INTERNAL_OPS:
            self._ordinary_ops.add(node.op)
        return None

    def _checked(self, node: Node) -> Node:
        op_def = signature(node.op, self.graph.functions)
        assert op_def
        attrs = {**op_def.defaults, **node.attrs}
        if not attrs.keys() >= op_def.attrs.keys():
            self._infer_attrs(node, op_def, attrs)
        sound = self._check_attrs(node, op_def, attrs)
        if node.op == "Placeholder" and attrs["shape"] == ShapeAttr(()):  # noqa: SIM102
            if self.graph.producer <= _LAST_PRODUCER_WITHOUT_SCALAR_PLACEHOLDERS:
                attrs["shape"] = ShapeAttr(None)
        self._check_input_count(node, op_def, sound)
        outputs = _dtypes(op_def.outputs, sound)
        if outputs is None and all(arg.length(sound) is not None for arg in op_def.outputs):
            message = f"it has more than {_MOST_OUTPUTS:,} outputs"
            self.problems.append(node.problem("attr-value", message))
        node = node.replace(attrs=attrs, dtypes=None if outputs is None else tuple(outputs))
        self.problems += window_problems(node, sound)
        if node.op == "Const" and "value" in sound and "dtype" in sound:
            self._check_constant(node, sound["value"], sound["dtype"])
        for name in sorted(_CALLED_ATTRS.intersection(sound)):
            if type(sound[name]) is FuncRef and not sound[name].name:
                message = f"attr {name} names no function"
                self.problems.append(node.problem("missing-function", message, name))
        for ref in node.function_refs():
            if ref.name not in self.graph.functions and not opdefs.find(ref.name):
                message = f"function {ref.name} is not in the graph's library"
                self.problems.append(node.problem("missing-function", message))
        return node

    def _infer_attrs(self, node: Node, op_def: OpDef, attrs: dict[str, Any]) -> None:
        """Fill in the lengths and types that the inputs leave no doubt about."""
        found: dict[str, Any] = {}
        given = [self._dtype_of(ref) for ref in node.inputs]
        lengths = [arg.length(attrs) for arg in op_def.inputs]
        open_args = [arg for arg, length in zip(op_def.inputs, lengths) if length is None]
        spare = len(given) - sum(length or 0 for length in lengths)
        if len({arg.number_attr or arg.type_list_attr for arg in open_args}) > 1 or spare < 0:
            return
        start = 0
        for arg, length in zip(op_def.inputs, lengths):
            length = spare // len(open_args) if length is None else length
            types, start = given[start : start + length], start + length
            if arg.number_attr:
                found[arg.number_attr] = length
            if arg.type_list_attr and None not in types:
                found[arg.type_list_attr] = tuple(types)
            if arg.type_attr and (known := [dtype for dtype in types if dtype]):
                found.setdefault(arg.type_attr, known[0])
        if node.op == "Const" and isinstance(attrs.get("value"), Tensor):
            found["dtype"] = attrs["value"].dtype
        for name in found.keys() - attrs.keys():
            attrs[name] = found[name]
            message = f"attr {name} is missing, and TensorFlow needs it; taken to be {found[name]}"
            self.problems.append(node.warning("inferred-attr", message, name))

    def _check_attrs(self, node: Node, op_def: OpDef, attrs: dict[str, Any]) -> dict[str, Any]:
        """Report what is wrong with `attrs`, and give those that are sound."""
        sound = {}
        for name, attr in op_def.attrs.items():
            if name not in attrs:
                allowed = f"; allowed: {', '.join(map(repr, attr.allowed))}" if attr.allowed else ""
                message = f"attr {name}, of type {attr.type}, is missing{allowed}"
                self.problems.append(node.problem("missing-attr", message, name))
                continue
            if attr.type.startswith("list(") and attrs[name] == NO_VALUE:
                attrs[name] = ()
            if attrs[name] is not attr.default and (fault := attr_fault(attr, attrs[name])):
                self.problems.append(node.problem(*fault, name))
            else:
                sound[name] = attrs[name]
        for name in node.attrs:
            if name not in op_def.attrs and name[:1] != "_" and node.op not in self.graph.functions:
                hint = self._suggest(name, list(op_def.attrs))
                message = f"the op has no attr {name}, so it has no effect{hint}"
                self.problems.append(node.warning("unknown-attr", message, name))
        return sound

    def _check_input_count(self, node: Node, op_def: OpDef, attrs: Mapping[str, Any]) -> None:
        lengths = [arg.length(attrs) for arg in op_def.inputs]
        if None in lengths:
            return
        count = sum(length or 0 for length in lengths)
        if count == len(node.inputs):
            self._expected[node.name] = _dtypes(op_def.inputs, attrs, count) or []
            return
        names = ", ".join(
            f"{length} x {arg.name}" if arg.is_list else arg.name
            for arg, length in zip(op_def.inputs, lengths)
        )
        message = f"the op takes {count} inputs ({names or 'none'}), but has {len(node.inputs)}"
        self.problems.append(node.problem("input-count", message))

    def _check_constant(self, node: Node, value: Tensor, dtype: DType) -> None:
        if value.dtype is not dtype:
            message = f"attr dtype is {dtype}, but the value is {value}"
            self.problems.append(node.problem("bad-tensor", message, "dtype"))

    def check_edges(self, node: Node) -> None:
        if not self._has_expected_inputs(node):
            self._report_edges(node)

    def _has_expected_inputs(self, node: Node) -> bool:
        nodes = self.nodes
        try:
            given = [(nodes[name].dtypes or ())[port] for name, port in node.inputs]
        except LookupError:
            return False
        if node.controls and not all(map(nodes.__contains__, node.controls)):
            return False
        return given == self._expected.get(node.name)

    def _report_edges(self, node: Node) -> None:
        for name in node.sources():
            if name not in self.nodes:
                hint = self._suggest(name, self.nodes)
                is_weight = node.op in _WEIGHTED and Ref(name) in node.inputs[1:]
                if is_weight and not hint:
                    hint = "; if this text goes with a .pb that holds the weights, use that file"
                message = f"its input {name} is not in the graph{hint}"
                self.problems.append(node.problem("dangling-input", message))
        expected = self._expected.get(node.name)
        for index, ref in enumerate(node.inputs):
            given = self.nodes[ref.node].dtypes if ref.node in self.nodes else None
            if given is None:
                continue
            if ref.port >= len(given):
                message = f"its input is {ref}, but {ref.node} has {len(given)} outputs"
                self.problems.append(node.problem("output-index", message))
            elif expected and expected[index] and given[ref.port] not in (None, expected[index]):
                self._report_dtype(node, index, expected[index], given[ref.port])

    def _report_dtype(
        self, node: Node, index: int, expected: DType | None, given: DType | None
    ) -> None:
        op_def = signature(node.op, self.graph.functions)
        assert op_def
        arg = opdefs.spread(op_def.inputs, node.attrs)[index]
        attr = arg.type_attr or arg.type_list_attr or None
        because = f" (attr {attr})" if attr else ""
        message = (
            f"input {index} ({arg.name}) must be {expected}{because}, "
            f"but {node.inputs[index]} is {given}"
        )
        self.problems.append(node.problem("input-dtype", message, attr))

    def _dtype_of(self, ref: Ref) -> DType | None:
        types = self.nodes[ref.node].dtypes if ref.node in self.nodes else None
        return types[ref.port] if types and ref.port < len(types) else None

    def _suggest(self, word: str, choices: Sequence[str] | Mapping[str, Any]) -> str:
        # Each search reads all the choices, so a thoroughly broken graph gets only a few.
        if len(self.problems) >= self._suggestions or len(choices) > 5000:
            return ""
        return did_you_mean(word, choices)


def _dtypes(
    args: Sequence[Arg], attrs: Mapping[str, Any], most: int = _MOST_OUTPUTS
) -> list[DType | None] | None:
    """The type of each of the flat inputs or outputs, if they can be counted."""
    types: list[DType | None] = []
    for arg in args:
        length = arg.length(attrs)
        if length is None or length > most:
            return None
        if arg.type_list_attr:
            types += attrs[arg.type_list_attr]
        else:
            types += [attrs.get(arg.type_attr) if arg.type_attr else arg.dtype] * length
    return types
