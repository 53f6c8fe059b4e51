"""Rules about names, and the edges between nodes."""

from __future__ import annotations

import re
from collections.abc import Iterator

from pbconv.base.errors import Diagnostic
from pbconv.checks.attrs import fix_missing_type
from pbconv.checks.rule import FLOAT_T, Rule, attr, node
from pbconv.checks.subject import Subject, excused
from pbconv.graph.attrs import NO_VALUE
from pbconv.proto.graph_pb2 import NodeDef
from pbconv.schema import opdefs
from pbconv.schema.attr_checks import attr_fault
from pbconv.schema.opdefs import Attr

_NODE_NAME = re.compile(r"[A-Za-z0-9._][A-Za-z0-9_./>-]*")
_COLOCATED = "loc:@"


def _find_bad_names(subject: Subject) -> Iterator[Diagnostic]:
    for stored in subject.opened.graph_def.node:
        found = subject.graph.nodes[stored.name]
        if not _NODE_NAME.fullmatch(found.name):
            message = "TensorFlow takes only letters, digits and . _ / > - in a name"
            yield found.problem("node-name", f"{message}, and not / > - at its start")
        elif found.name.startswith("_"):
            yield found.warning(
                "node-name", "tf.import_graph_def refuses a name that starts with _"
            )


def _data_first(stored: NodeDef) -> list[str]:
    return sorted(stored.input, key=lambda edge: edge.startswith("^"))


def _find_bad_order(subject: Subject) -> Iterator[Diagnostic]:
    graph_def = subject.opened.graph_def
    functions = {f.signature.name: f.node_def for f in graph_def.library.function}
    message = "control inputs (^name) must follow all the others"
    for function, nodes in [(None, graph_def.node), *functions.items()]:
        for stored in nodes:
            if len(stored.input) > 1 and stored.input[:] != _data_first(stored):
                found = Diagnostic("input-order", message, stored.name, stored.op, None, function)
                is_reached = function is None or function in subject.called
                yield found if is_reached else excused(found, "if the function is called")


def _fix_order(_problem: Diagnostic, stored: NodeDef, _subject: Subject) -> str:
    stored.input[:] = _data_first(stored)
    return "move the control inputs to the end"


def _find_values_for_refs(subject: Subject) -> Iterator[Diagnostic]:
    """pbconv runs these, since old freezing left them behind."""
    root = subject.instance()
    nodes = root.function.body.nodes
    for name, found in nodes.items():
        op_def = opdefs.find(found.op)
        if not op_def or name in root.broken or not any(arg.is_ref for arg in op_def.inputs):
            continue
        for arg, ref in zip(opdefs.spread(op_def.inputs, found.attrs), found.inputs):
            source = nodes[ref.node]
            source_def = None if ref.node in root.broken else opdefs.find(source.op)
            outputs = opdefs.spread(source_def.outputs, source.attrs) if source_def else []
            if arg.is_ref and ref.port < len(outputs) and not outputs[ref.port].is_ref:
                message = f"input {arg.name} must be a reference, as a TF1 variable gives"
                yield found.problem("input-dtype", f"{message}, but {ref} ({source.op}) is a value")
                break


def _gone(group: str, subject: Subject) -> str | None:
    other = group.removeprefix(_COLOCATED)
    return other if other != group and other not in subject.graph.nodes else None


def _find_lost_colocations(subject: Subject) -> Iterator[Diagnostic]:
    for found in subject.graph.nodes.values():
        groups = found.attrs.get("_class", NO_VALUE)
        if groups is NO_VALUE:
            continue
        if fault := attr_fault(Attr("_class", "list(string)"), groups):
            yield found.problem(*fault, "_class")
        elif gone := [other for group in groups if (other := _gone(group, subject)) is not None]:
            message = f"attr _class ties it to {gone[0]}, which is not in the graph"
            yield found.warning("colocation", f"{message}; TensorFlow refuses that", "_class")


def _fix_colocation(_problem: Diagnostic, stored: NodeDef, subject: Subject) -> str:
    groups = stored.attr["_class"].list.s
    groups[:] = [s for s in groups if _gone(s.decode(errors="surrogateescape"), subject) is None]
    if groups:
        return "remove that node from the attr"
    del stored.attr["_class"]
    return "remove the attr"


RULES = [
    Rule(
        "duplicate-name",
        "error",
        "An earlier node has the same name.",
        "Inputs refer to nodes by name, so each name must be unique. Rename one of the two.",
        node("NoOp", name="x", inputs=()),
    ),
    Rule(
        "node-name",
        "error",
        "The name has a character that TensorFlow refuses. A leading `_` is a warning.",
        """A name is made of letters, digits and . _ / > -, and starts with a letter, a digit or
        a dot. Names that start with _ are kept for TensorFlow's own nodes.""",
        node("Relu", FLOAT_T, name="my relu"),
        find=_find_bad_names,
    ),
    Rule(
        "dangling-input",
        "error",
        "An input, or a function's result, names no node.",
        """The node may have been renamed or removed. `pbconv edit --rename` renames a node
        together with the inputs that name it.""",
        node("Relu", FLOAT_T, inputs=("x1",)),
    ),
    Rule(
        "output-index",
        "error",
        "An input names an output that its node does not have.",
        "Outputs count from 0, and `name` is short for `name:0`.",
        node("Relu", FLOAT_T, inputs=("x:1",)),
    ),
    Rule(
        "input-count",
        "error",
        "The node has too many or too few inputs.",
        """`pbconv ops OP` lists an op's inputs. Where it takes a list, an attr such as N gives
        the list's length. Control inputs (^name) do not count.""",
        node("AddV2", FLOAT_T),
    ),
    Rule(
        "input-dtype",
        "error",
        "An input, or a function's result, has the wrong type.",
        """TensorFlow never converts a tensor by itself. Make the node's type attr, usually T, that
        of its input, or put a Cast between the two. Ops such as Assign need a reference to a TF1
        variable, which old freezing tools replaced with a constant; pbconv still runs those.""",
        node("Relu", attr("T", "type: DT_INT32")),
        find=_find_values_for_refs,
        fix=fix_missing_type,
        fixes="adds the type attr, if it is absent and its default is not the inputs' type.",
    ),
    Rule(
        "input-order",
        "error",
        "A control input comes before a data input.",
        'TensorFlow fails with "Control dependencies must come after regular dependencies".',
        node("Relu", FLOAT_T, inputs=("^x", "x")),
        find=_find_bad_order,
        fix=_fix_order,
        fixes="moves the control inputs to the end.",
    ),
    Rule(
        "cycle",
        "error",
        "The node depends on itself, other than through NextIteration into Merge.",
        "No order of the nodes can compute it. An input on the cycle names the wrong node.",
        node("AddV2", FLOAT_T, inputs=("x", "y")),
    ),
    Rule(
        "frame",
        "error",
        "A node mixes inputs from different TF1 loops, or leaves a loop that it is not in.",
        """A tensor enters a TF1 loop through an Enter node and leaves it through an Exit node.
        All the inputs of any other node must be in the same loop.""",
        node("Exit", FLOAT_T),
    ),
    Rule(
        "colocation",
        "warning",
        "`_class` names a node that is gone, which `tf.import_graph_def` refuses.",
        """The attr only asks for two nodes to be on one device, so pbconv ignores it. TensorFlow
        fails with "expects to be colocated with unknown node".""",
        node("Relu", FLOAT_T, attr("_class", 'list { s: "loc:@gone" }')),
        find=_find_lost_colocations,
        fix=_fix_colocation,
        fixes="removes that node from the attr, and the attr if it is then empty.",
    ),
]
