"""A graph in which the tensors of called functions can be fed and fetched like any others."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from pbconv.base.errors import PbconvError
from pbconv.graph import Function, Graph, Node
from pbconv.graph.order import called_functions
from pbconv.graph.subgraph import PLACEHOLDERS, VARIABLES
from pbconv.infer.calls import IFS
from pbconv.kernel import registry
from pbconv.passes.simplify.inline import inline_calls
from pbconv.schema import opdefs
from pbconv.schema.functions import CALLS, Functions, normalize_function
from pbconv.schema.op_sets import RANDOM, TABLE_READERS, TABLES

# TensorFlow calls these stateful, but no other node's value depends on when they run.
_ORDERLESS = {"_Arg", "Assert", "Print", "PrintV2", *VARIABLES, *TABLES, *TABLE_READERS, *RANDOM}
_GUARDS = IFS | {"Assert"}
_GATHERERS = ("NoOp", "IdentityN")


def expanded(graph: Graph, used: Collection[str]) -> Graph:
    """`graph` with the calls among `used` inlined. Every node keeps its name and its value.

    Where that part is faulty, it is `graph` itself.
    """
    functions = Functions(graph.functions)
    part = graph.with_nodes({name: node for name, node in graph.nodes.items() if name in used})
    try:
        instance = normalize_function(Function.of(part))
        if instance.broken:
            return graph
        inlined = inline_calls(instance.function, functions)
        if inlined is instance.function:
            return graph
        bodies = [found.function.body for found in functions.reachable(instance)]
    except PbconvError:
        return graph
    nodes = inlined.body.nodes
    if any(name in graph.nodes and name not in used for name in nodes):
        return graph
    has_order = any(_has_order(body.nodes.values(), functions) for body in bodies)
    nodes = _without_waiting_for_inputs(nodes) if has_order else _without_ordering(nodes)
    return graph.with_nodes(graph.nodes | nodes)


def enclosing_node(graph: Graph, name: str) -> Node | None:
    """The loop or branch that holds a node, which is named as OUTER/NODE or as in its function."""
    for outer in graph.nodes.values():
        if outer.op not in registry.CONTROL_FLOW or outer.op in CALLS:
            continue
        inner = name.removeprefix(f"{outer.name}/")
        for function in called_functions(graph, [outer]):
            for node in graph.functions[function].body.nodes.values():
                is_within = inner.startswith(f"{node.name}/") and any(node.function_refs())
                if node.name == inner or is_within:
                    return outer
    return None


def _has_order(nodes: Iterable[Node], functions: Functions) -> bool:
    for node in nodes:
        op_def = opdefs.find(node.op)
        if op_def is None:
            if node.op not in functions.library:
                return True
        elif op_def.stateful and node.op not in _ORDERLESS:
            op = registry.find(node.op)
            only_reads = op and op.reads_variable and not op.writes_variable
            if not only_reads and not any(node.function_refs()):
                return True
    return False


def _without_waiting_for_inputs(nodes: dict[str, Node]) -> dict[str, Node]:
    """A placeholder has no effect to wait for, and a cut further in need not be given it."""
    inputs: set[str] = set()
    for name, node in nodes.items():
        if node.op in (*PLACEHOLDERS, "Identity") and inputs.issuperset(node.sources()):
            inputs.add(name)
    return {
        name: node.replace(controls=tuple(c for c in node.controls if c not in inputs))
        for name, node in nodes.items()
    }


def _without_ordering(nodes: dict[str, Node]) -> dict[str, Node]:
    """A function waits for all its inputs and reads, so feeding its middle would spare nothing.

    Only the edges by which a node waits for an assertion of its own stay.
    """
    loose = {}
    for name, node in nodes.items():
        guards = [control for control in node.controls if nodes[control].op in _GUARDS]
        loose[name] = node.replace(controls=() if node.op in _GATHERERS else tuple(guards))
    return loose
