"""A graph in MLIR's `tf` dialect: one `func.func` for it, and one for each function it calls."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from pbconv.base import dtypes, shapes
from pbconv.base.errors import UnsupportedError, at_node, printable, raise_errors
from pbconv.exporters.mlir import syntax
from pbconv.exporters.mlir.strictness import objection
from pbconv.formats.mlir.bodies import has_effect
from pbconv.formats.mlir.naming import CONTROL_RESULTS, RESULT_NAMES
from pbconv.formats.mlir.node_attrs import AFTER
from pbconv.graph import FuncRef, Node, Ref, ShapeAttr
from pbconv.graph.order import unused_name
from pbconv.graph.subgraph import FEEDABLE, PLACEHOLDERS, extract
from pbconv.infer.bodies import InferredFunction, infer_bodies
from pbconv.infer.calls import CASES, IFS, WHILES, branches
from pbconv.kernel.facts import Fact
from pbconv.loading.opening import Opened
from pbconv.ops.state.list_facts import Elements
from pbconv.passes.control_flow.functional import ROUTING, to_functional
from pbconv.schema import opdefs
from pbconv.schema.functions import Functions, Instance, normalize_function
from pbconv.schema.normalize import normalize


def to_mlir(opened: Opened) -> str:
    """The part of the graph between its inputs and outputs, or all of it if it has no outputs."""
    root, args = _entry(opened)
    root = _without_tf1_control_flow(root)
    functions = Functions(root.function.body.functions)
    bodies = infer_bodies(root, functions)
    raise_errors(found for body in bodies.values() for found in body.inferred.problems.values())
    symbols: dict[Instance, str] = {}
    taken: set[str] = set()
    for instance in bodies:
        symbols[instance] = unused_name(instance.function.name or "main", taken)
        taken.add(symbols[instance])

    lines = [f"module attributes {{tf.versions = {{producer = {opened.graph.producer} : i32}}}} {{"]
    for instance in bodies:
        writer = _Writer(instance, bodies, functions, symbols)
        written = writer.entry(args) if instance is root else writer.private()
        lines += [f"  {line}" for line in written]
    return "\n".join([*lines, "}", ""])


def _entry(opened: Opened) -> tuple[Instance, list[str]]:
    """The main function, and the nodes that are its arguments."""
    graph = opened.graph
    normal = normalize(graph).graph.nodes
    nodes = dict(graph.nodes)
    feeds = {}
    inputs = list(map(Ref.parse, opened.inputs().values()))
    for ref in inputs:
        node = normal.get(ref.node)
        if node and node.op in FEEDABLE:
            if node.op not in PLACEHOLDERS:
                nodes[node.name] = Node(node.name, "Placeholder", attrs=node.attrs)
        elif node and node.dtypes and ref.port < len(node.dtypes):
            feeds[ref] = node.dtypes[ref.port] or dtypes.FLOAT32
    fetches = list(map(Ref.parse, opened.outputs().values()))
    placeholders = [ref.node for ref in inputs if ref not in feeds]
    targets = placeholders if fetches else list(nodes)
    root = normalize_function(extract(graph.with_nodes(nodes), feeds, fetches, targets))
    cut = dict(zip(feeds, root.function.args))
    others = [name for name, n in root.function.body.nodes.items() if n.op in PLACEHOLDERS]
    return root, list(dict.fromkeys([*(cut.get(ref, ref.node) for ref in inputs), *others]))


def _without_tf1_control_flow(root: Instance) -> Instance:
    instances = list(Functions(root.function.body.functions).reachable(root))
    raise_errors(problem for instance in instances for problem in instance.problems)
    nodes = (node for instance in instances for node in instance.function.body.nodes.values())
    if ROUTING.isdisjoint(node.op for node in nodes):
        return root
    return Instance(to_functional(root.function), [], set())


class _Writer:
    def __init__(
        self,
        instance: Instance,
        bodies: dict[Instance, InferredFunction],
        functions: Functions,
        symbols: dict[Instance, str],
    ) -> None:
        self.bodies = bodies
        self.body = bodies[instance]
        self.function = instance.function
        self.nodes = self.function.body.nodes
        self.functions = functions
        self.symbols = symbols
        self.values: dict[str, str] = {}
        self.elements: dict[Ref, str] = {}

    def entry(self, args: Sequence[str]) -> Iterator[str]:
        inputs = syntax.string(",".join(args))
        outputs = syntax.string(",".join(map(str, self.function.results)))
        attrs = {"tf.entry_function": f"{{inputs = {inputs}, outputs = {outputs}}}"}
        return self._function("", args, set(), attrs)

    def private(self) -> Iterator[str]:
        function = self.function
        stored = self.functions.library.get(function.name, function)
        attrs = {RESULT_NAMES: syntax.attr(function.result_names, self._symbol)}
        if stored.control_results:
            attrs[CONTROL_RESULTS] = syntax.attr(stored.control_results, self._symbol)
        named = {name for index, name in enumerate(function.args) if name != f"arg{index}"}
        return self._function("private ", function.args, named, attrs)

    def _function(
        self, visibility: str, args: Sequence[str], named: set[str], attrs: Mapping[str, str]
    ) -> Iterator[str]:
        """The arguments in `named`, and those that are waited for, get a location."""
        named = named.union(*(node.controls for node in self.nodes.values()))
        self.values = {name: f"%arg{index}" for index, name in enumerate(args)}
        parameters = ", ".join(self._parameter(self.nodes[name], name in named) for name in args)
        results = self.function.results
        name = syntax.identifier(self.symbols[self.body.instance])
        returned = f" -> {self._result_types(results)}" if results else ""
        heading = f"func.func {visibility}@{name}({parameters}){returned}"
        yield f"{heading} attributes{_dictionary(attrs)} {{"
        count = 0
        for node in self.nodes.values():
            if node.name in self.values:
                continue
            outputs = len(node.dtypes or ())
            self.values[node.name] = f"%{count}"
            assigned = ""
            if outputs:
                assigned = f"%{count} = " if outputs == 1 else f"%{count}:{outputs} = "
                count += 1
            try:
                yield f"  {assigned}{self._operation(node)} loc({syntax.string(node.name)})"
            except UnsupportedError as error:
                raise at_node(node.name, node.op, error) from None
        operands = f" {self._operands(results)} : {self._types(results)}" if results else ""
        yield f"  func.return{operands}"
        yield "}"

    def _parameter(self, node: Node, is_named: bool) -> str:
        attrs = {f"tf.{name}": value for name, value in self._notes(node).items()}
        spelt = {name: syntax.attr(value, self._symbol) for name, value in attrs.items()}
        location = f" loc({syntax.string(node.name)})" if is_named else ""
        typed = f"{self.values[node.name]}: {self._type(Ref(node.name))}"
        return f"{typed}{_dictionary(spelt)}{location}"

    def _operation(self, node: Node) -> str:
        op, attrs = self._spelling(node)
        attrs |= self._notes(node)
        if node.controls or has_effect(node.op):
            attrs[AFTER] = node.controls
        spelt = {name: syntax.attr(value, self._symbol) for name, value in attrs.items()}
        spelt |= _segment_sizes(node)
        if node.op in WHILES:
            # Despite its name, this tells the compiler that a variable's shape may change.
            spelt["shape_invariant"] = "unit"
        outputs = [Ref(node.name, port) for port in range(len(node.dtypes or ()))]
        return (
            f"{syntax.string(f'tf.{op}')}({self._operands(node.inputs)}){_dictionary(spelt)}"
            f" : ({self._types(node.inputs)}) -> {self._result_types(outputs)}"
        )

    def _notes(self, node: Node) -> dict[str, Any]:
        """The device, and the attrs that no signature has, as far as they still hold."""
        notes = {
            name: value
            for name, value in node.attrs.items()
            if name.startswith("_") and name != "_output_shapes" and _is_plain(value)
        }
        groups = notes.get("_class", ())
        if not isinstance(groups, tuple) or not all(
            str(group).removeprefix("loc:@") in self.nodes for group in groups
        ):
            del notes["_class"]
        return notes | {"device": node.device} if node.device else notes

    def _spelling(self, node: Node) -> tuple[str, dict[str, Any]]:
        """The dialect's op, and the attrs that it does not take from its operands and results."""
        op_def = opdefs.find(node.op)
        if op_def is None:
            return "LegacyCall", {"f": self.functions.callee(node)}
        if op_def.is_open:
            raise UnsupportedError("a custom op has no definition in the tf dialect")
        if reason := objection(node, [self.body.inferred[ref] for ref in node.inputs]):
            raise UnsupportedError(f"the tf dialect {reason}")
        op = node.op.removeprefix("Stateless") if node.op in IFS | CASES | WHILES else node.op
        implied = _implied_attrs(node, op_def) if op in _registered_ops() else set()
        attrs = {name: node.attrs[name] for name in op_def.attrs.keys() - implied}
        attrs = {name: value for name, value in attrs.items() if value != FuncRef("")}
        if node.op in IFS | CASES | WHILES:
            attrs["is_stateless"] = op != node.op
            if not attrs["output_shapes"] and node.op not in WHILES:
                del attrs["output_shapes"]
        return op, attrs

    def _symbol(self, ref: FuncRef) -> str:
        if (name := self.symbols.get(self.functions.instance(ref))) is None:
            raise UnsupportedError(f"function {ref.name} has too many instances")
        return f"@{syntax.identifier(name)}"

    def _operands(self, refs: Sequence[Ref]) -> str:
        return ", ".join(
            self.values[ref.node]
            if len(self.nodes[ref.node].dtypes or ()) == 1
            else f"{self.values[ref.node]}#{ref.port}"
            for ref in refs
        )

    def _types(self, refs: Sequence[Ref]) -> str:
        return ", ".join(map(self._type, refs))

    def _result_types(self, refs: Sequence[Ref]) -> str:
        return self._types(refs) if len(refs) == 1 else f"({self._types(refs)})"

    def _type(self, ref: Ref) -> str:
        node, shape = self.nodes[ref.node], self.body.inferred[ref].shape
        if node.op in IFS | CASES:  # The type must also fit a branch that is never taken.
            for branch in map(self.functions.instance, branches(node)):
                result = self.bodies[branch].inferred[branch.function.results[ref.port]]
                shape = shape if shapes.compatible(shape, result.shape) else None
        if ref not in self.elements:
            self.elements[ref] = self._element_type(ref)
        return syntax.tensor_type(self.elements[ref], shape)

    def _element_type(self, ref: Ref) -> str:
        node, fact = self.nodes[ref.node], self.body.inferred[ref]
        dtype = (node.dtypes or ())[ref.port]
        if dtype is None:
            raise UnsupportedError(printable(f"the type of {ref} is not known"))
        element = syntax.element_type(dtype, fact.is_ref)
        if dtype.kind != "handle" or fact.is_ref:
            return element
        if node.op == "ZerosLike":  # The dialect wants the very same.
            return self.elements.get(node.inputs[0], element)
        content = fact.content or Fact(node.attrs.get("element_dtype"))
        if content.dtype is None or node.op == "AddN":
            return element
        # The compiler takes a list's type for what the list declares of its items.
        declared = content.declared if isinstance(content, Elements) else None
        shape = content.shape if dtype is dtypes.RESOURCE else declared
        return f"{element}<{syntax.tensor_type(syntax.element_type(content.dtype), shape)}>"


