"""From a frozen function to the canonical graph that a back end's table takes."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

from pbconv.base import dtypes, limits, shapes
from pbconv.base.errors import PbconvError, printable, raise_errors
from pbconv.decompose.driver import all_decompositions
from pbconv.exporters.program import Body, Refusal, Refused
from pbconv.exporters.table import WIRING, Table
from pbconv.exporters.trimming import trimmed
from pbconv.graph import Function, Node, Ref
from pbconv.graph.subgraph import FEEDABLE
from pbconv.infer.calls import CASES, IFS, WHILES, branches
from pbconv.kernel.facts import Fact
from pbconv.passes import pipelines
from pbconv.rewrite.passes import Rewriter
from pbconv.schema.functions import Functions


@dataclass(frozen=True)
class Needs:
    """What an exporter asks of the preparation."""

    table: Table
    pipeline: pipelines.Pipeline
    fixed_sizes: bool = False
    """Whether every size of every input must be known."""


def prepare(function: Function, inputs: Sequence[str], needs: Needs) -> Body:
    """`inputs` names placeholders, which become the arguments.

    Assertions and other checks are dropped: no target can fail a run.
    """
    nodes = dict(function.body.nodes)
    args, open_inputs = [], []
    for index, name in enumerate(inputs):
        assert nodes[name].op in FEEDABLE
        dtype, shape = nodes[name].attrs["dtype"], nodes[name].attrs["shape"].dims
        nodes[name] = Node(name, "_Arg", (), {"T": dtype, "index": index}, dtypes=(dtype,))
        args.append(Fact(dtype, shape))
        if needs.fixed_sizes and not shapes.is_static(shape):
            open_inputs.append(f"{name} has shape {shapes.show(shape)}")
    if open_inputs:
        raise PbconvError(
            printable(
                f"{needs.table.name} needs static shapes, but input {', '.join(open_inputs)}; "
            )
            + "give the sizes as in --input-shape NAME=1,224,224,3"
        )
    function = dataclasses.replace(function, body=function.body.with_nodes(nodes), args=(*inputs,))
    preparer = _Preparer(needs)
    body = preparer.body(function, args, ())
    if preparer.refusals:
        raise Refused(preparer.refusals)
    return body


class _Preparer:
    def __init__(self, needs: Needs) -> None:
        self.refusals: list[Refusal] = []
        self._needs = needs

    def body(self, function: Function, args: Sequence[Fact], callers: tuple[Node, ...]) -> Body:
        if len(callers) > limits.current().call_depth:
            raise limits.current().exceeded(
                "call_depth", "loops and branches are nested too deeply"
            )
        needs, table = self._needs, self._needs.table
        keep = set() if function.name else {ref.node for ref in function.results}
        rewriter = Rewriter(function, args=args, keep=keep)
        reasons = needs.pipeline(rewriter, table.objection)
        body = Body(rewriter.function, rewriter.inferred)
        nodes = body.function.body.nodes
        if not callers:
            raise_errors(found for name, found in body.inferred.problems.items() if name in nodes)
        for name, node in nodes.items():
            why = reasons.get(name) or _fault(body, node, table)
            if why:
                is_cause = _is_cause(body, node, table)
                self.refusals.append(
                    Refusal(node.origin or node, why, (*callers, node)[0].name, is_cause)
                )
            elif any(node.function_refs()):
                body.callees[name] = self._callees(body, node, (*callers, node))
        return body if self.refusals else trimmed(body)

    def _callees(self, body: Body, node: Node, callers: tuple[Node, ...]) -> list[Body]:
        library = body.function.body.functions
        refs, args = list(node.function_refs()), None
        if node.op in WHILES:
            refs, args = [node.attrs["cond"], node.attrs["body"]], body.inferred.facts[node.name]
        elif node.op in IFS | CASES:
            refs, args = list(branches(node)), tuple(body.inferred[x] for x in node.inputs[1:])
        bodies = []
        for ref in refs:
            callee = Functions(library).instance(ref).function
            graph = dataclasses.replace(callee.body, functions=library)
            # Other ops, such as XLA's reductions, apply their function to scalars.
            scalars = [Fact(graph.nodes[name].attrs["T"], ()) for name in callee.args]
            bodies.append(
                self.body(dataclasses.replace(callee, body=graph), args or scalars, callers)
            )
        return bodies


def _fault(body: Body, node: Node, table: Table) -> str | None:
    if problem := body.inferred.problems.get(node.name):
        return problem.message
    ends = [ref for ref in body.function.results if ref.node == node.name]
    if node.op == "_Arg" and not body.function.name:
        ends.append(Ref(node.name))
    facts = [body.inferred[ref] for ref in ends if node.op in WIRING]
    if not body.function.name and any(fact.dtype is dtypes.VARIANT for fact in facts):
        return "a file's inputs and outputs must be tensors"
    return next(filter(None, map(table.holds, facts)), None)


def _is_cause(body: Body, node: Node, table: Table) -> bool:
    """False for a node that might do, if what comes before it gave tensors that the target has."""
    if node.op not in table.lowerings and node.op not in {*WIRING, "Shape", *all_decompositions()}:
        return True
    facts = [body.inferred[ref] for ref in node.inputs]
    return not any(table.holds(fact) for fact in facts if not fact.constant)
