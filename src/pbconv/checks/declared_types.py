"""Checking each op of an MLIR module against the types that are written around it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from pbconv.base import shapes
from pbconv.base.errors import Diagnostic
from pbconv.formats.mlir.source import Source, Written
from pbconv.formats.mlir.types import Type, element_type, tensor_type
from pbconv.graph import Function, Graph, Node, Ref
from pbconv.graph.frames import find_frames
from pbconv.graph.order import TF1_CONTROL_FLOW
from pbconv.infer.forward import Inference, Inferred
from pbconv.kernel.facts import Fact
from pbconv.schema import opdefs
from pbconv.schema.functions import Functions, Instance, normalize_function


def with_declared_problems(
    problems: Sequence[Diagnostic], graph: Graph, source: Source
) -> list[Diagnostic]:
    """Of two reports of one fault, the one that rests on the declared types is kept."""
    declared = list(_declared_problems(graph, source))
    faults = {(found.function, found.node, found.code) for found in declared}
    kept = declared + [p for p in problems if (p.function, p.node, p.code) not in faults]
    elided = {(found.function, found.node) for _, found in source.faults if found.code == "elided"}
    return [p for p in kept if p.code != "bad-tensor" or (p.function, p.node) not in elided]


def _declared_problems(graph: Graph, source: Source) -> Iterator[Diagnostic]:
    """Every function declares its arguments, so each is checked whether or not it is called."""
    inference = Inference(Functions(graph.functions))
    for name, written in source.nodes.items():
        function = Function.of(graph, source.results) if name is None else graph.functions[name]
        instance = normalize_function(function)
        yield from instance.problems
        for problem in _problems(instance, written, inference):
            yield replace(problem, function=name)


def _problems(
    instance: Instance, written: Mapping[str, Written], inference: Inference
) -> Iterator[Diagnostic]:
    nodes = instance.function.body.nodes
    conditional = find_frames(nodes).conditional
    inferred = Inferred()
    used = {ref for node in nodes.values() for ref in node.inputs}.union(instance.function.results)
    for name, node in nodes.items():
        types = written[name].types if name in written else ()
        facts = tuple(Fact(found.dtype, found.shape, is_ref=found.is_ref) for found in types)
        if name not in instance.broken and node.op not in TF1_CONTROL_FLOW and node.op != "_Arg":
            yield from _dialect_problems(node, inferred)
            inference.update(node, inferred)
            if problem := inferred.problems.get(name):
                if name not in conditional:
                    yield problem
            elif (found := inferred.facts[name]) and len(found) == len(types):
                # TensorFlow's shapes for an op's spare results are often not those of its kernel.
                ports = [p for p in range(len(types)) if p == 0 or Ref(name, p) in used]
                faults = [_fault(node, port, found[port], types[port]) for port in ports]
                yield from (node.problem("declared-type", fault) for fault in faults if fault)
                if not any(faults):
                    facts = tuple(map(_narrowed, found, types))
            elif len(found) != len(types) and node.dtypes is not None:
                message = f"it has {len(found)} results, but {len(types)} are declared"
                yield node.problem("declared-type", message)
        inferred.facts[name] = facts


def _dialect_problems(node: Node, inferred: Inferred) -> Iterator[Diagnostic]:
    """Where the dialect is stricter than TensorFlow's kernels."""
    if node.op in ("BiasAdd", "BiasAddGrad") and node.attrs["data_format"] == "NCHW":
        shape = inferred[node.inputs[0]].shape
        if shape is not None and len(shape) < 3:
            message = f"with NCHW the dialect needs rank 3 or more, but the input has {len(shape)}"
            yield node.problem("shape", message, "data_format")


def _fault(node: Node, port: int, fact: Fact, declared: Type) -> str | None:
    if fact.dtype is None:
        return None
    op_def = opdefs.find(node.op)
    # A handle's shape is internal to TensorFlow.
    is_handle = fact.dtype.kind == "handle" or bool(
        op_def and port == 0 and op_def.outputs and op_def.outputs[0].name.endswith("handle")
    )
    if fact.dtype is declared.dtype and (
        is_handle or shapes.compatible(fact.shape, declared.shape)
    ):
        return None
    found = tensor_type(element_type(fact.dtype), fact.shape)
    which = "its result" if len(node.dtypes or ()) == 1 else f"result {port}"
    return f"{which} is declared as {declared}, but its operands and attrs make it a {found}"


def _narrowed(fact: Fact, declared: Type) -> Fact:
    if not shapes.compatible(fact.shape, declared.shape):
        return fact
    return replace(fact, shape=shapes.merge(fact.shape, declared.shape))
