"""A graph in MLIR's `tf` dialect: one `func.func` for it, and one for each function it calls."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from pbconv.base import dtypes, shapes
from pbconv.base.errors import UnsupportedError, at_node, printable, raise_errors
from pbconv.exporters.mlir import syntax
from pbconv.graph import FuncRef, Node, Ref
from pbconv.graph.order import TF1_CONTROL_FLOW, unused_name
from pbconv.graph.subgraph import FEEDABLE, PLACEHOLDERS, extract
from pbconv.infer.bodies import Body, infer_bodies
from pbconv.infer.calls import CASES, IFS, WHILES, branches
from pbconv.kernel.facts import Fact
from pbconv.loading.opening import Opened
from pbconv.schema import opdefs
from pbconv.schema.functions import Functions, Instance, normalize_function
from pbconv.schema.normalize import normalize


def to_mlir(opened: Opened) -> str:
    """The part of the graph between its inputs and outputs, or all of it if it has no outputs."""
    root, args = _entry(opened)
    functions = Functions(opened.graph.functions)
    bodies = infer_bodies(root, functions)
    _refuse_the_inexpressible(list(bodies.values()))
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


def _refuse_the_inexpressible(bodies: Sequence[Body]) -> None:
    examples: dict[str, str] = {}
    for body in bodies:
        for node in body.instance.function.body.nodes.values():
            if node.op in TF1_CONTROL_FLOW or node.op in ("LoopCond", "ControlTrigger"):
                examples.setdefault(node.op, node.name)
    if examples:
        listed = ", ".join(f"{op} (node {name})" for op, name in examples.items())
        raise UnsupportedError(
            printable(f"MLIR's tf dialect has no TF1 control flow, and the graph uses {listed}; ")
            + "if it only chooses between training and inference, remove it with "
            "`pbconv optimize --bind`"
        )
    problems = [problem for body in bodies for problem in body.instance.problems]
    for body in bodies:
        problems += body.inferred.problems.values()
    raise_errors(problems)


class _Writer:
    def __init__(
        self,
        instance: Instance,
        bodies: dict[Instance, Body],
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

    def entry(self, args: Sequence[str]) -> Iterator[str]:
        inputs = syntax.string(",".join(args))
        outputs = syntax.string(",".join(map(str, self.function.results)))
        names = f"inputs = {inputs}, outputs = {outputs}"
        return self._function("", args, f" attributes {{tf.entry_function = {{{names}}}}}")

    def private(self) -> Iterator[str]:
        return self._function("private ", self.function.args, "")

    def _function(self, visibility: str, args: Sequence[str], attributes: str) -> Iterator[str]:
        self.values = {name: f"%arg{index}" for index, name in enumerate(args)}
        parameters = ", ".join(f"{self.values[name]}: {self._type(Ref(name))}" for name in args)
        results = self.function.results
        name = syntax.identifier(self.symbols[self.body.instance])
        returned = f" -> {self._result_types(results)}" if results else ""
        yield f"func.func {visibility}@{name}({parameters}){returned}{attributes} {{"
        count = 0
        for node in self.nodes.values():
            if node.name in self.values:
                continue
            outputs = len(node.dtypes or ())
            self.values[node.name] = f"%{count}"
            assigned = f"%{count}{f':{outputs}' * (outputs > 1)} = " * bool(outputs)
            count += bool(outputs)
            try:
                yield f"  {assigned}{self._operation(node)} loc({syntax.string(node.name)})"
            except UnsupportedError as error:
                raise at_node(node.name, node.op, error) from None
        operands = f" {self._operands(results)} : {self._types(results)}" if results else ""
        yield f"  func.return{operands}"
        yield "}"

    def _operation(self, node: Node) -> str:
        op, attrs = self._spelling(node)
        if node.device:
            attrs["device"] = node.device
        spelt = {name: syntax.attr(value, self._symbol) for name, value in attrs.items()}
        spelt |= _segment_sizes(node)
        listed = ", ".join(f"{name} = {spelt[name]}" for name in sorted(spelt))
        outputs = [Ref(node.name, port) for port in range(len(node.dtypes or ()))]
        return (
            f"{syntax.string(f'tf.{op}')}({self._operands(node.inputs)})"
            f"{f' {{{listed}}}' * bool(listed)}"
            f" : ({self._types(node.inputs)}) -> {self._result_types(outputs)}"
        )

    def _spelling(self, node: Node) -> tuple[str, dict[str, object]]:
        """The dialect's op, and the attrs that its operand and result types do not imply."""
        op_def = opdefs.find(node.op)
        if op_def is None:
            return "LegacyCall", {"f": self.functions.callee(node)}
        if op_def.is_open:
            raise UnsupportedError("a custom op has no definition in the tf dialect")
        if node.op == "DataFormatVecPermute" and len(node.attrs["src_format"]) != 4:
            raise UnsupportedError("the tf dialect permutes only layouts of four dimensions")
        args = op_def.inputs + op_def.outputs
        implied = {name for a in args for name in (a.type_attr, a.number_attr, a.type_list_attr)}
        if node.op == "ParseExampleV2":
            implied.remove("num_sparse")
        attrs = {name: node.attrs[name] for name in op_def.attrs.keys() - implied}
        attrs = {name: value for name, value in attrs.items() if value != FuncRef("")}
        if node.op in IFS | CASES | WHILES:
            del attrs["output_shapes"]
            op = node.op.removeprefix("Stateless")
            return op, attrs | {"is_stateless": op != node.op}
        return node.op, attrs

    def _symbol(self, ref: FuncRef) -> str:
        if (name := self.symbols.get(self.functions.instance(ref))) is None:
            raise UnsupportedError(f"function {ref.name} has too many instances")
        return f"@{syntax.identifier(name)}"

    def _operands(self, refs: Sequence[Ref]) -> str:
        return ", ".join(
            self.values[ref.node] + f"#{ref.port}" * (len(self.nodes[ref.node].dtypes or ()) > 1)
            for ref in refs
        )

    def _types(self, refs: Sequence[Ref]) -> str:
        return ", ".join(map(self._type, refs))

    def _result_types(self, refs: Sequence[Ref]) -> str:
        return self._types(refs) if len(refs) == 1 else f"({self._types(refs)})"

    def _type(self, ref: Ref) -> str:
        node, fact = self.nodes[ref.node], self.body.inferred[ref]
        dtype = (node.dtypes or ())[ref.port]
        if dtype is None:
            raise UnsupportedError(printable(f"the type of {ref} is not known"))
        element = syntax.element_type(dtype, fact.is_ref)
        content = fact.content
        if content is None and isinstance(held := node.attrs.get("element_dtype"), dtypes.DType):
            content = Fact(held)
        if dtype.kind == "handle" and content and content.dtype and not fact.is_ref:
            is_list = dtype is dtypes.VARIANT
            shape = content.shape[1:] if is_list and content.shape else content.shape
            element += f"<{syntax.tensor_type(syntax.element_type(content.dtype), shape)}>"
        shape = fact.shape
        if node.op in IFS | CASES:  # The type must also fit a branch that is never taken.
            for branch in map(self.functions.instance, branches(node)):
                result = self.bodies[branch].inferred[branch.function.results[ref.port]]
                shape = shape if shapes.compatible(shape, result.shape) else None
        return syntax.tensor_type(element, shape)


def _segment_sizes(node: Node) -> dict[str, str]:
    """Where an op has several lists, the dialect needs to be told how long each is."""
    op_def = opdefs.find(node.op) or opdefs.OpDef(node.op)
    return {
        f"{side}SegmentSizes": f"array<i32: {', '.join(str(a.length(node.attrs)) for a in args)}>"
        for side, args in (("operand", op_def.inputs), ("result", op_def.outputs))
        if sum(arg.is_list for arg in args) > 1
    }