def _segment_sizes(node: Node) -> dict[str, str]:
    """Where an op has several lists, the dialect needs to be told how long each is."""
    op_def = opdefs.find(node.op) or opdefs.OpDef(node.op)
    return {
        f"{side}SegmentSizes": f"array<i32: {', '.join(str(a.length(node.attrs)) for a in args)}>"
        for side, args in (("operand", op_def.inputs), ("result", op_def.outputs))
        if sum(arg.is_list for arg in args) > 1
    }


def _dictionary(spelt: Mapping[str, str]) -> str:
    """With a space before it, or nothing if it is empty."""
    entries = [
        syntax.identifier(name) if value == "unit" else f"{syntax.identifier(name)} = {value}"
        for name, value in sorted(spelt.items())
    ]
    return f" {{{', '.join(entries)}}}" if entries else ""


def _is_plain(value: Any) -> bool:
    items = value if isinstance(value, tuple) else (value,)
    return all(
        isinstance(item, str | int | float | ShapeAttr) or item in dtypes.ALL for item in items
    )


def _implied_attrs(node: Node, op_def: opdefs.OpDef) -> set[str]:
    args = op_def.inputs + op_def.outputs
    implied = {name for arg in args for name in (arg.number_attr, arg.type_list_attr)}
    implied.update(arg.type_attr for arg in args if arg.length(node.attrs))
    return implied - {"num_sparse"} if node.op == "ParseExampleV2" else implied


@cache
def _registered_ops() -> frozenset[str]:
    """The dialect takes any other op too, but knows nothing of it, so needs all its attrs."""
    return frozenset(Path(__file__).with_name("registered_ops.txt").read_text("ascii").split())
